"""A2C's loss in plain torch. It means what SB3's means, term for term."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from rl_zoo.algorithms.on_policy.objective import Losses, Objective, Predictions, Targets, entropy_loss

if TYPE_CHECKING:
    from rl_zoo.algorithms.on_policy.kernels.minibatches import TrainingKernel


@dataclass(frozen=True)
class A2cObjective(Objective):
    """Section 4 of Mnih et al. (2016, https://arxiv.org/abs/1602.01783), negated so that it is minimised."""

    def losses(self, predictions: Predictions, targets: Targets) -> Losses:
        # The policy gradient is mean(A grad log p), which is minus the gradient of this.
        policy_loss = -(targets.advantages * predictions.log_probs).mean()
        value_loss = (predictions.values - targets.returns).square().mean()
        entropy_term = entropy_loss(predictions)
        loss = policy_loss + self.ent_coef * entropy_term + self.vf_coef * value_loss
        # The one step of an update is taken from the very policy that acted, and nothing is clipped.
        zero = torch.zeros_like(loss)
        return Losses(loss, policy_loss, value_loss, entropy_term, approx_kl=zero, clip_fraction=zero)

    def kernel(self) -> "TrainingKernel":
        from rl_zoo.algorithms.a2c.kernels import train

        return train
