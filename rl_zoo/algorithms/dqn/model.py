"""`rl_zoo.DQN`: DQN on our off-policy core, behind SB3's constructor."""

from typing import TYPE_CHECKING

import numpy as np
import stable_baselines3
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.dqn.policies import CnnPolicy, DQNPolicy, MultiInputPolicy, QNetwork

from rl_zoo.algorithms.dqn.losses import DqnUpdate
from rl_zoo.algorithms.off_policy.kernels.coverage import (
    Layout,
    Mlp,
    check_policy_type,
    exactly,
    layout_of,
    sequential_mlp,
)
from rl_zoo.algorithms.off_policy.model import OffPolicyModel
from rl_zoo.compute.plain_cnn import plain_nature_cnn

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend


class DQN(OffPolicyModel, stable_baselines3.DQN):
    """Takes SB3's arguments, gives SB3's gradients, and saves files that stock SB3 loads."""

    _stock_class = stable_baselines3.DQN

    def _make_update(self) -> DqnUpdate:
        return DqnUpdate(self)

    def _draws_a_random_action(self) -> bool:
        return np.random.rand() < self.exploration_rate

    def _kernel_layouts(self) -> list[Layout]:
        check_policy_type(self.policy, (DQNPolicy, CnnPolicy, MultiInputPolicy))
        return [layout_of(network, _members, covers_cnn=True) for network in self._make_update().networks()]

    def _kernel_backend_class(self) -> type["KernelBackend"]:
        from rl_zoo.algorithms.dqn.cnn_backend import DqnCnnKernels
        from rl_zoo.algorithms.dqn.kernels import DqnKernels

        return DqnCnnKernels if plain_nature_cnn(self.q_net) else DqnKernels


def _members(module: BaseModel) -> list[Mlp]:
    return [sequential_mlp(exactly(module, QNetwork).q_net)]
