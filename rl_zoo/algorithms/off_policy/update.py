"""What an off-policy algorithm is to the core: one gradient step, written in plain torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from torch import Tensor, nn
from torch.optim import Optimizer

from rl_zoo.compute.batches import TensorBatch

Model = TypeVar("Model", bound=OffPolicyAlgorithm)


class Batch(NamedTuple):
    """Transitions (s, a, r, s') from the replay buffer. With n-step returns, r is the return and s' is n steps on."""

    observations: TensorBatch
    actions: Tensor  # (batch, action size), in [-1, 1] where they are continuous
    rewards: Tensor  # (batch, 1)
    next_observations: TensorBatch
    discounts: Tensor  # (batch, 1): the weight of the value of s', which is gamma^n, or 0 if s' is terminal

    @classmethod
    def of(cls, samples: ReplayBufferSamples | DictReplayBufferSamples, gamma: float) -> "Batch":
        discounts = gamma if samples.discounts is None else samples.discounts
        return cls(
            observations=samples.observations,
            actions=samples.actions,
            rewards=samples.rewards,
            next_observations=samples.next_observations,
            discounts=(1 - samples.dones) * discounts,
        )


class Network(NamedTuple):
    """A network that an algorithm trains."""

    module: BaseModel
    target: BaseModel | None  # The copy that follows it slowly.
    optimizer: Optimizer


# A part of a gradient step. It returns numbers for the logs, under SB3's names for them.
Phase = Callable[[Batch], dict[str, Tensor]]
# (critic, observations, actions) -> the outputs of all its Q-functions, as (batch, critics, 1 or quantiles)
CriticFunction = Callable[[BaseModel, TensorBatch, Tensor], Tensor]


class Update(ABC, Generic[Model]):
    """It reads networks and hyperparameters from the model each time, since callbacks may change them.

    A phase must not wait for the device or branch on a tensor, so that it can be recorded as a graph.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        # The graph backend replaces these two, in its own copy of the update.
        self.take_step: Callable[[Optimizer], object] = _own_step
        self.q_values: CriticFunction = critic_forward

    @abstractmethod
    def networks(self) -> list[Network]:
        """The network that acts comes first."""

    @abstractmethod
    def phases(self, step: int) -> Sequence[Phase]:
        """What is due in gradient step number `step` of this update, from 0. `model._n_updates` counts that step."""

    def optimizers(self) -> list[Optimizer]:
        return [network.optimizer for network in self.networks()]

    def minimize(self, loss: Tensor, optimizer: Optimizer, max_grad_norm: float | None = None) -> None:
        """Take one step. Only the optimiser's own weights get a gradient, so an actor's loss gives a critic none."""
        weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.requires_grad]
        optimizer.zero_grad()
        if weights:
            loss.backward(inputs=weights)
        if max_grad_norm is not None:
            nn.utils.clip_grad_norm_(weights, max_grad_norm)
        self.take_step(optimizer)


def _own_step(optimizer: Optimizer) -> None:
    optimizer.step()


def critic_forward(critic: BaseModel, observations: TensorBatch, actions: Tensor) -> Tensor:
    """The `CriticFunction` that calls the critic. SB3's returns a (batch, 1) for each Q-function, and TQC's a stack."""
    values: Tensor | Sequence[Tensor] = critic(observations, actions)
    if isinstance(values, Tensor):
        return values
    return torch.stack(list(values), dim=1)


@torch.no_grad()
def move_target(network: Network, tau: float) -> None:
    """Polyak averaging:  target <- (1 - tau) target + tau w.  A batch norm's statistics are copied outright."""
    assert network.target is not None
    torch._foreach_lerp_(list(network.target.parameters()), list(network.module.parameters()), tau)
    for (name, target), source in zip(network.target.named_buffers(), network.module.buffers(), strict=True):
        if "running_" in name:
            target.copy_(source)


def smallest(all_values: Tensor) -> Tensor:
    """From the critics' values, (batch, critics, 1), the smallest for each sample, as (batch, 1)."""
    return all_values.min(dim=1).values


def summed_squared_errors(all_values: Tensor, targets: Tensor) -> Tensor:
    """Each critic's mean squared error, added up. The values are (batch, critics, 1), and the targets (batch, 1)."""
    return (all_values.squeeze(2) - targets).square().sum() / len(targets)
