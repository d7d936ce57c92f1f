"""What an on-policy algorithm has to supply: its loss. The learner and its backends know no more of it than this.

A loss sees each sample's value, log-probability and entropy, and one optimiser minimises it. That is enough for PPO
and A2C, but not for TRPO, say, which needs the whole distribution and a line search.
"""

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

    def kernel(self) -> "TrainingKernel":
        """The same loss with its gradient derived by hand. Import the kernel inside, since that imports numba.

        This is optional. Without it, updates on a CPU are done in plain torch.
        """
        raise NotImplementedError

    @classmethod
    def has_kernel(cls) -> bool:
        """Whether the class that gives the loss also gives a kernel. An inherited one would compute another loss."""
        defines_losses = next(base for base in cls.__mro__ if "losses" in vars(base))
        return "kernel" in vars(defines_losses)


def entropy_loss(predictions: Predictions) -> Tensor:
    """Minus the mean entropy, so that minimising it keeps the policy exploring."""
    if predictions.entropy is None:
        # There is no closed form, so it is estimated from the samples: H = -E[log p].
        return predictions.log_probs.mean()
    return -predictions.entropy.sum() / len(predictions.entropy)
