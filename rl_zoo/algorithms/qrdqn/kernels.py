"""QR-DQN's loss for DQN's kernel. The network's output number `i * n_actions + a` is quantile i of action a."""

import numpy as np

from rl_zoo.algorithms.dqn.kernels import DqnKernels, Job, gradient, take_turns
from rl_zoo.algorithms.off_policy.kernels.batches import BatchPart
from rl_zoo.algorithms.off_policy.kernels.quantiles import quantile_huber_loss
from rl_zoo.compute.kernels.compiling import kernel, kernel_part


@kernel_part
def _quantile_loss(
    batch: BatchPart, n_actions: int, outputs: np.ndarray, next_outputs: np.ndarray, d_outputs: np.ndarray
) -> float:
    """L is the quantile Huber loss, summed over the quantiles of the action taken, and averaged over the targets."""
    n_quantiles = len(outputs) // n_actions
    quantiles = np.empty((n_quantiles, batch.size), np.float32)
    targets = np.empty((batch.size, n_quantiles), np.float32)
    for sample in range(batch.size):
        action = int(batch.actions[sample, 0])
        next_action = _best_action(next_outputs, n_actions, sample)
        for i in range(n_quantiles):
            quantiles[i, sample] = outputs[i * n_actions + action, sample]
            next_quantile = next_outputs[i * n_actions + next_action, sample]
            targets[sample, i] = batch.rewards[sample] + batch.discounts[sample] * next_quantile

    d_quantiles = np.empty((n_quantiles, batch.size), np.float32)
    loss = quantile_huber_loss(quantiles, targets, d_quantiles, batch.sample_weight / n_quantiles)
    for sample in range(batch.size):
        action = int(batch.actions[sample, 0])
        for i in range(n_quantiles):
            d_outputs[i * n_actions + action, sample] = d_quantiles[i, sample]
    return loss


@kernel_part
def _best_action(outputs: np.ndarray, n_actions: int, sample: int) -> int:
    """The action whose quantiles have the highest mean."""
    best_action = 0
    best_total = -np.inf
    for action in range(n_actions):
        total = 0.0
        for row in range(action, len(outputs), n_actions):
            total += outputs[row, sample]
        if total > best_total:
            best_action = action
            best_total = total
    return best_action


@kernel
def train(thread: int, n_rounds: int, job: Job) -> None:
    take_turns(thread, n_rounds, job, _quantile_loss)


@kernel
def head_gradient(job: Job) -> float:
    return gradient(job, 0, 0, _quantile_loss, 0)


class QrDqnKernels(DqnKernels):
    kernel = train

    @staticmethod
    def choose_actions(outputs: np.ndarray, n_actions: int, deterministic: bool) -> np.ndarray:
        return outputs.reshape(len(outputs), -1, n_actions).sum(axis=1).argmax(axis=1)
