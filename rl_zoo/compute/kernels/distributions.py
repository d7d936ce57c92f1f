"""The action distribution on top of a policy network: samples, log-probabilities, entropies and their gradients.

A discrete action is one or more independent categoricals, whose logits are the network's outputs. A continuous action
is a diagonal Gaussian, whose means are. With gSDE (Raffin et al., 2021, https://arxiv.org/abs/2005.05719), the variance
of action j depends on the last hidden layer h:

    variance_j = sum over k of (h_k std_kj)^2 + 1e-6

A plain Gaussian is computed by the same code, as if h were the single number 1, and without the 1e-6.

As in the network, arrays have a column for each sample i. `log_std` is flat, in torch's order of (len(h), actions).
"""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.ensembles import MlpPass, last_hidden_layer, output_grads_of, outputs_of
from rl_zoo.compute.kernels.masking import FORBIDDEN_LOGIT
from rl_zoo.compute.kernels.scalars import ZERO

_LOG_TWO_PI = math.log(2 * math.pi)
_SDE_EPSILON = 1e-6


class ActionHead(NamedTuple):
    """Which distribution a network's outputs stand for.

    Categorical j has the logits from `logit_bounds[j]` to `logit_bounds[j + 1]`. A Gaussian has no `logit_bounds`.
    """

    logit_bounds: np.ndarray
    use_sde: bool


class ActionScores(NamedTuple):
    """What a distribution says of a batch of actions."""

    log_probs: np.ndarray  # (batch,)
    entropies: np.ndarray  # (batch,)
    # These two are for the backward pass.
    per_output: np.ndarray  # (outputs, batch): a categorical's probabilities, or a Gaussian's variances
    stds: np.ndarray  # (len(h), actions), or no rows for a categorical


@kernel_part
def mask_logits(network: MlpPass, masks: np.ndarray, rows: np.ndarray) -> None:
    """After a forward pass on `rows`, give the probability 0 to each action that `masks[rows]` forbids.

    `masks` has a flag for each logit, or else no columns. The backward pass needs no change: each of its terms for a
    logit has that logit's probability as a factor.
    """
    logits = outputs_of(network)
    for i in range(len(rows)):
        for k in range(masks.shape[1]):
            if not masks[rows[i], k]:
                logits[k, i] = FORBIDDEN_LOGIT


@kernel_part
def sample(head: ActionHead, network: MlpPass, log_std: np.ndarray, noise: np.ndarray, actions: np.ndarray) -> None:
    """Fill `actions`, (batch, actions), after a forward pass of `network`.

    `noise` has a row for each sample, with a Gumbel draw for each logit, or a normal draw for each `log_std`. Zeros
    give the most likely action.
    """
    outputs = outputs_of(network)
    if len(head.logit_bounds):
        _sample_categorical(head.logit_bounds, outputs, noise, actions)
    else:
        hidden = _noise_features(head, network)
        _sample_gaussian(outputs, hidden, _stds(head, network, log_std), noise, actions)


@kernel_part
def score(
    head: ActionHead, network: MlpPass, log_std: np.ndarray, actions: np.ndarray, rows: np.ndarray
) -> ActionScores:
    """Score the batch `actions[rows]`, after a forward pass of `network` on the same rows."""
    outputs = outputs_of(network)
    scores = ActionScores(
        np.zeros(len(rows)),
        np.zeros(len(rows)),
        np.empty((len(outputs), len(rows)), np.float32),
        _stds(head, network, log_std),
    )
    if len(head.logit_bounds):
        _score_categorical(head.logit_bounds, outputs, actions, rows, scores)
    else:
        _score_gaussian(head, network, actions, rows, scores)
    return scores


@kernel_part
def backward(
    head: ActionHead,
    network: MlpPass,
    actions: np.ndarray,
    rows: np.ndarray,
    scores: ActionScores,
    d_log_probs: np.ndarray,
    d_entropy: float,
    d_log_std: np.ndarray,
) -> None:
    """Set the derivatives of the loss with respect to the network's outputs, and fill `d_log_std`.

    `d_log_probs`, (batch,), is dL/dlog_prob for each sample. `d_entropy` is dL/dH, which is the same for all.
    """
    if len(head.logit_bounds):
        _backward_categorical(head.logit_bounds, network, actions, rows, scores.per_output, d_log_probs, d_entropy)
    else:
        _backward_gaussian(head, network, actions, rows, scores, d_log_probs, d_entropy, d_log_std)


@kernel_part
def _sample_categorical(bounds: np.ndarray, logits: np.ndarray, noise: np.ndarray, actions: np.ndarray) -> None:
    # The Gumbel-max trick: argmax(logits + Gumbel noise) is a sample of softmax(logits).
    for i in range(len(actions)):
        for j in range(actions.shape[1]):
            first = bounds[j]
            best = first
            for k in range(first + 1, bounds[j + 1]):
                if logits[k, i] + noise[i, k] > logits[best, i] + noise[i, best]:
                    best = k
            actions[i, j] = best - first


@kernel_part
def _score_categorical(
    bounds: np.ndarray, logits: np.ndarray, actions: np.ndarray, rows: np.ndarray, scores: ActionScores
) -> None:
    """Also turns `logits` into log-probabilities, in place, which the backward pass relies on."""
    probs = scores.per_output
    for i in range(len(rows)):
        for j in range(len(bounds) - 1):
            first = bounds[j]
            stop = bounds[j + 1]
            # log p_k = z_k - log(sum of exp(z)). The largest logit is taken off first, so that exp cannot overflow.
            largest = logits[first, i]
            for k in range(first + 1, stop):
                if logits[k, i] > largest:
                    largest = logits[k, i]
            total = ZERO
            for k in range(first, stop):
                logits[k, i] -= largest
                probs[k, i] = np.exp(logits[k, i])
                total += probs[k, i]
            log_total = np.log(total)
            for k in range(first, stop):
                logits[k, i] -= log_total
                probs[k, i] /= total
                scores.entropies[i] -= probs[k, i] * logits[k, i]  # H = -sum of p log p
            scores.log_probs[i] += logits[first + int(actions[rows[i], j]), i]


@kernel_part
def _backward_categorical(
    bounds: np.ndarray,
    network: MlpPass,
    actions: np.ndarray,
    rows: np.ndarray,
    probs: np.ndarray,
    d_log_probs: np.ndarray,
    d_entropy: float,
) -> None:
    # With p = softmax(z) and the action a:
    #   d log p_a / dz_k = [k = a] - p_k
    #   dH / dz_k        = -p_k (log p_k + H)
    log_probs = outputs_of(network)  # `score` has written them over the logits.
    d_logits = output_grads_of(network)
    for i in range(len(rows)):
        for j in range(len(bounds) - 1):
            first = bounds[j]
            stop = bounds[j + 1]
            entropy = ZERO
            for k in range(first, stop):
                entropy -= probs[k, i] * log_probs[k, i]
            for k in range(first, stop):
                d_logits[k, i] = -probs[k, i] * (d_log_probs[i] + d_entropy * (log_probs[k, i] + entropy))
            d_logits[first + int(actions[rows[i], j]), i] += d_log_probs[i]


@kernel_part
def _sample_gaussian(
    means: np.ndarray, hidden: np.ndarray, stds: np.ndarray, noise: np.ndarray, actions: np.ndarray
) -> None:
    # a_j = mean_j + sum over k of h_k std_kj noise_kj
    batch_size, n_actions = actions.shape
    for i in range(batch_size):
        for j in range(n_actions):
            action = means[j, i]
            for k in range(len(hidden)):
                action += hidden[k, i] * stds[k, j] * noise[i, k * n_actions + j]
            actions[i, j] = action


@kernel_part
def _score_gaussian(
    head: ActionHead, network: MlpPass, actions: np.ndarray, rows: np.ndarray, scores: ActionScores
) -> None:
    # Summed over the action's dimensions:
    #   log p = -((a - mean)^2 / variance + log variance + log 2 pi) / 2
    #   H     = (1 + log variance + log 2 pi) / 2
    means = outputs_of(network)
    hidden = _noise_features(head, network)
    for j in range(len(means)):
        variances = scores.per_output[j]
        variances.fill(_SDE_EPSILON if head.use_sde else 0.0)
        for k in range(len(hidden)):
            std = scores.stds[k, j]
            for i in range(len(rows)):
                spread = hidden[k, i] * std
                variances[i] += spread * spread
        for i in range(len(rows)):
            deviation = actions[rows[i], j] - means[j, i]
            log_variance = np.log(variances[i])
            scores.log_probs[i] -= (deviation * deviation / variances[i] + log_variance + _LOG_TWO_PI) / 2
            scores.entropies[i] += (1 + log_variance + _LOG_TWO_PI) / 2


@kernel_part
def _backward_gaussian(
    head: ActionHead,
    network: MlpPass,
    actions: np.ndarray,
    rows: np.ndarray,
    scores: ActionScores,
    d_log_probs: np.ndarray,
    d_entropy: float,
    d_log_std: np.ndarray,
) -> None:
    #   d log p / d mean          = (a - mean) / variance
    #   d log p / d variance      = ((a - mean)^2 / variance - 1) / (2 variance)
    #   dH / d variance           = 1 / (2 variance)
    #   d variance_j / d log_std_kj = 2 h_k^2 std_kj^2
    # By the chain rule, summed over the samples i:
    #   dL/dlog_std_kj = std_kj^2 * sum of h_ki^2 (dL/dlog_p_i ((a - mean)^2 / variance - 1) + dL/dH) / variance
    # As in SB3, no gradient flows from the variance into h.
    means = outputs_of(network)
    d_means = output_grads_of(network)
    hidden = _noise_features(head, network)
    n_actions = len(means)
    twice_d_variances = np.empty(len(rows), np.float32)
    for j in range(n_actions):
        for i in range(len(rows)):
            deviation = actions[rows[i], j] - means[j, i]
            variance = scores.per_output[j, i]
            d_means[j, i] = d_log_probs[i] * deviation / variance
            through_log_prob = d_log_probs[i] * (deviation * deviation / variance - 1)
            twice_d_variances[i] = (through_log_prob + d_entropy) / variance
        for k in range(len(hidden)):
            total = ZERO
            for i in range(len(rows)):
                total += twice_d_variances[i] * hidden[k, i] * hidden[k, i]
            d_log_std[k * n_actions + j] = total * scores.stds[k, j] * scores.stds[k, j]


@kernel_part
def _noise_features(head: ActionHead, network: MlpPass) -> np.ndarray:
    """The h of the formulas, (len(h), width): the last hidden layer for gSDE, and otherwise a row of ones."""
    if head.use_sde:
        return last_hidden_layer(network)
    ones = np.empty((1, network.activations.shape[1]), np.float32)
    ones.fill(1)
    return ones


@kernel_part
def _stds(head: ActionHead, network: MlpPass, log_std: np.ndarray) -> np.ndarray:
    """exp(log_std), as (len(h), actions). A categorical has no rows."""
    n_actions = network.sizes[-1]
    n_rows = network.sizes[-2] if head.use_sde else 1
    if len(head.logit_bounds):
        n_rows = 0
    stds = np.empty((n_rows, n_actions), np.float32)
    for k in range(n_rows):
        for j in range(n_actions):
            stds[k, j] = np.exp(log_std[k * n_actions + j])
    return stds
