"""Action distributions: sampling, log-probabilities and entropies, and their derivatives.

A plain Gaussian is treated as gSDE whose only feature is the constant 1.
"""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.dense import Network, matrix, signals, slopes

_LOG_TWO_PI = math.log(2 * math.pi)
_SDE_EPSILON = 1e-6


class Head(NamedTuple):
    """Categorical i has the outputs from `bounds[i]` to `bounds[i + 1]`. A Gaussian has no bounds, and
    its `log_std` follows the network's last layer.
    """

    bounds: np.ndarray
    state_dependent: bool


@kernel_part
def sample(head: Head, network: Network, noise: np.ndarray, actions: np.ndarray) -> None:
    """`noise` is Gumbel for categoricals and normal for a Gaussian. Zeros give the most likely action."""
    batch, count = actions.shape
    outputs = signals(network, len(network.sizes) - 1, batch)
    if len(head.bounds):
        for row in range(batch):
            for index in range(count):
                first = best = head.bounds[index]
                for unit in range(first + 1, head.bounds[index + 1]):
                    if outputs[row, unit] + noise[row, unit] > outputs[row, best] + noise[row, best]:
                        best = unit
                actions[row, index] = best - first
        return
    features = _features(head, network, batch)
    deviations = _deviations(network, features.shape[1])
    for row in range(batch):
        for index in range(count):
            action = outputs[row, index]
            for unit in range(features.shape[1]):
                action += features[row, unit] * deviations[index, unit] * noise[row, unit * count + index]
            actions[row, index] = action


@kernel_part
def evaluate(head: Head, network: Network, actions: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For `actions[rows]`: log-probabilities and entropies as two rows, and what `differentiate` needs."""
    outputs = signals(network, len(network.sizes) - 1, len(rows))
    results, kept = np.zeros((2, len(rows))), np.empty(outputs.shape, np.float32)
    if len(head.bounds):
        _evaluate_categorical(head.bounds, outputs, actions, rows, results, kept)
        return results, kept
    features = _features(head, network, len(rows))
    deviations = _deviations(network, features.shape[1])
    for row in range(len(rows)):
        for index in range(outputs.shape[1]):
            variance = np.float32(_SDE_EPSILON * head.state_dependent)
            for unit in range(features.shape[1]):
                spread = features[row, unit] * deviations[index, unit]
                variance += spread * spread
            error, log_variance = actions[rows[row], index] - outputs[row, index], np.log(variance)
            results[0, row] -= (error * error / variance + log_variance + _LOG_TWO_PI) / 2
            results[1, row] += (1 + log_variance + _LOG_TWO_PI) / 2
            kept[row, index] = variance
    return results, kept


@kernel_part
def differentiate(
    head: Head,
    network: Network,
    actions: np.ndarray,
    rows: np.ndarray,
    kept: np.ndarray,
    by_log_prob: np.ndarray,
    by_entropy: float,
) -> None:
    """From the loss's derivatives by each log-probability and entropy, to the outputs' slopes and `log_std`'s."""
    last = len(network.sizes) - 1
    outputs, slope = signals(network, last, len(rows)), slopes(network, last, len(rows))
    if len(head.bounds):
        _differentiate_categorical(head.bounds, outputs, actions, rows, kept, by_log_prob, by_entropy, slope)
        return
    features = _features(head, network, len(rows))  # As in SB3, no gradient flows into these.
    deviations = _deviations(network, features.shape[1])
    sums: np.ndarray = np.zeros(deviations.shape, np.float32)
    for row in range(len(rows)):
        for index in range(outputs.shape[1]):
            error, variance = actions[rows[row], index] - outputs[row, index], kept[row, index]
            slope[row, index] = by_log_prob[row] * error / variance
            by_variance = np.float32((by_log_prob[row] * (error * error / variance - 1) + by_entropy) / variance)
            for unit in range(features.shape[1]):
                sums[index, unit] += by_variance * features[row, unit] * features[row, unit]
    gradient = matrix(network.state[1], network.starts[last], len(sums), sums.shape[1])
    for index in range(len(sums)):
        for unit in range(sums.shape[1]):
            gradient[index, unit] = sums[index, unit] * deviations[index, unit] * deviations[index, unit]


@kernel_part
def _features(head: Head, network: Network, batch: int) -> np.ndarray:
    if head.state_dependent:
        return signals(network, len(network.sizes) - 2, batch)
    ones = np.empty((batch, 1), np.float32)
    ones.fill(1)
    return ones


@kernel_part
def _deviations(network: Network, n_features: int) -> np.ndarray:
    log_std = matrix(network.state[0], network.starts[-1], network.sizes[-1], n_features)
    deviations = np.empty(log_std.shape, np.float32)
    for index in range(len(log_std)):
        for unit in range(n_features):
            deviations[index, unit] = np.exp(log_std[index, unit])
    return deviations


@kernel_part
def _evaluate_categorical(
    bounds: np.ndarray, logits: np.ndarray, actions: np.ndarray, rows: np.ndarray, results: np.ndarray, odds: np.ndarray
) -> None:
    """Turns `logits` into log-probabilities, and fills `odds` with the probabilities."""
    for row in range(len(rows)):
        for index in range(len(bounds) - 1):
            first, stop = bounds[index], bounds[index + 1]
            largest, total = logits[row, first], np.float32(0)
            for unit in range(first + 1, stop):
                largest = logits[row, unit] if logits[row, unit] > largest else largest
            for unit in range(first, stop):
                logits[row, unit] -= largest
                odds[row, unit] = np.exp(logits[row, unit])
                total += odds[row, unit]
            log_total = np.log(total)
            for unit in range(first, stop):
                logits[row, unit] -= log_total
                odds[row, unit] /= total
                results[1, row] -= odds[row, unit] * logits[row, unit]
            results[0, row] += logits[row, first + int(actions[rows[row], index])]


@kernel_part
def _differentiate_categorical(
    bounds: np.ndarray,
    log_odds: np.ndarray,
    actions: np.ndarray,
    rows: np.ndarray,
    odds: np.ndarray,
    by_log_prob: np.ndarray,
    by_entropy: float,
    slope: np.ndarray,
) -> None:
    for row in range(len(rows)):
        for index in range(len(bounds) - 1):
            first, stop = bounds[index], bounds[index + 1]
            entropy = np.float32(0)
            for unit in range(first, stop):
                entropy -= odds[row, unit] * log_odds[row, unit]
            for unit in range(first, stop):
                slope[row, unit] = -odds[row, unit] * (by_log_prob[row] + by_entropy * (log_odds[row, unit] + entropy))
            slope[row, first + int(actions[rows[row], index])] += by_log_prob[row]
