"""What SAC, TD3 and TQC do alike with critics, which map an observation's features and an action to values."""

import numpy as np

from rl_zoo.algorithms.off_policy.kernels.batches import BatchPart
from rl_zoo.compute.kernels.compiling import kernel_part
from rl_zoo.compute.kernels.ensembles import (
    Ensemble,
    MlpPass,
    backward,
    forward,
    n_members,
    output_grads_of,
    pass_of,
    set_inputs,
)
from rl_zoo.compute.kernels.parameters import TARGET, WEIGHTS


@kernel_part
def evaluate(critic: MlpPass, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The critic's outputs, (outputs, width), for `features` and `actions`, which have a row for each sample."""
    set_inputs(critic, 0, features)
    set_inputs(critic, features.shape[1], actions)
    return forward(critic, len(features))


@kernel_part
def smallest_target_values(critics: Ensemble, part: int, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """min_i Q'_i(s, a) over the target networks, as (batch,). Taking the smallest offsets their overestimation."""
    smallest = np.empty(len(features), np.float32)
    for member in range(n_members(critics)):
        values = evaluate(pass_of(critics, member, part, TARGET), features, actions)
        for sample in range(len(smallest)):
            if member == 0 or values[0, sample] < smallest[sample]:
                smallest[sample] = values[0, sample]
    return smallest


@kernel_part
def regress(critics: Ensemble, part: int, batch: BatchPart, next_values: np.ndarray, scale: float) -> float:
    """Fill this part's term of the critics' gradient, and return its term of their loss.

    L = scale sum_i mean((Q_i(s, a) - y)^2),  with y = r + discount * next_value
    """
    weight = scale * batch.sample_weight
    loss = 0.0
    for member in range(n_members(critics)):
        critic = pass_of(critics, member, part, WEIGHTS)
        values = evaluate(critic, batch.features, batch.actions)
        d_values = output_grads_of(critic)
        for sample in range(batch.size):
            error = values[0, sample] - (batch.rewards[sample] + batch.discounts[sample] * next_values[sample])
            loss += weight * error * error
            d_values[0, sample] = 2 * weight * error
        backward(critic, batch.size, True, critic.sizes[0])
    return loss
