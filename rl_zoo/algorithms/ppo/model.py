"""`rl_zoo.PPO`: PPO on our on-policy core, behind SB3's constructor."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import stable_baselines3
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule

from rl_zoo.agents.composite import is_composite
from rl_zoo.algorithms.on_policy.learner import WHOLE_ROLLOUT, UpdateSettings
from rl_zoo.algorithms.on_policy.model import OnPolicyModel
from rl_zoo.algorithms.ppo.losses import PpoObjective
from rl_zoo.errors import InputError

# SB3 lets a minibatch's KL pass `target_kl` by half before it stops.
_TARGET_KL_MARGIN = 1.5


class PpoModel(OnPolicyModel):
    """What PPO and its variants share: the loss, and how an update follows from the hyperparameters."""

    _logged_losses: ClassVar[Mapping[str, str]] = {
        "loss": "loss",
        "policy_loss": "policy_gradient_loss",
        "value_loss": "value_loss",
        "entropy_loss": "entropy_loss",
        "approx_kl": "approx_kl",
        "clip_fraction": "clip_fraction",
    }

    # SB3's constructor sets these.
    batch_size: int
    n_epochs: int
    clip_range: float | Schedule
    clip_range_vf: float | Schedule | None
    normalize_advantage: bool
    target_kl: float | None
    # A variant may offer these as arguments.
    pessimistic_value_clip = False
    target_kl_per_epoch = False
    micro_batch_size: int | None = None
    ent_coef_continuous: float | None = None

    def _update_settings(self, progress_remaining: float) -> UpdateSettings:
        # SB3's `_setup_model` has turned `learning_rate` into `lr_schedule`, and both clip ranges into schedules.
        assert callable(self.clip_range)
        clip_range = self.clip_range(progress_remaining)
        self.logger.record("train/clip_range", clip_range)
        clip_range_vf = None
        if callable(self.clip_range_vf):
            clip_range_vf = self.clip_range_vf(progress_remaining)
            self.logger.record("train/clip_range_vf", clip_range_vf)

        max_kl = None
        max_epoch_kl = None
        if self.target_kl_per_epoch:
            max_epoch_kl = self.target_kl
        elif self.target_kl is not None:
            max_kl = _TARGET_KL_MARGIN * self.target_kl

        objective = PpoObjective(
            ent_coef=self.ent_coef,
            vf_coef=self.vf_coef,
            clip_range=clip_range,
            clip_range_vf=clip_range_vf,
            pessimistic_value_clip=bool(self.pessimistic_value_clip),
            ent_coef_continuous=self.ent_coef_continuous,
        )
        return UpdateSettings(
            objective=objective,
            learning_rate=self.lr_schedule(progress_remaining),
            max_grad_norm=self.max_grad_norm,
            normalize_advantage=self.normalize_advantage,
            n_epochs=self.n_epochs,
            batch_size=self.batch_size or WHOLE_ROLLOUT,
            micro_batch_size=self.micro_batch_size,
            max_kl=max_kl,
            max_epoch_kl=max_epoch_kl,
        )


class PPO(PpoModel, stable_baselines3.PPO):
    """Takes SB3's arguments, gives SB3's gradients, and saves files that stock SB3 loads.

    docs/algorithms.md explains the arguments that SB3 does not have.
    """

    _stock_class = stable_baselines3.PPO

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | VectorEnv | str | None,
        *args: Any,
        pessimistic_value_clip: bool = False,
        bootstrap_time_limits: bool = True,
        schedules_lag: bool = False,
        target_kl_per_epoch: bool = False,
        micro_batch_size: int | None = None,
        ent_coef_continuous: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.pessimistic_value_clip = pessimistic_value_clip
        self.bootstrap_time_limits = bootstrap_time_limits
        self.schedules_lag = schedules_lag
        self.target_kl_per_epoch = target_kl_per_epoch
        self.micro_batch_size = micro_batch_size
        self.ent_coef_continuous = ent_coef_continuous
        super().__init__(policy, env, *args, **kwargs)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "PPO",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for `total_timesteps` steps, as SB3's `learn` does."""
        return self._learn_on_core(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    def _setup_model(self) -> None:
        if self.ent_coef_continuous is not None and not is_composite(self.action_space):
            raise InputError("ent_coef_continuous is for Dict and Tuple actions; use ent_coef")
        super()._setup_model()
