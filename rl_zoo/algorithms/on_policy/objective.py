"""What an on-policy algorithm has to supply: its loss. The learner and its backends know no more of it than this."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

if TYPE_CHECKING:
    from rl_zoo.algorithms.on_policy.kernels.minibatches import TrainingKernel


class Predictions(NamedTuple):
    """What the policy says of a minibatch now, with gradients. Each is (batch,)."""

    values: Tensor
    log_probs: Tensor
    # None for a squashed Gaussian. Actions with several parts give (batch, 2): the discrete and the continuous share.
    entropy: Tensor | None


class Targets(NamedTuple):
    """What the rollout knew of a minibatch. Each is (batch,), and the advantages are normalised already if need be."""

    old_log_probs: Tensor
    old_values: Tensor
    advantages: Tensor
    returns: Tensor


class Losses(NamedTuple):
    """The scalars of one minibatch. Only `loss` is differentiated."""

    loss: Tensor
    policy_loss: Tensor
    value_loss: Tensor
    entropy_loss: Tensor
    approx_kl: Tensor  # How far the policy has moved from the one that acted. `target_kl` looks at this.
    clip_fraction: Tensor


@dataclass(frozen=True)
class Objective(ABC):
    """loss = policy_loss + ent_coef * entropy_loss + vf_coef * value_loss

    A subclass adds its own hyperparameters as fields. Under CUDA graphs each field that holds a number is swapped for
    a tensor, so that a schedule reaches the replay. `losses` may therefore branch only on None and on booleans.
    """

    ent_coef: float
    vf_coef: float

    @abstractmethod
    def losses(self, predictions: Predictions, targets: Targets) -> Losses:
        """The loss in plain torch, which is the reference."""

    @abstractmethod
    def kernel(self) -> "TrainingKernel":
        """The same loss with its gradient derived by hand. Import the kernel inside, since that imports numba."""


def entropy_loss(predictions: Predictions) -> Tensor:
    """Minus the mean entropy, so that minimising it keeps the policy exploring."""
    if predictions.entropy is None:
        # There is no closed form, so it is estimated from the samples: H = -E[log p].
        return predictions.log_probs.mean()
    return -predictions.entropy.sum() / len(predictions.entropy)
