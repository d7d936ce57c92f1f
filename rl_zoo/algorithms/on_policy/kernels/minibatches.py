"""The loop over minibatches inside one kernel: forward, loss, backward and step, for any `Objective`.

An algorithm supplies two functions, which give its policy loss and its value loss together with their derivatives.
See `ppo/kernels.py`. The entropy bonus, the two coefficients and everything below the networks' outputs are here.

A large minibatch is cut into *chunks*. A *part* of the work is one chunk in one of the two networks, and any number of
threads share out the parts as `turns.py` describes. The cuts follow from the sizes alone, so the number of threads has
no effect on the result.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from rl_zoo.compute.kernels import distributions, ensembles
from rl_zoo.compute.kernels.borrowing import borrowed
from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.distributions import ActionHead
from rl_zoo.compute.kernels.ensembles import Ensemble
from rl_zoo.compute.kernels.optimizers import squared_norm
from rl_zoo.compute.kernels.parameters import WEIGHTS
from rl_zoo.compute.kernels.turns import claim_turn, count_parts, finish_turn, wait_for_end_of_round

LossConfig = TypeVar("LossConfig")

# The columns of a part's report: its terms of the fields of `Losses`, and of the gradient's squared norm.
LOSS = 0
POLICY_LOSS = 1
VALUE_LOSS = 2
ENTROPY_LOSS = 3
APPROX_KL = 4
CLIP_FRACTION = 5
SQUARED_NORM = 6
REPORT_COLUMNS = 8  # A whole cache line, so that threads do not write to the same one.

N_NETWORKS = 2
_POLICY_NETWORK = 0

# The phases of a minibatch. Threads meet after each, since the next needs the results of all parts.
_GRADIENT = 0
_NORM = 1
_STEP = 2
_N_PHASES = 3


class Samples(NamedTuple):
    """The rollout, with a row for each sample."""

    features: np.ndarray  # (rows, features)
    actions: np.ndarray  # (rows, action size), as float32 even where they are discrete
    action_masks: np.ndarray  # (rows, logits), or (rows, 0) if all actions are allowed
    old_log_probs: np.ndarray  # (rows,)
    old_values: np.ndarray  # (rows,)
    advantages: np.ndarray  # (rows,)
    returns: np.ndarray  # (rows,)


class TrainingJob(NamedTuple):
    """All that one call works on. Minibatch i has the rows `order[batch_bounds[i] : batch_bounds[i + 1]]`."""

    networks: tuple[Ensemble, Ensemble]  # The policy's and the value's, with room for each chunk.
    head: ActionHead
    samples: Samples
    order: np.ndarray
    batch_bounds: np.ndarray
    chunk_size: int
    advantage_scales: np.ndarray  # (minibatches, 2), from `advantage_scales`
    ent_coef: float
    vf_coef: float
    max_kl: float  # Infinity for no limit.
    takes_steps: bool  # If not, there is one minibatch, and its gradient is left for the caller.
    feature_grads: np.ndarray  # (networks, batch, features) to be filled for a CNN below them, or else empty
    reports: np.ndarray  # (minibatches, parts, REPORT_COLUMNS), zeros to be filled
    counters: np.ndarray  # From `turns.new_counters`.


# An algorithm's kernel with its loss settings bound: (thread, job) -> the result of `train_minibatches`.
TrainingKernel = Callable[[int, TrainingJob], int]
# Each of these is given the arrays of one chunk, all (samples,), and the size of the whole minibatch.
# (config, log_probs, old_log_probs, advantages, batch_size, report) -> d policy_loss / d log_probs
PolicyLoss = Callable[[LossConfig, np.ndarray, np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]
# (config, values, old_values, returns, batch_size, report) -> d value_loss / d values
ValueLoss = Callable[[LossConfig, np.ndarray, np.ndarray, np.ndarray, int, np.ndarray], np.ndarray]


@kernel_part
def train_minibatches(
    thread: int, job: TrainingJob, config: LossConfig, policy_loss: PolicyLoss, value_loss: ValueLoss
) -> int:
    """Work through the minibatches, and return how many came before one whose KL was above `max_kl`."""
    job = borrowed(job)
    n_parts = count_parts(job.counters)
    n_minibatches = len(job.reports)
    n_rounds = n_minibatches * _N_PHASES if job.takes_steps else _NORM + 1
    for i in range(n_rounds):
        minibatch, phase = divmod(i, _N_PHASES)
        reports = job.reports[minibatch]
        if phase == _STEP and _total(reports, APPROX_KL) > job.max_kl:
            return minibatch
        for attempt in range(n_parts):
            part = (thread + attempt) % n_parts  # Each thread tries its own part first.
            if not claim_turn(job.counters, part, i):
                continue
            chunk, which = divmod(part, N_NETWORKS)
            if phase == _GRADIENT:
                _gradient(job, minibatch, part, config, policy_loss, value_loss)
            elif phase == _NORM:
                reports[part, SQUARED_NORM] = squared_norm(ensembles.add_up_gradient(job.networks[which], chunk))
            else:
                # The gradient is clipped by the norm of both networks' together.
                ensembles.step_weights(job.networks[which], chunk, minibatch + 1, _total(reports, SQUARED_NORM))
            finish_turn(job.counters, part, i)
        wait_for_end_of_round(job.counters, i)
    return n_minibatches


@kernel_part
def _gradient(
    job: TrainingJob, minibatch: int, part: int, config: LossConfig, policy_loss: PolicyLoss, value_loss: ValueLoss
) -> None:
    """Compute a part's term of the gradient of  L = policy_loss + ent_coef * entropy_loss + vf_coef * value_loss."""
    chunk, which = divmod(part, N_NETWORKS)
    samples = job.samples
    report = job.reports[minibatch, part]
    batch_rows = job.order[job.batch_bounds[minibatch] : job.batch_bounds[minibatch + 1]]
    batch_size = len(batch_rows)
    first_sample = chunk * job.chunk_size
    rows = batch_rows[first_sample : first_sample + job.chunk_size]

    network = ensembles.pass_of(job.networks[which], 0, chunk, WEIGHTS)
    ensembles.gather_inputs(network, samples.features, rows)
    outputs = ensembles.forward(network, len(rows))

    if which == _POLICY_NETWORK:
        log_std, d_log_std = ensembles.parameters_after_members(job.networks[which], chunk)
        distributions.mask_logits(network, samples.action_masks, rows)
        scores = distributions.score(job.head, network, log_std, samples.actions, rows)
        advantages = _gather(samples.advantages, rows)
        mean = job.advantage_scales[minibatch, 0]
        scale = job.advantage_scales[minibatch, 1]
        for i in range(len(rows)):
            advantages[i] = (advantages[i] - mean) * scale
        old_log_probs = _gather(samples.old_log_probs, rows)
        d_log_probs = policy_loss(config, scores.log_probs, old_log_probs, advantages, batch_size, report)

        # entropy_loss = -mean(H), so dL/dH = -ent_coef / batch_size for each sample.
        report[ENTROPY_LOSS] = -_sum(scores.entropies) / batch_size
        d_entropy = -job.ent_coef / batch_size
        distributions.backward(job.head, network, samples.actions, rows, scores, d_log_probs, d_entropy, d_log_std)
        report[LOSS] = report[POLICY_LOSS] + job.ent_coef * report[ENTROPY_LOSS]
    else:
        values = np.empty(len(rows))
        for i in range(len(rows)):
            values[i] = outputs[0, i]
        old_values = _gather(samples.old_values, rows)
        d_values = value_loss(config, values, old_values, _gather(samples.returns, rows), batch_size, report)
        d_outputs = ensembles.output_grads_of(network)
        for i in range(len(rows)):
            d_outputs[0, i] = job.vf_coef * d_values[i]
        report[LOSS] = job.vf_coef * report[VALUE_LOSS]

    first_wanted_input = 0 if len(job.feature_grads) else network.sizes[0]
    d_features = ensembles.backward(network, len(rows), True, first_wanted_input)
    for i in range(len(rows)):
        for feature in range(len(d_features)):
            job.feature_grads[which, first_sample + i, feature] = d_features[feature, i]


@kernel
def advantage_scales(
    advantages: np.ndarray, order: np.ndarray, batch_bounds: np.ndarray, normalize: bool
) -> np.ndarray:
    """For each minibatch, the mean and the scale in  A <- (A - mean) scale.

    To normalise, the scale is 1 / (std(A) + 1e-8), with the sample standard deviation as in torch.
    """
    scales = np.empty((len(batch_bounds) - 1, 2))
    for minibatch in range(len(scales)):
        batch = _gather(advantages, order[batch_bounds[minibatch] : batch_bounds[minibatch + 1]])
        mean = 0.0
        scale = 1.0
        if normalize and len(batch) > 1:
            mean = _sum(batch) / len(batch)
            sum_of_squares = 0.0
            for i in range(len(batch)):
                sum_of_squares += (batch[i] - mean) * (batch[i] - mean)
            scale = 1 / (math.sqrt(sum_of_squares / (len(batch) - 1)) + 1e-8)
        scales[minibatch, 0] = mean
        scales[minibatch, 1] = scale
    return scales


# These three are plain loops because numba takes seconds to compile NumPy's own indexing and reductions.


@kernel_part
def _gather(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`column[rows]`, in float64."""
    gathered = np.empty(len(rows))
    for i in range(len(rows)):
        gathered[i] = column[rows[i]]
    return gathered


@kernel_part
def _sum(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel_part
def _total(reports: np.ndarray, column: int) -> float:
    """The sum of all parts' terms of one number."""
    total = 0.0
    for part in range(len(reports)):
        total += reports[part, column]
    return total
