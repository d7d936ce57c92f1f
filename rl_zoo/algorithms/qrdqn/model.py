"""`rl_zoo.QRDQN`: QR-DQN on our off-policy core, behind sb3-contrib's constructor."""

from typing import TYPE_CHECKING

import numpy as np
import sb3_contrib
from sb3_contrib.qrdqn.policies import CnnPolicy, MultiInputPolicy, QRDQNPolicy, QuantileNetwork
from stable_baselines3.common.policies import BaseModel

from rl_zoo.algorithms.off_policy.kernels.coverage import (
    Layout,
    Mlp,
    check_policy_type,
    exactly,
    layout_of,
    sequential_mlp,
)
from rl_zoo.algorithms.off_policy.model import OffPolicyModel
from rl_zoo.algorithms.qrdqn.losses import QrDqnUpdate
from rl_zoo.compute.plain_cnn import plain_nature_cnn

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend


class QRDQN(OffPolicyModel, sb3_contrib.QRDQN):
    """Takes sb3-contrib's arguments, gives its gradients, and saves files that it loads."""

    _stock_class = sb3_contrib.QRDQN

    def _make_update(self) -> QrDqnUpdate:
        return QrDqnUpdate(self)

    def _draws_a_random_action(self) -> bool:
        return np.random.rand() < self.exploration_rate

    def _kernel_layouts(self) -> list[Layout]:
        check_policy_type(self.policy, (QRDQNPolicy, CnnPolicy, MultiInputPolicy))
        return [layout_of(network, _members, covers_cnn=True) for network in self._make_update().networks()]

    def _kernel_backend_class(self) -> type["KernelBackend"]:
        from rl_zoo.algorithms.qrdqn.cnn_backend import QrDqnCnnKernels
        from rl_zoo.algorithms.qrdqn.kernels import QrDqnKernels

        return QrDqnCnnKernels if plain_nature_cnn(self.quantile_net) else QrDqnKernels


def _members(module: BaseModel) -> list[Mlp]:
    return [sequential_mlp(exactly(module, QuantileNetwork).quantile_net)]
