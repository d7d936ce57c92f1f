"""DQN's gradient step in plain torch. It means what SB3's means, term for term.

The target network is copied on a schedule of env steps, and not of gradient steps. SB3's `_on_step` does that.
"""

from collections.abc import Sequence
from typing import TypeVar

import stable_baselines3
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from rl_zoo.algorithms.off_policy.update import Batch, Network, Phase, Update

# sb3-contrib's QR-DQN has DQN's hyperparameters, though it is no subclass of it.
DqnLike = TypeVar("DqnLike", bound=stable_baselines3.DQN)


class DqnUpdate(Update[DqnLike]):
    """Algorithm 1 of Mnih et al. (2015, https://www.nature.com/articles/nature14236)."""

    def networks(self) -> list[Network]:
        model = self.model
        return [Network(model.q_net, model.q_net_target, model.policy.optimizer)]

    def phases(self, step: int) -> Sequence[Phase]:
        return [self.learn]

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        loss = self.loss(batch)
        self.minimize(loss, self.model.policy.optimizer, self.model.max_grad_norm)
        return {"loss": loss}

    def loss(self, batch: Batch) -> Tensor:
        """The Huber loss between Q(s, a) and  y = r + discount max_a' Q'(s', a')."""
        model = self.model
        with torch.no_grad():
            next_values = model.q_net_target(batch.next_observations).max(dim=1, keepdim=True).values
            targets = batch.rewards + batch.discounts * next_values
        values = model.q_net(batch.observations).gather(1, batch.actions.long())
        return smooth_l1_loss(values, targets)
