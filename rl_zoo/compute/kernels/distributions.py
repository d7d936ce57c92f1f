"""The action distribution on top of a policy network: samples, log-probabilities, entropies and their gradients.

A discrete action is one or more independent categoricals, whose logits are the network's outputs. A continuous action
is a diagonal Gaussian, whose means are. With gSDE (Raffin et al., 2021, https://arxiv.org/abs/2005.05719), the variance
of action j depends on the last hidden layer h:

    variance_j = sum over k of (h_k std_jk)^2 + 1e-6

A plain Gaussian is computed by the same code, as if h were the single number 1, and without the 1e-6.
"""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.dense import Network, activations_at, depth, grads_at, matrix_at
from rl_zoo.compute.kernels.parameters import GRADIENT, WEIGHTS

_LOG_TWO_PI = math.log(2 * math.pi)
_SDE_EPSILON = 1e-6


class ActionHead(NamedTuple):
    """Which distribution a network's outputs stand for.

    Categorical j has the logits from `logit_bounds[j]` to `logit_bounds[j + 1]`. For a Gaussian `logit_bounds` is
    empty, and `log_std`, as (actions, len(h)), follows the network's last layer in its flat state.
    """

    logit_bounds: np.ndarray
    use_sde: bool


class ActionScores(NamedTuple):
    """What a distribution says of a batch of actions."""

    log_probs: np.ndarray  # (batch,)
    entropies: np.ndarray  # (batch,)
    for_backward: np.ndarray  # (batch, outputs): a categorical's probabilities, or a Gaussian's variances


@kernel_part
def sample(head: ActionHead, network: Network, noise: np.ndarray, actions: np.ndarray) -> None:
    """Fill `actions`, (batch, actions), after a forward pass of `network`.

    `noise` has a Gumbel draw for each logit, or a normal draw for each `log_std`. Zeros give the most likely action.
    """
    outputs = activations_at(network, depth(network), len(actions))
    if len(head.logit_bounds):
        _sample_categorical(head.logit_bounds, outputs, noise, actions)
    else:
        _sample_gaussian(head, network, outputs, noise, actions)


@kernel_part
def score(head: ActionHead, network: Network, actions: np.ndarray, rows: np.ndarray) -> ActionScores:
    """Score the batch `actions[rows]`, after a forward pass of `network` on the same rows."""
    outputs = activations_at(network, depth(network), len(rows))
    scores = ActionScores(np.zeros(len(rows)), np.zeros(len(rows)), np.empty(outputs.shape, np.float32))
    if len(head.logit_bounds):
        _score_categorical(head.logit_bounds, outputs, actions, rows, scores)
    else:
        _score_gaussian(head, network, outputs, actions, rows, scores)
    return scores


@kernel_part
def backward(
    head: ActionHead,
    network: Network,
    actions: np.ndarray,
    rows: np.ndarray,
    scores: ActionScores,
    d_log_probs: np.ndarray,
    d_entropy: float,
) -> None:
    """Set the derivatives of the loss with respect to the network's outputs, and the gradient of `log_std`.

    `d_log_probs`, (batch,), is dL/dlog_prob for each sample. `d_entropy` is dL/dH, which is the same for all.
    """
    if len(head.logit_bounds):
        _backward_categorical(head.logit_bounds, network, actions, rows, scores.for_backward, d_log_probs, d_entropy)
    else:
        _backward_gaussian(head, network, actions, rows, scores.for_backward, d_log_probs, d_entropy)


@kernel_part
def _sample_categorical(bounds: np.ndarray, logits: np.ndarray, noise: np.ndarray, actions: np.ndarray) -> None:
    # The Gumbel-max trick: argmax(logits + Gumbel noise) is a sample of softmax(logits).
    for i in range(len(actions)):
        for j in range(actions.shape[1]):
            first = bounds[j]
            best = first
            for k in range(first + 1, bounds[j + 1]):
                if logits[i, k] + noise[i, k] > logits[i, best] + noise[i, best]:
                    best = k
            actions[i, j] = best - first


@kernel_part
def _score_categorical(
    bounds: np.ndarray, logits: np.ndarray, actions: np.ndarray, rows: np.ndarray, scores: ActionScores
) -> None:
    """Also turns `logits` into log-probabilities, in place, which the backward pass relies on."""
    probs = scores.for_backward
    for i in range(len(rows)):
        for j in range(len(bounds) - 1):
            first = bounds[j]
            stop = bounds[j + 1]
            # log p_k = z_k - log(sum of exp(z)). The largest logit is taken off first, so that exp cannot overflow.
            largest = logits[i, first]
            for k in range(first + 1, stop):
                if logits[i, k] > largest:
                    largest = logits[i, k]
            total = np.float32(0)
            for k in range(first, stop):
                logits[i, k] -= largest
                probs[i, k] = np.exp(logits[i, k])
                total += probs[i, k]
            log_total = np.log(total)
            for k in range(first, stop):
                logits[i, k] -= log_total
                probs[i, k] /= total
                scores.entropies[i] -= probs[i, k] * logits[i, k]  # H = -sum of p log p
            scores.log_probs[i] += logits[i, first + int(actions[rows[i], j])]


@kernel_part
def _backward_categorical(
    bounds: np.ndarray,
    network: Network,
    actions: np.ndarray,
    rows: np.ndarray,
    probs: np.ndarray,
    d_log_probs: np.ndarray,
    d_entropy: float,
) -> None:
    # With p = softmax(z) and the action a:
    #   d log p_a / dz_k = [k = a] - p_k
    #   dH / dz_k        = -p_k (log p_k + H)
    log_probs = activations_at(network, depth(network), len(rows))  # `score` has written them over the logits.
    d_logits = grads_at(network, depth(network), len(rows))
    for i in range(len(rows)):
        for j in range(len(bounds) - 1):
            first = bounds[j]
            stop = bounds[j + 1]
            entropy = np.float32(0)
            for k in range(first, stop):
                entropy -= probs[i, k] * log_probs[i, k]
            for k in range(first, stop):
                d_logits[i, k] = -probs[i, k] * (d_log_probs[i] + d_entropy * (log_probs[i, k] + entropy))
            d_logits[i, first + int(actions[rows[i], j])] += d_log_probs[i]


@kernel_part
def _sample_gaussian(
    head: ActionHead, network: Network, means: np.ndarray, noise: np.ndarray, actions: np.ndarray
) -> None:
    # a_j = mean_j + sum over k of h_k std_jk noise_kj
    batch_size, n_actions = actions.shape
    hidden = _noise_features(head, network, batch_size)
    stds = _stds(network, hidden.shape[1])
    for i in range(batch_size):
        for j in range(n_actions):
            action = means[i, j]
            for k in range(hidden.shape[1]):
                action += hidden[i, k] * stds[j, k] * noise[i, k * n_actions + j]
            actions[i, j] = action


@kernel_part
def _score_gaussian(
    head: ActionHead, network: Network, means: np.ndarray, actions: np.ndarray, rows: np.ndarray, scores: ActionScores
) -> None:
    # Summed over the action's dimensions:
    #   log p = -((a - mean)^2 / variance + log variance + log 2 pi) / 2
    #   H     = (1 + log variance + log 2 pi) / 2
    hidden = _noise_features(head, network, len(rows))
    stds = _stds(network, hidden.shape[1])
    variances = scores.for_backward
    for i in range(len(rows)):
        for j in range(means.shape[1]):
            variance = np.float32(_SDE_EPSILON if head.use_sde else 0.0)
            for k in range(hidden.shape[1]):
                spread = hidden[i, k] * stds[j, k]
                variance += spread * spread
            deviation = actions[rows[i], j] - means[i, j]
            log_variance = np.log(variance)
            scores.log_probs[i] -= (deviation * deviation / variance + log_variance + _LOG_TWO_PI) / 2
            scores.entropies[i] += (1 + log_variance + _LOG_TWO_PI) / 2
            variances[i, j] = variance


@kernel_part
def _backward_gaussian(
    head: ActionHead,
    network: Network,
    actions: np.ndarray,
    rows: np.ndarray,
    variances: np.ndarray,
    d_log_probs: np.ndarray,
    d_entropy: float,
) -> None:
    #   d log p / d mean          = (a - mean) / variance
    #   d log p / d variance      = ((a - mean)^2 / variance - 1) / (2 variance)
    #   dH / d variance           = 1 / (2 variance)
    #   d variance_j / d log_std_jk = 2 h_k^2 std_jk^2
    # By the chain rule, summed over the samples i:
    #   dL/dlog_std_jk = std_jk^2 * sum of h_ik^2 (dL/dlog_p_i ((a - mean)^2 / variance - 1) + dL/dH) / variance
    # As in SB3, no gradient flows from the variance into h.
    last = depth(network)
    means = activations_at(network, last, len(rows))
    d_means = grads_at(network, last, len(rows))
    hidden = _noise_features(head, network, len(rows))
    stds = _stds(network, hidden.shape[1])
    batch_sums: np.ndarray = np.zeros(stds.shape, np.float32)
    for i in range(len(rows)):
        for j in range(means.shape[1]):
            deviation = actions[rows[i], j] - means[i, j]
            variance = variances[i, j]
            d_means[i, j] = d_log_probs[i] * deviation / variance
            through_log_prob = d_log_probs[i] * (deviation * deviation / variance - 1)
            twice_d_variance = np.float32((through_log_prob + d_entropy) / variance)
            for k in range(hidden.shape[1]):
                batch_sums[j, k] += twice_d_variance * hidden[i, k] * hidden[i, k]

    d_log_std = matrix_at(network.state[GRADIENT], network.starts[last], len(batch_sums), batch_sums.shape[1])
    for j in range(len(batch_sums)):
        for k in range(batch_sums.shape[1]):
            d_log_std[j, k] = batch_sums[j, k] * stds[j, k] * stds[j, k]


@kernel_part
def _noise_features(head: ActionHead, network: Network, batch_size: int) -> np.ndarray:
    """The h of the formulas, (batch, len(h)): the last hidden layer for gSDE, and otherwise a column of ones."""
    if head.use_sde:
        return activations_at(network, depth(network) - 1, batch_size)
    ones = np.empty((batch_size, 1), np.float32)
    ones.fill(1)
    return ones


@kernel_part
def _stds(network: Network, n_features: int) -> np.ndarray:
    """exp(log_std), as (actions, len(h))."""
    log_std = matrix_at(network.state[WEIGHTS], network.starts[-1], network.sizes[-1], n_features)
    stds = np.empty(log_std.shape, np.float32)
    for j in range(len(log_std)):
        for k in range(n_features):
            stds[j, k] = np.exp(log_std[j, k])
    return stds
