"""PPO's objective and its gradient, for the policy network and for the value network. See `ppo/losses.py`."""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels import distributions
from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.dense import Network, backward, forward, slopes
from rl_zoo.compute.kernels.distributions import Head
from rl_zoo.compute.kernels.parameters import GRADIENT, Adam, adam_step, squared_norm
from rl_zoo.compute.kernels.thread_pool import advance, peek

# The columns of a report: those of `Losses`, then the squared norm of each network's gradient.
COLUMNS = 8
LOSS, POLICY_LOSS, VALUE_LOSS, ENTROPY_LOSS, APPROX_KL, CLIP_FRACTION, POLICY_SQUARES, VALUE_SQUARES = range(COLUMNS)

_CACHE_LINE = 16
TURNS = 2 * _CACHE_LINE


class Samples(NamedTuple):
    features: np.ndarray
    actions: np.ndarray
    log_probs: np.ndarray
    values: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


class Terms(NamedTuple):
    """`Objective` and `target_kl`, with infinity for a limit that is off."""

    clip_range: float
    clip_range_vf: float
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    pessimistic_value_clip: bool
    max_kl: float
    to_features: bool


@kernel
def learn(
    side: int,
    turns: np.ndarray,
    networks: tuple[Network, Network],
    head: Head,
    samples: Samples,
    order: np.ndarray,
    ends: np.ndarray,
    terms: Terms,
    adam: Adam,
    reports: np.ndarray,
) -> int:
    """Minibatch i is `order[ends[i] : ends[i + 1]]`. Returns how many were stepped on before `max_kl` was passed.
    With `to_features`, the gradient is not whole yet, and stepping is left to the caller.

    Two threads may run this at once, one for each `side`. They meet once a minibatch, since the clip needs
    both gradients. A turn that one has not begun is taken by the other, so a thread that has no core holds nobody up.
    """
    count = len(reports)
    for batch in range(count + 1 - terms.to_features):
        for other in range(2):
            own = side ^ other
            # A side's counter is even while it rests, and odd during a turn.
            if advance(turns, own * _CACHE_LINE, 2 * batch):
                network = networks[own]
                if batch > 0:
                    squares = reports[batch - 1, POLICY_SQUARES] + reports[batch - 1, VALUE_SQUARES]
                    adam_step(network.state, np.int64(0), network.state.shape[1], adam, batch, squares)  # type: ignore[arg-type]
                if batch < count:
                    rows = order[ends[batch] : ends[batch + 1]]
                    outputs = forward(network, samples.features, rows)
                    if own == 0:
                        _policy_slopes(network, head, samples, rows, terms, reports[batch])
                    else:
                        _value_slopes(network, outputs, samples, rows, terms, reports[batch])
                    backward(network, len(rows), terms.to_features)
                    reports[batch, POLICY_SQUARES + own] = squared_norm(network.state[GRADIENT])
                advance(turns, own * _CACHE_LINE, 2 * batch + 1)
        while peek(turns, 0) < 2 * batch + 2 or peek(turns, _CACHE_LINE) < 2 * batch + 2:
            pass
        if batch < count and reports[batch, APPROX_KL] > terms.max_kl:
            return batch
    return count


@kernel_part
def _policy_slopes(
    network: Network, head: Head, samples: Samples, rows: np.ndarray, terms: Terms, report: np.ndarray
) -> None:
    size = len(rows)
    results, kept = distributions.evaluate(head, network, samples.actions, rows)
    mean, scale = 0.0, 1.0
    if terms.normalize_advantage and size > 1:
        squares = 0.0
        for row in rows:
            mean += samples.advantages[row] / size
        for row in rows:
            squares += (samples.advantages[row] - mean) * (samples.advantages[row] - mean)
        scale = 1 / (math.sqrt(squares / (size - 1)) + 1e-8)

    by_log_prob = np.empty(size)
    gain = entropy = divergence = outside = 0.0
    for index in range(size):
        advantage = (samples.advantages[rows[index]] - mean) * scale
        log_ratio = results[0, index] - samples.log_probs[rows[index]]
        ratio = math.exp(log_ratio)
        clipped = min(max(ratio, 1 - terms.clip_range), 1 + terms.clip_range)
        is_held = advantage * clipped < advantage * ratio
        gain += advantage * (clipped if is_held else ratio)
        by_log_prob[index] = 0.0 if is_held else -advantage * ratio / size
        entropy += results[1, index]
        divergence += ratio - 1 - log_ratio
        outside += abs(ratio - 1) > terms.clip_range
    report[POLICY_LOSS], report[ENTROPY_LOSS] = -gain / size, -entropy / size
    report[APPROX_KL], report[CLIP_FRACTION] = divergence / size, outside / size
    distributions.differentiate(head, network, samples.actions, rows, kept, by_log_prob, -terms.ent_coef / size)


@kernel_part
def _value_slopes(
    network: Network, values: np.ndarray, samples: Samples, rows: np.ndarray, terms: Terms, report: np.ndarray
) -> None:
    size, squares = len(rows), 0.0
    slope = slopes(network, len(network.sizes) - 1, size)
    for index in range(size):
        value, old = np.float64(values[index, 0]), samples.values[rows[index]]
        error, is_held = value - samples.returns[rows[index]], abs(value - old) > terms.clip_range_vf
        if is_held:
            held_error = old + math.copysign(terms.clip_range_vf, value - old) - samples.returns[rows[index]]
            is_held = not terms.pessimistic_value_clip or abs(held_error) > abs(error)
            error = held_error if is_held else error
        squares += error * error
        slope[index, 0] = 0.0 if is_held else 2 * terms.vf_coef * error / size
    report[VALUE_LOSS] = squares / size


@kernel
def decide(
    networks: tuple[Network, Network],
    head: Head,
    features: np.ndarray,
    noise: np.ndarray,
    actions: np.ndarray,
    values: np.ndarray,
    log_probs: np.ndarray,
) -> None:
    """Sample an action for each row of `features`, and fill in the last three arguments."""
    rows = np.arange(len(features))
    forward(networks[0], features, rows)
    distributions.sample(head, networks[0], noise, actions)
    results, _ = distributions.evaluate(head, networks[0], actions, rows)
    outputs = forward(networks[1], features, rows)
    for row in rows:
        values[row], log_probs[row] = outputs[row, 0], results[0, row]
