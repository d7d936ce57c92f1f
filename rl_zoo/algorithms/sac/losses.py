"""SAC's gradient step in plain torch. It means what SB3's means, term for term."""

from collections.abc import Sequence
from typing import TypeVar

import stable_baselines3
import torch
from torch import Tensor
from torch.optim import Optimizer

from rl_zoo.algorithms.off_policy.update import (
    Batch,
    Network,
    Phase,
    Update,
    move_target,
    smallest,
    summed_squared_errors,
)
from rl_zoo.compute.batches import TensorBatch

# sb3-contrib's TQC and CrossQ have SAC's attributes, though they are no subclasses of it.
SacLike = TypeVar("SacLike", bound=stable_baselines3.SAC)


class SacUpdate(Update[SacLike]):
    """Algorithm 1 of Haarnoja et al. (2018, https://arxiv.org/abs/1812.05905). Its alpha is SB3's `ent_coef`."""

    def networks(self) -> list[Network]:
        model = self.model
        return [
            Network(model.actor, None, model.actor.optimizer),
            Network(model.critic, model.critic_target, model.critic.optimizer),
        ]

    def optimizers(self) -> list[Optimizer]:
        model = self.model
        optimizers = [model.actor.optimizer, model.critic.optimizer]
        if model.ent_coef_optimizer is not None:
            optimizers.append(model.ent_coef_optimizer)
        return optimizers

    def phases(self, step: int) -> Sequence[Phase]:
        if step % self.model.target_update_interval == 0:
            return [self.learn, self.move_target]
        return [self.learn]

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        """Step the critics, then the actor against the new critics, and then alpha."""
        model = self.model
        if model.use_sde:
            model.actor.reset_noise()
        alpha = self.alpha()
        actions, log_probs = self.sample_actions(batch.observations)

        critic_loss = self.critic_loss(batch, alpha)
        self.minimize(critic_loss, model.critic.optimizer)

        actor_loss = (alpha * log_probs - self.values(batch.observations, actions)).mean()
        self.minimize(actor_loss, model.actor.optimizer)
        return {"ent_coef": alpha, "critic_loss": critic_loss, "actor_loss": actor_loss, **self.tune_alpha(log_probs)}

    def move_target(self, batch: Batch) -> dict[str, Tensor]:
        _, critic = self.networks()
        move_target(critic, self.model.tau)
        return {}

    def critic_loss(self, batch: Batch, alpha: Tensor) -> Tensor:
        """Each Q_i(s, a) is drawn towards  y = r + discount (min_i Q'_i(s', a') - alpha log p(a' | s'))."""
        model = self.model
        with torch.no_grad():
            next_actions, next_log_probs = self.sample_actions(batch.next_observations)
            next_values = smallest(self.q_values(model.critic_target, batch.next_observations, next_actions))
            targets = batch.rewards + batch.discounts * (next_values - alpha * next_log_probs)
        all_values = self.q_values(model.critic, batch.observations, batch.actions)
        return 0.5 * summed_squared_errors(all_values, targets)

    def values(self, observations: TensorBatch, actions: Tensor) -> Tensor:
        """What the actor maximises, beside its entropy, as (batch, 1)."""
        return smallest(self.q_values(self.model.critic, observations, actions))

    def sample_actions(self, observations: TensorBatch) -> tuple[Tensor, Tensor]:
        """Actions that can be differentiated, (batch, action size), and their log-probabilities, (batch, 1)."""
        actions, log_probs = self.model.actor.action_log_prob(observations)
        return actions, log_probs.reshape(-1, 1)

    def alpha(self) -> Tensor:
        """The weight of the entropy in the objective."""
        model = self.model
        if model.ent_coef_optimizer is None or model.log_ent_coef is None:
            return model.ent_coef_tensor
        return model.log_ent_coef.detach().exp()

    def tune_alpha(self, log_probs: Tensor) -> dict[str, Tensor]:
        """With `ent_coef: auto`, raise alpha while the entropy, -mean(log p), is below its target, or lower it."""
        model = self.model
        if model.ent_coef_optimizer is None or model.log_ent_coef is None:
            return {}
        loss = -(model.log_ent_coef * (log_probs.detach() + float(model.target_entropy))).mean()
        self.minimize(loss, model.ent_coef_optimizer)
        return {"ent_coef_loss": loss}
