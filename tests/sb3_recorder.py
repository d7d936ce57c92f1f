"""Records all that an on-policy model does in training, so that ours can be compared with SB3's."""

import numpy as np
import pytest
import torch
import toys
from stable_baselines3.common.callbacks import BaseCallback

ROLLOUT_COLUMNS = ("actions", "rewards", "episode_starts", "values", "log_probs", "advantages", "returns")


class Recorder(BaseCallback):
    """Keeps each rollout, each update's logs, the gradient of each step, and how the weights changed in all."""

    def _on_training_start(self):
        self.rollouts = []
        self.logs = []
        self.gradients = []
        self.first_weights = toys.weights(self.model)
        self.model.policy.optimizer.register_step_pre_hook(self._keep_gradient)

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        buffer = self.model.rollout_buffer
        self.rollouts.append({name: np.array(getattr(buffer, name), np.float32) for name in ROLLOUT_COLUMNS})
        self._keep_logs()

    def _on_training_end(self):
        self._keep_logs()
        self.change = toys.weights(self.model) - self.first_weights

    def _keep_gradient(self, *_):
        self.gradients.append(torch.cat([weight.grad.flatten() for weight in self.model.policy.parameters()]).cpu())

    def _keep_logs(self):
        self.logs.append({key: value for key, value in self.logger.name_to_value.items() if key.startswith("train/")})


def recorded_training(model, timesteps):
    recorder = Recorder()
    model.learn(timesteps, recorder)
    return recorder


def assert_same_training(ours, theirs):
    for rollout, expected in zip(ours.rollouts, theirs.rollouts, strict=True):
        for name in ROLLOUT_COLUMNS:
            np.testing.assert_allclose(rollout[name], expected[name], rtol=1e-3, atol=1e-4, err_msg=name, strict=True)
    for log, expected in zip(ours.logs, theirs.logs, strict=True):
        assert log == pytest.approx(expected, rel=1e-3, abs=1e-5)

    pairs = zip(ours.gradients, theirs.gradients, strict=True)
    errors = [(gradient - expected).norm() / expected.norm() for gradient, expected in pairs]
    assert errors[0] < 1e-5  # The same weights and batch. Later steps carry the rounding of earlier ones.
    assert max(errors) < 1e-3
    assert theirs.change.norm() > 0
    assert (ours.change - theirs.change).norm() < 1e-3 * theirs.change.norm()
