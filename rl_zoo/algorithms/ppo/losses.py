"""PPO's loss in plain torch. By default it means what SB3's means, term for term."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from rl_zoo.algorithms.on_policy.objective import Losses, Objective, Predictions, Targets, entropy_loss

if TYPE_CHECKING:
    from rl_zoo.algorithms.on_policy.kernels.minibatches import TrainingKernel


@dataclass(frozen=True)
class PpoObjective(Objective):
    """Equation 9 of Schulman et al. (2017, https://arxiv.org/abs/1707.06347), negated so that it is minimised."""

    clip_range: float  # The paper's epsilon.
    clip_range_vf: float | None = None
    pessimistic_value_clip: bool = False
    # For actions with several parts: the weight of the continuous parts' entropy, if it is not `ent_coef`.
    ent_coef_continuous: float | None = None

    def losses(self, predictions: Predictions, targets: Targets) -> Losses:
        # Equation 7, negated: L = -mean(min(r A, clip(r, 1 - epsilon, 1 + epsilon) A)), with r = p / p_old.
        log_ratio = predictions.log_probs - targets.old_log_probs
        ratio = log_ratio.exp()
        clipped_ratio = ratio.clamp(1 - self.clip_range, 1 + self.clip_range)
        policy_loss = -torch.minimum(targets.advantages * ratio, targets.advantages * clipped_ratio).mean()

        value_loss = self._squared_value_errors(predictions.values, targets).mean()
        entropy_term = entropy_loss(predictions)
        loss = policy_loss + self.ent_coef * entropy_term + self.vf_coef * value_loss
        entropy = predictions.entropy
        if self.ent_coef_continuous is not None and entropy is not None and entropy.dim() == 2:
            # The continuous share has been counted with `ent_coef`, so only the difference is left to add.
            loss = loss - (self.ent_coef_continuous - self.ent_coef) * entropy[:, 1].mean()

        with torch.no_grad():
            # KL(p_old || p) is estimated as mean(r - 1 - log r), which is unbiased and never negative.
            approx_kl = (ratio - 1 - log_ratio).mean()
            clip_fraction = ((ratio - 1).abs() > self.clip_range).float().mean()
        return Losses(loss, policy_loss, value_loss, entropy_term, approx_kl, clip_fraction)

    def kernel(self) -> "TrainingKernel":
        from rl_zoo.algorithms.ppo.kernels import training_kernel

        return training_kernel(self.clip_range, self.clip_range_vf, self.pessimistic_value_clip)

    def _squared_value_errors(self, values: Tensor, targets: Targets) -> Tensor:
        """(V - R)^2 for each sample. Clipping V is not in the paper, but most implementations offer it."""
        errors = (values - targets.returns).square()
        if self.clip_range_vf is None:
            return errors
        clipped_change = (values - targets.old_values).clamp(-self.clip_range_vf, self.clip_range_vf)
        clipped_errors = (targets.old_values + clipped_change - targets.returns).square()
        # SB3 takes the clipped prediction alone, and CleanRL the worse of the two.
        return torch.maximum(errors, clipped_errors) if self.pessimistic_value_clip else clipped_errors
