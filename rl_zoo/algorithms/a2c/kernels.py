"""A2C's loss and its gradient, derived by hand for the CPU kernels. `losses.py` has the same loss in torch.

`train_minibatches` adds the entropy bonus and the coefficients, and takes these derivatives through the networks.
"""

import numpy as np

from rl_zoo.algorithms.on_policy.kernels.minibatches import POLICY_LOSS, VALUE_LOSS, TrainingJob, train_minibatches
from rl_zoo.compute.kernels.compiling import kernel, kernel_part


@kernel
def train(thread: int, job: TrainingJob) -> int:
    """A2C's `TrainingKernel`. Its two losses have no settings, so their config is None."""
    return train_minibatches(thread, job, None, _policy_loss, _value_loss)


@kernel_part
def _policy_loss(
    config: None,
    log_probs: np.ndarray,
    old_log_probs: np.ndarray,
    advantages: np.ndarray,
    batch_size: int,
    report: np.ndarray,
) -> np.ndarray:
    """For some of a minibatch's samples, write their term of the policy loss L to `report`, and return dL/dlog_prob."""
    d_log_probs = np.empty(len(log_probs))
    weighted_sum = 0.0
    for i in range(len(log_probs)):
        # L = -mean(A log p), so dL/dlog_p = -A / batch_size.
        weighted_sum += advantages[i] * log_probs[i]
        d_log_probs[i] = -advantages[i] / batch_size
    report[POLICY_LOSS] = -weighted_sum / batch_size
    return d_log_probs


@kernel_part
def _value_loss(
    config: None, values: np.ndarray, old_values: np.ndarray, returns: np.ndarray, batch_size: int, report: np.ndarray
) -> np.ndarray:
    """For some of a minibatch's samples, write their term of the value loss L to `report`, and return dL/dV."""
    d_values = np.empty(len(values))
    sum_of_squares = 0.0
    for i in range(len(values)):
        # L = mean((V - R)^2), so dL/dV = 2 (V - R) / batch_size.
        error = values[i] - returns[i]
        sum_of_squares += error * error
        d_values[i] = 2 * error / batch_size
    report[VALUE_LOSS] = sum_of_squares / batch_size
    return d_values
