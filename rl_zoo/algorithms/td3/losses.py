"""TD3's gradient step in plain torch. It means what SB3's means, term for term."""

from collections.abc import Sequence

import stable_baselines3
import torch
from torch import Tensor

from rl_zoo.algorithms.off_policy.update import (
    Batch,
    Network,
    Phase,
    Update,
    move_target,
    smallest,
    summed_squared_errors,
)


class Td3Update(Update[stable_baselines3.TD3]):
    """Algorithm 1 of Fujimoto et al. (2018, https://arxiv.org/abs/1802.09477)."""

    def networks(self) -> list[Network]:
        model = self.model
        return [
            Network(model.actor, model.actor_target, model.actor.optimizer),
            Network(model.critic, model.critic_target, model.critic.optimizer),
        ]

    def phases(self, step: int) -> Sequence[Phase]:
        if self.model._n_updates % self.model.policy_delay == 0:
            return [self.improve_critics, self.improve_actor_and_move_targets]
        return [self.improve_critics]

    def improve_critics(self, batch: Batch) -> dict[str, Tensor]:
        """Each Q_i(s, a) is drawn towards  y = r + discount min_i Q'_i(s', actor'(s') + noise)."""
        model = self.model
        with torch.no_grad():
            # The noise keeps the critics from rewarding a narrow peak of their own error.
            noise = torch.empty_like(batch.actions).normal_(0, model.target_policy_noise)
            noise = noise.clamp(-model.target_noise_clip, model.target_noise_clip)
            next_actions = (model.actor_target(batch.next_observations) + noise).clamp(-1, 1)
            next_values = smallest(self.q_values(model.critic_target, batch.next_observations, next_actions))
            targets = batch.rewards + batch.discounts * next_values
        all_values = self.q_values(model.critic, batch.observations, batch.actions)
        loss = summed_squared_errors(all_values, targets)
        self.minimize(loss, model.critic.optimizer)
        return {"critic_loss": loss}

    def improve_actor_and_move_targets(self, batch: Batch) -> dict[str, Tensor]:
        """The actor maximises the first critic's value."""
        model = self.model
        actions = model.actor(batch.observations)
        loss = -model.critic.q1_forward(batch.observations, actions).mean()  # type: ignore[arg-type]  # A dict is fine.
        self.minimize(loss, model.actor.optimizer)
        for network in self.networks():
            move_target(network, model.tau)
        return {"actor_loss": loss}
