"""PPO's loss and its gradient, derived by hand for the CPU kernels. `losses.py` has the same loss in torch.

Equations are those of Schulman et al. (2017, https://arxiv.org/abs/1707.06347). `train_minibatches` adds the entropy
bonus and the coefficients of equation 9, and carries these derivatives back through the networks.
"""

import math
from typing import NamedTuple

import numpy as np

from rl_zoo.algorithms.on_policy.kernels.minibatches import (
    APPROX_KL,
    CLIP_FRACTION,
    POLICY_LOSS,
    VALUE_LOSS,
    TrainingJob,
    TrainingKernel,
    train_minibatches,
)
from rl_zoo.compute.kernels.compiling import kernel, kernel_part


class PpoLossConfig(NamedTuple):
    clip_range: float  # The paper's epsilon.
    clip_range_vf: float  # Infinity for no clipping.
    pessimistic_value_clip: bool


def training_kernel(clip_range: float, clip_range_vf: float | None, pessimistic_value_clip: bool) -> TrainingKernel:
    """PPO's kernel, with these settings bound."""
    config = PpoLossConfig(
        clip_range=float(clip_range),
        clip_range_vf=math.inf if clip_range_vf is None else float(clip_range_vf),
        pessimistic_value_clip=bool(pessimistic_value_clip),
    )
    return lambda thread, job: _train(thread, job, config)


@kernel
def _train(thread: int, job: TrainingJob, config: PpoLossConfig) -> int:
    return train_minibatches(thread, job, config, _policy_loss, _value_loss)


@kernel_part
def _policy_loss(
    config: PpoLossConfig,
    log_probs: np.ndarray,
    old_log_probs: np.ndarray,
    advantages: np.ndarray,
    batch_size: int,
    report: np.ndarray,
) -> np.ndarray:
    """For some of a minibatch's samples, write their term of the policy loss L to `report`, and return dL/dlog_prob."""
    d_log_probs = np.empty(len(log_probs))
    surrogate_sum = 0.0
    kl_sum = 0.0
    n_clipped = 0
    for i in range(len(log_probs)):
        advantage = advantages[i]
        log_ratio = log_probs[i] - old_log_probs[i]
        ratio = math.exp(log_ratio)
        clipped_ratio = min(max(ratio, 1 - config.clip_range), 1 + config.clip_range)

        # Equation 7, negated: L = -mean(min(r A, clip(r) A)), with r = exp(log_prob - old_log_prob).
        # So dr/dlog_prob = r. Where the clipped term is the smaller one, L does not depend on r.
        if clipped_ratio * advantage < ratio * advantage:
            surrogate_sum += clipped_ratio * advantage
            d_log_probs[i] = 0.0
        else:
            surrogate_sum += ratio * advantage
            d_log_probs[i] = -advantage * ratio / batch_size

        # These two are only reported.
        kl_sum += ratio - 1 - log_ratio
        if abs(ratio - 1) > config.clip_range:
            n_clipped += 1

    report[POLICY_LOSS] = -surrogate_sum / batch_size
    report[APPROX_KL] = kl_sum / batch_size
    report[CLIP_FRACTION] = n_clipped / batch_size
    return d_log_probs


@kernel_part
def _value_loss(
    config: PpoLossConfig,
    values: np.ndarray,
    old_values: np.ndarray,
    returns: np.ndarray,
    batch_size: int,
    report: np.ndarray,
) -> np.ndarray:
    """For some of a minibatch's samples, write their term of the value loss L to `report`, and return dL/dV."""
    d_values = np.empty(len(values))
    sum_of_squares = 0.0
    for i in range(len(values)):
        # L = mean((V - R)^2), so dL/dV = 2 (V - R) / batch_size.
        error = values[i] - returns[i]
        d_values[i] = 2 * error / batch_size

        # With clipping, V may count as no further than clip_range_vf from its old value. L then does not depend on V.
        change = values[i] - old_values[i]
        if abs(change) > config.clip_range_vf:
            clipped_error = old_values[i] + math.copysign(config.clip_range_vf, change) - returns[i]
            # SB3 always takes the clipped prediction. CleanRL, which is pessimistic, takes it if it is the worse one.
            if not config.pessimistic_value_clip or abs(clipped_error) > abs(error):
                error = clipped_error
                d_values[i] = 0.0
        sum_of_squares += error * error

    report[VALUE_LOSS] = sum_of_squares / batch_size
    return d_values
