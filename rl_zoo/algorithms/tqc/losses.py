"""TQC's gradient step in plain torch. It is SAC's, with critics that each give quantiles of the return."""

import torch
from sb3_contrib.common.utils import quantile_huber_loss
from torch import Tensor

from rl_zoo.algorithms.off_policy.update import Batch
from rl_zoo.algorithms.sac.losses import SacUpdate
from rl_zoo.compute.batches import TensorBatch


class TqcUpdate(SacUpdate):
    """Algorithm 1 of Kuznetsov et al. (2020, https://arxiv.org/abs/2005.04269)."""

    def critic_loss(self, batch: Batch, alpha: Tensor) -> Tensor:
        """The targets are the quantiles of all target networks together, less the highest, which overestimate."""
        model = self.model
        n_kept = model.critic.quantiles_total - model.top_quantiles_to_drop_per_net * model.critic.n_critics
        with torch.no_grad():
            next_actions, next_log_probs = self.sample_actions(batch.next_observations)
            next_quantiles = self.q_values(model.critic_target, batch.next_observations, next_actions)
            kept = next_quantiles.flatten(1).sort().values[:, :n_kept]
            targets = batch.rewards + batch.discounts * (kept - alpha * next_log_probs)
        quantiles = self.q_values(model.critic, batch.observations, batch.actions)  # (batch, critics, quantiles)
        return quantile_huber_loss(quantiles, targets.unsqueeze(1), sum_over_quantiles=False)

    def values(self, observations: TensorBatch, actions: Tensor) -> Tensor:
        """The mean of all quantiles, with none dropped."""
        return self.q_values(self.model.critic, observations, actions).mean(dim=2).mean(dim=1, keepdim=True)
