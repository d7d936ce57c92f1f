"""`rl_zoo.TD3`: TD3 on our off-policy core, behind SB3's constructor."""

from typing import TYPE_CHECKING, ClassVar

import stable_baselines3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.td3.policies import Actor, CnnPolicy, MultiInputPolicy, TD3Policy
from torch import nn

from rl_zoo.algorithms.off_policy.kernels.coverage import (
    Layout,
    Mlp,
    check_policy_type,
    critic_members,
    exactly,
    layout_of,
    mlp_of,
)
from rl_zoo.algorithms.off_policy.model import OffPolicyModel
from rl_zoo.algorithms.td3.losses import Td3Update

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend


class TD3(OffPolicyModel, stable_baselines3.TD3):
    """Takes SB3's arguments, gives SB3's gradients, and saves files that stock SB3 loads."""

    _stock_class: ClassVar[type[BaseAlgorithm]] = stable_baselines3.TD3

    def _make_update(self) -> Td3Update:
        return Td3Update(self)

    def _kernel_layouts(self) -> list[Layout]:
        check_policy_type(self.policy, (TD3Policy, CnnPolicy, MultiInputPolicy))
        actor, critic = self._make_update().networks()
        return [layout_of(actor, _actor_members), layout_of(critic, critic_members)]

    def _kernel_backend_class(self) -> type["KernelBackend"]:
        from rl_zoo.algorithms.td3.kernels import Td3Kernels

        return Td3Kernels


def _actor_members(module: BaseModel) -> list[Mlp]:
    """The actor as one MLP, without the tanh at its end."""
    *hidden_layers, head, squash = exactly(exactly(module, Actor).mu, nn.Sequential)
    exactly(squash, nn.Tanh)
    return [mlp_of(hidden_layers, [head])]
