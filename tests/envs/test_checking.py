"""An env is checked before a folder is made, and the check leaves no trace in what a seed learns."""

import mmap
import os
import random
import socket
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import toys
from gymnasium import spaces

from rl_zoo import api
from rl_zoo.envs import isolation
from rl_zoo.envs.checking import Verdict, check_env
from rl_zoo.workflows.training import assembly

ZEROS = np.zeros(3, np.float32)
GOOD_RESET = (ZEROS, {})
GOOD_STEP = (ZEROS, 1.0, False, False, {})

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")  # Gymnasium's own remarks on these envs.


class Scripted(gym.Env):
    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(2)

    def __init__(self, reset=GOOD_RESET, step=GOOD_STEP, space=None):
        self.reset_result = reset
        self.step_result = step
        self.observation_space = space or self.observation_space

    def reset(self, *, seed=None, options=None):
        return self.reset_result

    def step(self, action):
        return self.step_result


class OldReset(Scripted):
    def reset(self):
        return ZEROS


class DropsTwo(gym.ObservationWrapper):
    def observation(self, observation):
        return observation[:1]


def stepping(observation=ZEROS, reward=1.0, terminated=False):
    return Scripted(step=(observation, reward, terminated, False, {}))


@pytest.fixture
def train(monkeypatch):
    """Train briefly on the env that a function makes, and return the weights."""

    def run(make_env, hyperparams=None, **options):
        spec = gym.envs.registration.EnvSpec("Mine-v0", lambda: make_env(), max_episode_steps=5)
        monkeypatch.setitem(gym.registry, "Mine-v0", spec)
        spy = toys.Spy(lambda spy: None)
        hyperparams = {"policy": "MlpPolicy", "n_envs": 1, "n_steps": 4, "callback": spy, **(hyperparams or {})}
        options = {"seed": 1, "eval_freq": -1, "kernels": False, "verbose": 0, **options}
        api.train("a2c", "Mine-v0", n_timesteps=12, hyperparams=hyperparams, **options)
        return toys.weights(spy.model)

    return run


SHAPE_1 = "returned an array of shape (1,) as the observation, but observation_space has the shape (3,)"
DICT_SPACE = spaces.Dict(a=Scripted.observation_space)
WRONG = {
    "too short": (Scripted(reset=(ZEROS[:1], {})), f"Scripted.reset {SHAPE_1}"),
    "too short in a step": (stepping(ZEROS[:1]), f"Scripted.step {SHAPE_1}"),
    "too long": (stepping(np.zeros(4)), "Scripted.step returned an array of shape (4,) as the observation"),
    "a part": (Scripted(reset=({"a": 0.5}, {}), space=DICT_SPACE), "a single float as the observation['a']"),
    "a missing key": (Scripted(reset=({"b": ZEROS}, {}), space=DICT_SPACE), "observation_space has the key 'a'"),
    "no such category": (
        Scripted(reset=(3, {}), space=spaces.Discrete(3)),
        "returned 3 as the observation, which is not",
    ),
    "old step": (Scripted(step=(ZEROS, 1.0, False, {})), "Scripted.step returned a tuple of length 4, but Gymnasium"),
    "old reset": (Scripted(reset=ZEROS), "Scripted.reset returned an array of shape (3,), but Gymnasium"),
    "old reset that unpacks": (
        Scripted(reset=ZEROS[:2], space=spaces.Box(-1, 1, (2,))),
        "Scripted.reset returned an array of shape (2,), but Gymnasium",
    ),
    "old signature": (OldReset(), "OldReset.reset has gym's old signature"),
    "array reward": (stepping(reward=np.ones(2)), "returned an array of shape (2,) as the reward"),
    "one number in an array": (stepping(reward=np.ones(1)), "returned an array of shape (1,) as the reward"),
    "no reward": (stepping(reward=None), "returned None as the reward"),
    "array flag": (stepping(terminated=np.zeros(2, bool)), "returned an array of shape (2,) as terminated"),
    "no info": (Scripted(step=(ZEROS, 1.0, False, False, None)), "returned None as the info"),
    "no info at reset": (Scripted(reset=(ZEROS, None)), "Scripted.reset fails Gymnasium's own check"),
    "a wrapper": (DropsTwo(Scripted()), f"DropsTwo.reset {SHAPE_1}"),
}


@pytest.mark.parametrize(("env", "message"), WRONG.values(), ids=WRONG)
def test_a_wrong_result_is_refused_before_a_folder_is_made(env, message, train):
    with pytest.raises(api.InputError) as refusal:
        train(lambda: env)
    assert str(refusal.value).startswith("Mine-v0: ")
    assert message in str(refusal.value)
    assert not Path("logs").exists()


HARMLESS = {
    "float64": stepping(np.zeros(3)),
    "a list": stepping([0, 0, 0]),
    "out of bounds": stepping(ZEROS + 9),
    "a leading axis": stepping(ZEROS[None]),
    "a number for one": Scripted(reset=(0.5, {}), step=(0.5, *GOOD_STEP[1:]), space=spaces.Box(-1, 1, (1,))),
    "a category as a float": Scripted(reset=(2.0, {}), step=(0.0, *GOOD_STEP[1:]), space=spaces.Discrete(3)),
    "a 0-d reward": stepping(reward=np.array(1.0)),
    "a tensor as the reward": stepping(reward=torch.tensor(1.0)),
    "a number as a flag": stepping(terminated=0),
    "no last observation": stepping(None, terminated=True),
    "a wrapper puts it right": gym.wrappers.TransformObservation(stepping(ZEROS[:1]), lambda _: ZEROS, None),
}


@pytest.mark.parametrize("env", HARMLESS.values(), ids=HARMLESS)
def test_what_trains_well_passes(env):
    check_env(gym.Wrapper(env), seed=0)


class Remembering(Scripted):
    """Its observations depend on every kind of state that a reset does not put back."""

    generator = np.random.default_rng(0)  # All instances share it.

    def __init__(self):
        super().__init__()
        self.calls = 0

    def reset(self, *, seed=None, options=None):
        return self.step(0)[0], {}

    def step(self, action):
        self.calls += 1
        shared = random.random() + np.random.random() + float(torch.rand(()))
        return np.array([self.calls / 10, self.generator.random(), shared], np.float32), 1.0, False, False, {}


def test_a_seed_learns_the_same_as_without_the_check(train, monkeypatch):
    def weights():
        Remembering.generator = np.random.default_rng(0)
        return train(Remembering, {"env_wrapper": "gymnasium.wrappers.NormalizeObservation"})

    checked = weights()
    monkeypatch.setattr(assembly, "check_vector_env", lambda env, seed: Verdict())
    assert torch.equal(checked, weights())


BACKENDS = {"worker processes": "--vec-env subproc", "groups": "--env-groups 2"}
TWO_ENVS = "--algo a2c --no-kernels --eval-freq -1 --seed 1 -n 16 -params n_envs:2 n_steps:4"


@pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)
def test_a_seed_learns_the_same_as_without_the_check_in_other_backends(backend, zoo, monkeypatch):
    def weights():
        zoo(f"train --env toys:Drifting-v0 {backend} {TWO_ENVS}")
        return toys.weights(api.load_agent(algo="a2c", env="toys:Drifting-v0").model)

    checked = weights()
    monkeypatch.setattr(assembly, "check_vector_env", lambda env, seed: Verdict())
    assert torch.equal(checked, weights())


@pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)
def test_a_wrong_result_is_refused_in_other_backends(backend, refused):
    message = refused(f"train --env toys:Misshapen-v0 --env-kwargs size:1 {backend} {TWO_ENVS}")
    assert f"Misshapen-v0: Misshapen.step {SHAPE_1}" in message


def test_the_evaluation_env_is_checked_if_it_differs(refused):
    assert SHAPE_1 in refused("train --env toys:Misshapen-v0 --no-kernels --eval-env-kwargs size:1")


def test_an_env_that_goes_wrong_only_in_a_copy_trains(train):
    class Sensor(Scripted):
        """Has readings only beside its thread, which a copy of the process lacks."""

        def step(self, action):
            return (ZEROS if reader.is_alive() else None), *GOOD_STEP[1:]

    finished = threading.Event()
    reader = threading.Thread(target=finished.wait)
    reader.start()
    try:
        assert train(Sensor).isfinite().all()
    finally:
        finished.set()


def test_the_env_is_made_and_closed_once(train):
    class Licensed(Scripted):
        def __init__(self):
            super().__init__()
            self.log = os.open("log", os.O_CREAT | os.O_EXCL | os.O_WRONLY)
            os.write(self.log, b"made ")

        def close(self):
            os.write(self.log, b"closed")
            os.close(self.log)

    train(Licensed)
    assert Path("log").read_text() == "made closed"


class Logging(Scripted):
    """Every step leaves a mark outside the process, as one sent to a simulator does."""

    def step(self, action):
        with Path("steps").open("a") as file:
            file.write(".")
        return super().step(action)


def test_an_env_that_needs_the_outside_takes_only_the_runs_own_steps(train):
    train(Logging)
    assert Path("steps").read_text() == "." * 12


def test_an_env_that_needs_the_outside_is_checked_at_the_runs_first_step(train):
    with pytest.raises(api.InputError, match=r"Logging.step returned an array of shape \(1,\)"):
        train(lambda: Logging(step=(ZEROS[:1], *GOOD_STEP[1:])))


def test_an_error_of_the_envs_own_is_no_bad_input(zoo):
    line = "train --env toys:Counter-v0 --no-kernels --env-kwargs fault:raise fault_at:1"
    assert "the simulator crashed" in zoo(line, status=1).err


def test_a_copy_sends_nothing_over_an_open_connection():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        isolation.in_isolation(lambda: ours.send(b"copy"))
        ours.send(b"real")
        assert theirs.recv(8) == b"real"


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux lists shared memory")
def test_a_copy_does_not_change_shared_memory():
    with mmap.mmap(-1, 1) as shared:
        isolation.in_isolation(lambda: shared.write(b"x"))
        assert shared[0] == 0


def test_a_copy_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(isolation, "_TIMEOUT_SECONDS", 1)
    assert isolation.in_isolation(lambda: time.sleep(60) or "woke") is None
