"""The algorithms that run on SB3's own loop: their device, and their replay buffer across a resume."""

from contextlib import closing

import numpy as np
import pytest
import torch
import toys

from rl_zoo import api
from rl_zoo.algorithms.build import build_model, core_of
from rl_zoo.envs.factory import make_env

QUICK = {"seed": 0, "eval_freq": -1, "verbose": 0}
SMALL = {
    "learning_starts": 16,
    "batch_size": 4,
    "train_freq": 8,
    "gradient_steps": 1,
    "policy_kwargs": {"net_arch": [4]},
}
HER = {"policy": "MultiInputPolicy", "replay_buffer_class": "HerReplayBuffer"}
SHARED_MEMORY = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}


def test_ars_takes_the_cpu_beside_a_gpu(spec_of, monkeypatch):
    spec = spec_of("--algo ars --env Pendulum-v1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with closing(make_env(spec.training_env, seed=0)) as env:
        assert build_model(spec, env).device.type == "cpu"


@pytest.mark.parametrize(
    ("env", "first_settings", "new_settings"),
    [
        pytest.param("Pendulum-v1", {}, {"buffer_size": 10}, id="smaller"),
        pytest.param("Pendulum-v1", {}, {"buffer_size": 99}, id="larger"),
        pytest.param("Pendulum-v1", {}, {"buffer_size": 10} | SHARED_MEMORY, id="smaller, and another layout"),
        pytest.param("Bits-v0", HER, {"buffer_size": 10}, id="HER"),
        pytest.param("Pendulum-v1", SHARED_MEMORY, {"buffer_size": 99, "optimize_memory_usage": False}, id="layout"),
    ],
)
def test_a_resume_keeps_the_transitions_of_a_loaded_buffer_of_another_size(env, first_settings, new_settings):
    def transitions(n_timesteps, **options):
        spy = toys.Spy(lambda spy: None)
        run = api.train(n_timesteps=n_timesteps, hyperparams=new_settings | {"callback": spy}, **options, **QUICK)
        return run, core_of(spy.model).replay_arrays()

    hyperparams = SMALL | {"buffer_size": 50} | first_settings
    parent = api.train("sac", env, n_timesteps=16, hyperparams=hyperparams, save_replay_buffer=True, **QUICK)
    _, unbroken = transitions(24, trained_agent=parent.path)
    stopped, _ = transitions(8, trained_agent=parent.path)
    _, resumed = transitions(24, resume=stopped.path)
    assert len(unbroken["actions"]) >= 40
    np.testing.assert_equal(resumed, unbroken)


def test_a_warm_start_says_that_the_saved_buffer_keeps_its_capacity(zoo):
    zoo("train --algo sac --env Pendulum-v1 -n 4 --eval-freq -1 --save-replay-buffer -params buffer_size:50")
    warning = zoo("train -i logs/sac/Pendulum-v1_1 -n 4 --eval-freq -1 -params buffer_size:10").err
    assert "keeps its capacity of 50, though buffer_size is 10" in warning
