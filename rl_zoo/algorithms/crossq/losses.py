"""CrossQ's gradient step in plain torch. It means what sb3-contrib's means, term for term."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rl_zoo.algorithms.off_policy.update import Batch, Network, Phase, smallest, summed_squared_errors
from rl_zoo.algorithms.sac.losses import SacUpdate
from rl_zoo.compute.batches import concatenate_batches


class CrossQUpdate(SacUpdate):
    """Section 3 of Bhatt et al. (2024, https://arxiv.org/abs/1902.05605).

    A network's batch norms take in new statistics only in the pass from which that network learns.
    """

    def networks(self) -> list[Network]:
        model = self.model
        return [Network(model.actor, None, model.actor.optimizer), Network(model.critic, None, model.critic.optimizer)]

    def phases(self, step: int) -> Sequence[Phase]:
        if self.model._n_updates % self.model.policy_delay == 0:
            return [self.improve_critics, self.improve_actor]
        return [self.improve_critics]

    def improve_critics(self, batch: Batch) -> dict[str, Tensor]:
        model = self.model
        if model.use_sde:
            model.actor.reset_noise()
        alpha = self.alpha()
        critic_loss = self.critic_loss(batch, alpha)
        self.minimize(critic_loss, model.critic.optimizer)
        return {"ent_coef": alpha, "critic_loss": critic_loss}

    def improve_actor(self, batch: Batch) -> dict[str, Tensor]:
        model = self.model
        model.actor.set_bn_training_mode(True)
        actions, log_probs = self.sample_actions(batch.observations)
        model.actor.set_bn_training_mode(False)

        actor_loss = (self.alpha() * log_probs - self.values(batch.observations, actions)).mean()
        self.minimize(actor_loss, model.actor.optimizer)
        return {"actor_loss": actor_loss, **self.tune_alpha(log_probs)}

    def critic_loss(self, batch: Batch, alpha: Tensor) -> Tensor:
        """Q(s, a) and Q(s', a') come from one pass, so that the batch norms treat both with the same statistics."""
        model = self.model
        model.actor.set_bn_training_mode(False)
        with torch.no_grad():
            next_actions, next_log_probs = self.sample_actions(batch.next_observations)

        both_observations = concatenate_batches([batch.observations, batch.next_observations])
        model.critic.set_bn_training_mode(True)
        both_values = self.q_values(model.critic, both_observations, torch.cat([batch.actions, next_actions]))
        model.critic.set_bn_training_mode(False)

        batch_size = len(batch.actions)
        next_values = smallest(both_values[batch_size:].detach())
        targets = batch.rewards + batch.discounts * (next_values - alpha * next_log_probs)
        return 0.5 * summed_squared_errors(both_values[:batch_size], targets)
