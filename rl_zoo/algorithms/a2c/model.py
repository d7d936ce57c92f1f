"""`rl_zoo.A2C`: A2C on our on-policy core, behind SB3's constructor."""

from collections.abc import Mapping
from typing import ClassVar, Self

import stable_baselines3
from stable_baselines3.common.type_aliases import MaybeCallback

from rl_zoo.algorithms.a2c.losses import A2cObjective
from rl_zoo.algorithms.core import CoreOptions
from rl_zoo.algorithms.on_policy.learner import UpdateSettings
from rl_zoo.algorithms.on_policy.model import OnPolicyModel
from rl_zoo.errors import InputError


class A2C(OnPolicyModel, stable_baselines3.A2C):
    """Takes SB3's arguments, gives SB3's gradients, and saves files that stock SB3 loads."""

    _stock_class = stable_baselines3.A2C
    _logged_losses: ClassVar[Mapping[str, str]] = {
        "policy_loss": "policy_loss",
        "value_loss": "value_loss",
        "entropy_loss": "entropy_loss",
    }

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 100,
        tb_log_name: str = "A2C",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for `total_timesteps` steps, as SB3's `learn` does."""
        return self._learn_on_core(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    @classmethod
    def _check_core_options(cls, options: CoreOptions, learner_device_label: str = "learner_device") -> None:
        if options.loop == "sebulba":
            raise InputError("the sebulba loop learns from data one update old, which A2C cannot correct for; use ppo")
        super()._check_core_options(options, learner_device_label)

    def _update_settings(self, progress_remaining: float) -> UpdateSettings:
        """One step on the whole rollout, which is what `UpdateSettings` has by default."""
        return UpdateSettings(
            objective=A2cObjective(ent_coef=self.ent_coef, vf_coef=self.vf_coef),
            learning_rate=self.lr_schedule(progress_remaining),
            max_grad_norm=self.max_grad_norm,
            normalize_advantage=self.normalize_advantage,
        )
