"""QR-DQN's gradient step in plain torch. It is DQN's, with a network that gives quantiles of each action's return."""

import torch
from sb3_contrib.common.utils import quantile_huber_loss
from torch import Tensor

from rl_zoo.algorithms.dqn.losses import DqnUpdate
from rl_zoo.algorithms.off_policy.update import Batch, Network


class QrDqnUpdate(DqnUpdate):
    """Algorithm 1 of Dabney et al. (2018, https://arxiv.org/abs/1710.10044)."""

    def networks(self) -> list[Network]:
        model = self.model
        return [Network(model.quantile_net, model.quantile_net_target, model.policy.optimizer)]

    def loss(self, batch: Batch) -> Tensor:
        """The targets are the quantiles of the next action whose mean is highest."""
        model = self.model
        with torch.no_grad():
            next_quantiles = model.quantile_net_target(batch.next_observations)
            best_actions = next_quantiles.mean(dim=1).argmax(dim=1, keepdim=True)
            targets = batch.rewards + batch.discounts * _of_actions(next_quantiles, best_actions)
        quantiles = _of_actions(model.quantile_net(batch.observations), batch.actions.long())
        return quantile_huber_loss(quantiles, targets, sum_over_quantiles=True)


def _of_actions(quantiles: Tensor, actions: Tensor) -> Tensor:
    """From `quantiles`, (batch, quantiles, actions), those of `actions`, (batch, 1), as (batch, quantiles)."""
    indices = actions.unsqueeze(1).expand(-1, quantiles.shape[1], 1)
    return quantiles.gather(2, indices).squeeze(2)
