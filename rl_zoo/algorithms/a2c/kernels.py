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
    config: None, log_probs: np.ndarray, old_log_probs: np.ndarray, advantages: np.ndarray, report: np.ndarray
) -> np.ndarray:
    """Write the policy loss into `report`, and return its derivative by each log-probability. Arrays are (batch,)."""
    batch_size = len(log_probs)
    d_log_probs = np.empty(batch_size)
    for i in range(batch_size):
        # L = -mean(A log p), so dL/dlog_p = -A / batch_size.
        report[POLICY_LOSS] -= advantages[i] * log_probs[i] / batch_size
        d_log_probs[i] = -advantages[i] / batch_size
    return d_log_probs


@kernel_part
def _value_loss(
    config: None, values: np.ndarray, old_values: np.ndarray, returns: np.ndarray, report: np.ndarray
) -> np.ndarray:
    """Write the value loss into `report`, and return its derivative by each value. Arrays are (batch,)."""
    batch_size = len(values)
    d_values = np.empty(batch_size)
    for i in range(batch_size):
        # L = mean((V - R)^2), so dL/dV = 2 (V - R) / batch_size.
        error = values[i] - returns[i]
        report[VALUE_LOSS] += error * error / batch_size
        d_values[i] = 2 * error / batch_size
    return d_values
