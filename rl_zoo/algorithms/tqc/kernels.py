"""TQC's critics for SAC's kernel, with the gradients of `losses.py` derived by hand."""

import numpy as np

from rl_zoo.algorithms.off_policy.kernels.batches import BatchPart
from rl_zoo.algorithms.off_policy.kernels.critics import evaluate
from rl_zoo.algorithms.off_policy.kernels.quantiles import quantile_huber_loss
from rl_zoo.algorithms.sac.kernels import Job, SacKernels, take_turns
from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.ensembles import Ensemble, backward, n_members, output_grads_of, pass_of
from rl_zoo.compute.kernels.parameters import TARGET, WEIGHTS


@kernel_part
def _critic_gradient(
    job: Job, part: int, batch: BatchPart, next_actions: np.ndarray, entropy_costs: np.ndarray
) -> float:
    """L is the mean, over samples, critics, quantiles and targets, of the quantile Huber loss."""
    critics = job.critics
    n_quantiles = critics.sizes[-1]
    pooled = np.empty((n_members(critics) * n_quantiles, batch.size), np.float32)
    for member in range(n_members(critics)):
        next_quantiles = evaluate(pass_of(critics, member, part, TARGET), batch.next_features, next_actions)
        for i in range(n_quantiles):
            for sample in range(batch.size):
                pooled[member * n_quantiles + i, sample] = next_quantiles[i, sample]

    n_kept = len(pooled) - job.settings[0].n_dropped_quantiles
    _move_highest_to_end(pooled, n_kept)
    targets = np.empty((batch.size, n_kept), np.float32)
    for sample in range(batch.size):
        for j in range(n_kept):
            next_value = pooled[j, sample] - entropy_costs[sample]
            targets[sample, j] = batch.rewards[sample] + batch.discounts[sample] * next_value

    loss = 0.0
    pair_weight = batch.sample_weight / (len(pooled) * n_kept)
    for member in range(n_members(critics)):
        critic = pass_of(critics, member, part, WEIGHTS)
        quantiles = evaluate(critic, batch.features, batch.actions)
        loss += quantile_huber_loss(quantiles, targets, output_grads_of(critic), pair_weight)
        backward(critic, batch.size, True, critic.sizes[0])
    return loss


@kernel_part
def _move_highest_to_end(values: np.ndarray, n_kept: int) -> None:
    """Leave each column's lowest `n_kept` values in the first rows, in any order, since the loss is a sum over them.

    These are the first few passes of a bubble sort, which takes the same steps for all columns and so vectorises.
    """
    for last_row in range(len(values) - 1, n_kept - 1, -1):
        for row in range(last_row):
            upper = values[row]
            lower = values[row + 1]
            for column in range(len(upper)):
                first = upper[column]
                second = lower[column]
                is_out_of_order = first > second
                upper[column] = second if is_out_of_order else first
                lower[column] = first if is_out_of_order else second


@kernel_part
def _value_gradient(
    critics: Ensemble, part: int, batch: BatchPart, actions: np.ndarray, d_actions: np.ndarray
) -> float:
    """Q is the mean of all quantiles of all critics, so each has the same derivative."""
    d_quantile = -batch.sample_weight / (n_members(critics) * critics.sizes[-1])
    loss = 0.0
    for member in range(n_members(critics)):
        critic = pass_of(critics, member, part, WEIGHTS)
        quantiles = evaluate(critic, batch.features, actions)
        d_quantiles = output_grads_of(critic)
        for i in range(len(quantiles)):
            for sample in range(batch.size):
                loss += d_quantile * quantiles[i, sample]
                d_quantiles[i, sample] = d_quantile
        d_inputs = backward(critic, batch.size, False, batch.features.shape[1])
        for i in range(len(d_inputs)):
            for sample in range(batch.size):
                if member == 0:
                    d_actions[sample, i] = 0
                d_actions[sample, i] += d_inputs[i, sample]
    return loss


@kernel
def train(thread: int, n_rounds: int, job: Job) -> None:
    take_turns(thread, n_rounds, job, _critic_gradient, _value_gradient)


class TqcKernels(SacKernels):
    kernel = train

    def can_learn(self, batch_size: int) -> bool:
        # Kernels check no bounds, and a callback may have changed the count.
        critics = self.networks[1].ensemble
        n_quantiles = n_members(critics) * int(critics.sizes[-1])
        return super().can_learn(batch_size) and 0 <= self.n_dropped_quantiles() < n_quantiles

    def n_dropped_quantiles(self) -> int:
        return self.model.top_quantiles_to_drop_per_net * self.model.critic.n_critics  # type: ignore[attr-defined]
