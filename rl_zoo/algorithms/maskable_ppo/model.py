"""`rl_zoo.MaskablePPO`: PPO with action masks on our on-policy core, behind sb3-contrib's constructor.

The logit of each action that the env forbids is replaced by -1e8, both in acting and in the update. Such an action then
has the probability 0, and no gradient. The loss is PPO's.
"""

from typing import Any, ClassVar, Self

import gymnasium as gym
import sb3_contrib
from gymnasium.vector import VectorEnv
from sb3_contrib.common.maskable.buffers import MaskableDictRolloutBuffer, MaskableRolloutBuffer
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.on_policy.masked_distributions import make_recordable
from rl_zoo.algorithms.ppo.model import PpoModel
from rl_zoo.envs.action_masks import MASK_METHOD, with_mask_method
from rl_zoo.errors import InputError


class MaskablePPO(PpoModel, sb3_contrib.MaskablePPO):  # type: ignore[misc]
    """Takes sb3-contrib's arguments, gives its gradients, and saves files that it loads.

    The masks come from the env's method `action_masks`, or else from its `info["action_mask"]`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = sb3_contrib.MaskablePPO.policy_aliases
    _stock_class = sb3_contrib.MaskablePPO
    _stock_buffers = (MaskableRolloutBuffer, MaskableDictRolloutBuffer)

    def __init__(
        self,
        policy: str | type[MaskableActorCriticPolicy],
        env: GymEnv | VectorEnv | str | None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(policy, env, *args, **kwargs)  # type: ignore[arg-type]

    def learn(  # type: ignore[override]
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str = "MaskablePPO",
        reset_num_timesteps: bool = True,
        use_masking: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for `total_timesteps` steps, as sb3-contrib's `learn` does."""
        if use_masking and self.env is not None and not self.env.has_attr(MASK_METHOD):
            raise InputError(f"the envs of a VecEnv need the method {MASK_METHOD}; add it, or pass use_masking=False")
        return self._learn_on_core(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar, use_masking
        )

    @staticmethod
    def _wrap_env(env: GymEnv | VectorEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if isinstance(env, gym.Env):
            env = with_mask_method(env)
        return PpoModel._wrap_env(env, verbose, monitor_wrapper)

    def _setup_model(self) -> None:
        super()._setup_model()
        vars(self.policy)["use_sde"] = False  # The core asks every policy, and sb3-contrib's does not say.
        make_recordable(self.policy)
