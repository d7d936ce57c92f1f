"""What an off-policy model of ours leaves behind: files that stock SB3 continues, and a policy that plays alike."""

import copy

import numpy as np
import pytest
import torch
from off_policy_runs import ALGORITHMS, WARM_UP, WITH_KERNELS, make, tensors_of, with_threads

import rl_zoo
from rl_zoo.algorithms.build import core_of


@pytest.mark.parametrize("name", ALGORITHMS)
def test_sb3_continues_our_files_as_we_do(name, tmp_path):
    trained = make(name).learn(WARM_UP + 3)
    trained.save(tmp_path / "model")
    trained.save_replay_buffer(tmp_path / "buffer")

    def continued(algorithm):
        model = algorithm.load(tmp_path / "model", make(name).env)
        model.load_replay_buffer(tmp_path / "buffer")
        return tensors_of(model.learn(3, reset_num_timesteps=False))

    ours = getattr(rl_zoo, name)
    torch.testing.assert_close(continued(ours), continued(ours._stock_class), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("kernels", [True, False])
def test_a_file_holds_only_what_sb3s_does(kernels, tmp_path):
    """Each weight is a view of one large array, which must not be saved with it."""
    make("SAC").configure(kernels=kernels).learn(WARM_UP + 2).save(tmp_path / "ours")
    make("SAC", stock=True).learn(WARM_UP + 2).save(tmp_path / "theirs")
    ours = (tmp_path / "ours.zip").read_bytes()
    assert b"rl_zoo" not in ours
    assert len(ours) == pytest.approx((tmp_path / "theirs.zip").stat().st_size, rel=0.01)


def test_a_copy_of_a_trained_policy_has_weights_of_its_own():
    model = make("TD3").learn(WARM_UP + 2)
    snapshot = copy.deepcopy(model.policy)
    before = snapshot.critic.qf0[0].weight.clone()
    model.learn(2, reset_num_timesteps=False)
    assert not torch.equal(model.critic.qf0[0].weight, before)
    assert torch.equal(snapshot.critic.qf0[0].weight, before)


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("name", WITH_KERNELS)
def test_the_predictor_gives_sb3s_actions(name, deterministic):
    model = make(name, n_envs=4).learn(WARM_UP + 8)
    observations = np.random.default_rng(0).normal(0, 3, (10, 4, *model.observation_space.shape)).astype(np.float32)
    predict = core_of(model).predictor(4, deterministic)
    model.set_random_seed(0)
    ours = [predict(batch, np.zeros(4, bool)) for batch in observations]
    model.set_random_seed(0)
    theirs = [model.predict(batch, deterministic=deterministic)[0] for batch in observations]
    np.testing.assert_allclose(np.array(ours), np.array(theirs), atol=1e-5, strict=True)


@pytest.mark.parametrize("name", ["SAC", "DQN"])
def test_the_weights_do_not_depend_on_which_thread_took_a_turn(name, monkeypatch):
    def trained():
        with with_threads(3):
            return tensors_of(make(name, gradient_steps=20).learn(WARM_UP + 10))

    with_helpers = trained()
    monkeypatch.setattr("rl_zoo.compute.kernels.standby.cores_are_crowded", lambda: True)
    torch.testing.assert_close(trained(), with_helpers, rtol=0, atol=0)
