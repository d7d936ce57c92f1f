"""Our core against stock SB3, from the same seed: the same rollouts, losses, gradients and weights."""

import gymnasium as gym
import pytest
import stable_baselines3
import torch
import toys
from replayed_graphs import DEVICES
from sb3_recorder import assert_same_training, recorded_training
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import LinearSchedule

import rl_zoo

CASES = {
    "discrete": ("box", "discrete", {}),
    "box": ("box", "box", {}),
    "matrix actions": ("box", "matrix", {}),
    "multi-discrete": ("multi_discrete", "multi_discrete", {}),
    "multi-binary": ("discrete", "multi_binary", {}),
    "cnn": ("image", "discrete", {"policy": "CnnPolicy"}),
    "unshared cnn": (
        "channels_first",
        "box",
        {"policy": "CnnPolicy", "policy_kwargs": {"share_features_extractor": False}},
    ),
    "view": (
        "channels_first",
        "box",
        {"policy": "CnnPolicy", "policy_kwargs": {"features_extractor_class": toys.ViewExtractor}},
    ),
    "dict": ("dict", "box", {"policy": "MultiInputPolicy"}),
    "gsde": ("box", "box", {"use_sde": True, "sde_sample_freq": 3}),
    "squashed gsde": ("box", "box", {"use_sde": True, "policy_kwargs": {"squash_output": True, "log_std_init": -3}}),
    "value clipping": ("box", "discrete", {"clip_range_vf": 0.01, "normalize_advantage": False}),
    "schedules": (
        "box",
        "box",
        {"learning_rate": LinearSchedule(2e-3, 1e-3, 1), "clip_range": LinearSchedule(0.1, 0.01, 1)},
    ),
    "target_kl": ("box", "box", {"target_kl": 1e-4, "n_epochs": 6}),
    "a last minibatch of one": ("box", "discrete", {"batch_size": 47}),
    "rmsprop": ("box", "discrete", {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}, "learning_rate": 1e-4}),
}

pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch size", "ignore:You are trying to run")


def make(algorithm, case, device="cpu", seed=1):
    observations, actions, extra = CASES[case]
    env = make_vec_env(lambda: gym.make("Noise-v0", observations=observations, actions=actions), n_envs=3)
    settings = {
        "policy": "MlpPolicy",
        "n_steps": 16,
        "batch_size": 16,
        "n_epochs": 2,
        "ent_coef": 0.02,
        "clip_range": 0.02,
    }
    return plain(algorithm(env=env, seed=seed, device=device, **settings | extra))


def plain(model):
    """The torch path, which draws as SB3 does. The kernels and the graphs are tested against that path."""
    return model.configure(kernels=False, cuda_graphs=False) if isinstance(model, rl_zoo.PPO) else model


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_two_updates_equal_sb3s(case, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    ours = recorded_training(make(rl_zoo.PPO, case, device), 96)
    theirs = recorded_training(make(stable_baselines3.PPO, case, device), 96)
    assert_same_training(ours, theirs)
    if case == "target_kl":
        assert len(theirs.gradients) < 2 * 6 * 3


@pytest.mark.parametrize("case", ["discrete", "cnn", "gsde"])
def test_one_seed_gives_the_same_weights_twice(case):
    first, again, other = (toys.weights(make(rl_zoo.PPO, case, seed=seed).learn(96)) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


class Meddler(BaseCallback):
    """Does what users' callbacks do: reads `locals`, shapes rewards, edits the buffer and anneals a setting."""

    def _on_training_start(self):
        self.events = [("start", self.locals["total_timesteps"])]

    def _on_rollout_start(self):
        self.events.append("rollout")
        self.model.ent_coef += 0.1

    def _on_step(self):
        now = self.locals
        shapes = [tuple(now[key].shape) for key in ("actions", "clipped_actions", "values", "log_probs", "obs_tensor")]
        self.events.append(
            (self.num_timesteps, now["n_steps"], now["rollout_buffer"].pos, now["dones"].tolist(), shapes)
        )
        now["rewards"] += now["new_obs"][:, 0] + self.model._last_obs[:, 1]
        return self.num_timesteps < 120

    def _on_rollout_end(self):
        buffer = self.model.rollout_buffer
        buffer.rewards += buffer.observations[..., 2]
        buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])
        buffer.advantages *= 2
        self.events.append(("full", buffer.full, len(self.model.ep_info_buffer)))

    def _on_training_end(self):
        self.events.append(("end", self.model._n_updates))


def test_a_meddling_callback_has_the_same_effect():
    results = []
    for algorithm in (rl_zoo.PPO, stable_baselines3.PPO):
        meddler = Meddler()
        results.append((toys.weights(make(algorithm, "value clipping").learn(1000, meddler)), meddler.events))
    assert results[0][1] == results[1][1]
    torch.testing.assert_close(results[0][0], results[1][0], rtol=0, atol=1e-5)


@pytest.mark.parametrize("case", ["box", "cnn"])
def test_each_continues_the_others_file_alike(case):
    make(stable_baselines3.PPO, case).learn(48).save("theirs")
    make(rl_zoo.PPO, case).learn(48).save("ours")
    changes = []
    for algorithm, name in [(stable_baselines3.PPO, "theirs"), (rl_zoo.PPO, "theirs"), (stable_baselines3.PPO, "ours")]:
        model = plain(algorithm.load(name, make(algorithm, case).env))
        start = toys.weights(model)
        changes.append(toys.weights(model.learn(48, reset_num_timesteps=False)) - start)
        assert model.num_timesteps == 96
    assert all((change - changes[0]).norm() < 1e-3 * changes[0].norm() for change in changes[1:])


def test_a_subclass_that_overrides_train_is_not_ignored():
    class Lazy(rl_zoo.PPO):
        def train(self):
            self.trained = True

    with pytest.warns(UserWarning, match="overrides train"):
        assert make(Lazy, "box").learn(48).trained
