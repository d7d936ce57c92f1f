"""`rl_zoo.TQC`: TQC on our off-policy core, behind sb3-contrib's constructor."""

from typing import TYPE_CHECKING

import sb3_contrib
from sb3_contrib.tqc.policies import Actor, CnnPolicy, Critic, MultiInputPolicy, TQCPolicy
from stable_baselines3.common.policies import BaseModel

from rl_zoo.algorithms.off_policy.kernels.coverage import (
    Layout,
    Mlp,
    NotCoveredError,
    check_policy_type,
    exactly,
    layout_of,
    sequential_mlp,
)
from rl_zoo.algorithms.off_policy.model import OffPolicyModel
from rl_zoo.algorithms.sac.model import actor_members
from rl_zoo.algorithms.tqc.losses import TqcUpdate

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend


class TQC(OffPolicyModel, sb3_contrib.TQC):
    """Takes sb3-contrib's arguments, gives its gradients, and saves files that it loads."""

    _stock_class = sb3_contrib.TQC

    def _make_update(self) -> TqcUpdate:
        return TqcUpdate(self)

    def _kernel_layouts(self) -> list[Layout]:
        check_policy_type(self.policy, (TQCPolicy, CnnPolicy, MultiInputPolicy))
        if not 0 <= self.top_quantiles_to_drop_per_net < self.critic.n_quantiles:
            raise NotCoveredError("top_quantiles_to_drop_per_net has to leave some of the quantiles")
        actor, critic = self._make_update().networks()
        return [layout_of(actor, lambda module: actor_members(module, Actor)), layout_of(critic, _critic_members)]

    def _kernel_backend_class(self) -> type["KernelBackend"]:
        from rl_zoo.algorithms.tqc.kernels import TqcKernels

        return TqcKernels


def _critic_members(module: BaseModel) -> list[Mlp]:
    return [sequential_mlp(q_network) for q_network in exactly(module, Critic).q_networks]
