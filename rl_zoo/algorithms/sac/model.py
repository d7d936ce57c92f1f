"""`rl_zoo.SAC`: SAC on our off-policy core, behind SB3's constructor."""

from typing import TYPE_CHECKING, cast

import stable_baselines3
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.sac.policies import Actor, CnnPolicy, MultiInputPolicy, SACPolicy
from torch import nn

from rl_zoo.algorithms.off_policy.kernels.coverage import (
    Layout,
    Mlp,
    NotCoveredError,
    check_policy_type,
    critic_members,
    exactly,
    layout_of,
    mlp_of,
)
from rl_zoo.algorithms.off_policy.model import OffPolicyModel
from rl_zoo.algorithms.sac.losses import SacUpdate

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend


class SAC(OffPolicyModel, stable_baselines3.SAC):
    """Takes SB3's arguments, gives SB3's gradients, and saves files that stock SB3 loads."""

    _stock_class = stable_baselines3.SAC

    def _make_update(self) -> SacUpdate:
        return SacUpdate(self)

    def _kernel_layouts(self) -> list[Layout]:
        check_policy_type(self.policy, (SACPolicy, CnnPolicy, MultiInputPolicy))
        actor, critic = self._make_update().networks()
        return [layout_of(actor, lambda module: actor_members(module, Actor)), layout_of(critic, critic_members)]

    def _kernel_backend_class(self) -> type["KernelBackend"]:
        from rl_zoo.algorithms.sac.kernels import SacKernels

        return SacKernels


def actor_members(module: BaseModel, actor_class: type[BaseModel]) -> list[Mlp]:
    """The actor as one MLP, whose outputs are the means and then the logs of the standard deviations."""
    actor = cast(Actor, exactly(module, actor_class))  # TQC's class is a copy of SAC's.
    if type(actor.action_dist) is not SquashedDiagGaussianDistribution:
        raise NotCoveredError(f"they do not cover {type(actor.action_dist).__name__}")
    return [mlp_of(exactly(actor.latent_pi, nn.Sequential), heads=[actor.mu, actor.log_std])]
