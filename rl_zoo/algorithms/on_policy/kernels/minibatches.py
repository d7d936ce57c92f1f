"""The loop over minibatches inside one kernel: forward, loss, backward and step, for any `Objective`.

An algorithm supplies two functions, which give its policy loss and its value loss together with their derivatives.
See `ppo/kernels.py`. The entropy bonus, the two coefficients and everything below the networks' outputs are here.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from rl_zoo.compute.kernels import distributions
from rl_zoo.compute.kernels.borrowing import borrowed
from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.dense import Network, backward, depth, forward, grads_at
from rl_zoo.compute.kernels.distributions import ActionHead
from rl_zoo.compute.kernels.optimizers import OptimizerConfig, optimizer_step, squared_norm
from rl_zoo.compute.kernels.parameters import GRADIENT
from rl_zoo.compute.kernels.turns import claim_turn, finish_turn, wait_for_end_of_round

LossConfig = TypeVar("LossConfig")

# The columns of a minibatch's report: the fields of `Losses`, and then the squared norm of each network's gradient.
LOSS = 0
POLICY_LOSS = 1
VALUE_LOSS = 2
ENTROPY_LOSS = 3
APPROX_KL = 4
CLIP_FRACTION = 5
SQUARED_NORMS = 6
REPORT_COLUMNS = 8

_POLICY_NETWORK = 0
_VALUE_NETWORK = 1


class Samples(NamedTuple):
    """The rollout, with a row for each sample."""

    features: np.ndarray  # (rows, features)
    actions: np.ndarray  # (rows, action size), as float32 even where they are discrete
    old_log_probs: np.ndarray  # (rows,)
    old_values: np.ndarray  # (rows,)
    advantages: np.ndarray  # (rows,)
    returns: np.ndarray  # (rows,)


class TrainingJob(NamedTuple):
    """All that one call works on. Minibatch i has the rows `order[batch_bounds[i] : batch_bounds[i + 1]]`."""

    networks: tuple[Network, Network]  # The policy's and the value's.
    head: ActionHead
    samples: Samples
    order: np.ndarray
    batch_bounds: np.ndarray
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    max_kl: float  # Infinity for no limit.
    optimizer: OptimizerConfig
    takes_steps: bool  # If not, there is one minibatch, and its gradient is left for the caller.
    backward_to_features: bool  # For a CNN below the two networks.
    reports: np.ndarray  # (minibatches, REPORT_COLUMNS), zeros to be filled
    counters: np.ndarray  # From `turns.new_counters`, with a part for each network.


# An algorithm's kernel with its loss settings bound: (thread, job) -> the result of `train_minibatches`.
TrainingKernel = Callable[[int, TrainingJob], int]
# (config, log_probs, old_log_probs, advantages, report) -> d policy_loss / d log_probs. All arrays are (batch,).
PolicyLoss = Callable[[LossConfig, np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
# (config, values, old_values, returns, report) -> d value_loss / d values. All arrays are (batch,).
ValueLoss = Callable[[LossConfig, np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@kernel_part
def train_minibatches(
    thread: int, job: TrainingJob, config: LossConfig, policy_loss: PolicyLoss, value_loss: ValueLoss
) -> int:
    """Work through the minibatches, and return how many came before one whose KL was above `max_kl`.

    Two threads may run this at once, one for each network. They have to meet once a minibatch, since clipping needs
    the norm of both gradients. So in round i a network first steps on minibatch i - 1, and then computes the gradient
    for minibatch i. A turn that one thread has not begun is taken by the other, so a thread without a core holds
    nobody up, and a single thread simply does both.
    """
    job = borrowed(job)
    n_minibatches = len(job.reports)
    n_rounds = n_minibatches + 1 if job.takes_steps else n_minibatches
    for i in range(n_rounds):
        for attempt in range(2):
            which = (thread + attempt) % 2  # Each thread tries its own network first.
            if claim_turn(job.counters, which, i):
                if i > 0:
                    _step(job, job.networks[which], i - 1)
                if i < n_minibatches:
                    _gradient(job, which, i, config, policy_loss, value_loss)
                finish_turn(job.counters, which, i)
        wait_for_end_of_round(job.counters, i)

        if i < n_minibatches:
            report = job.reports[i]
            if thread == 0:
                report[LOSS] = (
                    report[POLICY_LOSS] + job.ent_coef * report[ENTROPY_LOSS] + job.vf_coef * report[VALUE_LOSS]
                )
            if report[APPROX_KL] > job.max_kl:
                return i
    return n_minibatches


@kernel_part
def _step(job: TrainingJob, network: Network, minibatch: int) -> None:
    report = job.reports[minibatch]
    squared_grad_norm = report[SQUARED_NORMS + _POLICY_NETWORK] + report[SQUARED_NORMS + _VALUE_NETWORK]
    # A literal 0 would have a type of its own, for which the step would be compiled once more.
    start: int = np.int64(0)  # type: ignore[assignment]
    optimizer_step(network.state, start, network.state.shape[1], job.optimizer, minibatch + 1, squared_grad_norm)


@kernel_part
def _gradient(
    job: TrainingJob, which: int, minibatch: int, config: LossConfig, policy_loss: PolicyLoss, value_loss: ValueLoss
) -> None:
    """Compute one network's gradient of  L = policy_loss + ent_coef * entropy_loss + vf_coef * value_loss."""
    network = job.networks[which]
    samples = job.samples
    report = job.reports[minibatch]
    rows = job.order[job.batch_bounds[minibatch] : job.batch_bounds[minibatch + 1]]
    batch_size = len(rows)
    outputs = forward(network, samples.features, rows)

    if which == _POLICY_NETWORK:
        scores = distributions.score(job.head, network, samples.actions, rows)
        advantages = _gather(samples.advantages, rows)
        if job.normalize_advantage and batch_size > 1:
            _normalize(advantages)
        d_log_probs = policy_loss(config, scores.log_probs, _gather(samples.old_log_probs, rows), advantages, report)
        # entropy_loss = -mean(H), so dL/dH = -ent_coef / batch_size for each sample.
        report[ENTROPY_LOSS] = -_mean(scores.entropies)
        d_entropy = -job.ent_coef / batch_size
        distributions.backward(job.head, network, samples.actions, rows, scores, d_log_probs, d_entropy)
    else:
        values = np.empty(batch_size)
        for i in range(batch_size):
            values[i] = outputs[i, 0]
        d_values = value_loss(config, values, _gather(samples.old_values, rows), _gather(samples.returns, rows), report)
        d_outputs = grads_at(network, depth(network), batch_size)
        for i in range(batch_size):
            d_outputs[i, 0] = job.vf_coef * d_values[i]

    backward(network, batch_size, job.backward_to_features)
    report[SQUARED_NORMS + which] = squared_norm(network.state[GRADIENT])


# These three are plain loops because numba takes seconds to compile NumPy's own indexing and reductions.


@kernel_part
def _gather(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`column[rows]`, in float64."""
    gathered = np.empty(len(rows))
    for i in range(len(rows)):
        gathered[i] = column[rows[i]]
    return gathered


@kernel_part
def _mean(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / len(values)


@kernel_part
def _normalize(advantages: np.ndarray) -> None:
    """A <- (A - mean(A)) / (std(A) + 1e-8), in place, with the sample standard deviation as in torch."""
    mean = _mean(advantages)
    sum_of_squares = 0.0
    for i in range(len(advantages)):
        sum_of_squares += (advantages[i] - mean) * (advantages[i] - mean)
    scale = 1 / (math.sqrt(sum_of_squares / (len(advantages) - 1)) + 1e-8)
    for i in range(len(advantages)):
        advantages[i] = (advantages[i] - mean) * scale
