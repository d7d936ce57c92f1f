"""An algorithm's `Update` in a form that a graph can hold, with an account of all that a recording takes for fixed."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.optim import Optimizer

from rl_zoo.algorithms.off_policy.batched_critics import batched_critic_forward
from rl_zoo.algorithms.off_policy.update import Batch, Phase, Update
from rl_zoo.compute.batch_renorm import recordable_batch_renorm
from rl_zoo.compute.optimizers import PlainOptimizer, as_plain


class OptimizerStep(NamedTuple):
    """An optimiser as it was at its step. A weight that two of them share may have another gradient by the end."""

    optimizer: PlainOptimizer
    gradients: list[tuple[Tensor, Tensor | None]]  # Each of its weights, with its gradient.
    written: list[Tensor]

    def finish(self) -> None:
        """Do the part that a graph cannot. Each graph has gradients of its own, and a callback has to find these."""
        for weight, gradient in self.gradients:
            weight.grad = gradient
        self.optimizer.after_recorded_step()


class StepResult(NamedTuple):
    logged: dict[str, Tensor]  # Each without dimensions.
    optimizer_steps: list[OptimizerStep]


class RecordableUpdate:
    """Learning rates are tensors, the critics are batched, and nothing waits for the device."""

    def __init__(self, update: Update) -> None:
        self.model = update.model
        self._update = copy.copy(update)
        self._update.q_values = batched_critic_forward
        self._watched_model = _ReadLog(self.model)
        self._learning_rates = {
            optimizer: torch.zeros((), device=self.model.device) for optimizer in update.optimizers()
        }

    def has_recordable_optimizers(self) -> bool:
        views = map(as_plain, self._update.optimizers())
        return all(plain and plain.can_be_recorded for plain in views)

    def phases(self, step: int) -> tuple[Phase, ...]:
        """See `Update.phases`."""
        return tuple(self._update.phases(step))

    def read_learning_rates(self) -> None:
        """Write the optimisers' present rates where a replay will find them."""
        for optimizer, learning_rate in self._learning_rates.items():
            learning_rate.fill_(optimizer.param_groups[0]["lr"])

    def run(self, phases: Sequence[Phase], batch: Batch, steps_optimizers: bool = True) -> StepResult:
        """Take one gradient step. `OptimizerStep.finish` is left to the caller."""
        result = StepResult({}, [])

        def take_step(optimizer: Optimizer) -> None:
            plain = as_plain(optimizer)
            assert plain is not None
            weights = plain.weights_with_gradients()
            if not weights:  # The network is frozen.
                return
            gradients = [(weight, weight.grad) for weight in plain.group["params"]]
            result.optimizer_steps.append(OptimizerStep(plain, gradients, weights + plain.recorded_state()))
            if steps_optimizers:
                plain.recordable_step(self._learning_rates[optimizer])

        watched_model = cast(OffPolicyAlgorithm, self._watched_model)
        policy = watched_model.policy
        policy.set_training_mode(True)
        _forget_last_pass(policy)
        self._update.take_step = take_step
        self._update.model = watched_model
        try:
            with recordable_batch_renorm(policy):
                for phase in phases:
                    for name, value in phase(batch).items():
                        result.logged[name] = value.detach().reshape(())
        finally:
            self._update.model = self.model
            _forget_last_pass(policy)
        return result

    def assumptions(self) -> list[object]:
        """What the steps so far would have baked into a graph, beyond the policy's modules. Compare with `==`."""
        assumptions = [_as_baked_in(getattr(self.model, name)) for name in self._watched_model.names_read]
        for optimizer in self._update.optimizers():
            assumptions.append(optimizer)
            for group in optimizer.param_groups:
                assumptions += [_as_baked_in(value) for name, value in group.items() if name not in ("lr", "params")]
                for weight in group["params"]:
                    assumptions += [weight.data_ptr(), weight.requires_grad]
                    state = optimizer.state.get(weight, {})
                    assumptions += [value.data_ptr() for value in state.values() if isinstance(value, Tensor)]
        return assumptions


class _ReadLog:
    """Stands in for a model, and notes which attributes are read, so that no algorithm has to list its constants."""

    def __init__(self, model: OffPolicyAlgorithm) -> None:
        self._model = model
        self.names_read: set[str] = set()

    def __getattr__(self, name: str) -> object:
        value = getattr(self._model, name)
        self.names_read.add(name)
        return value


def _as_baked_in(value: object) -> object:
    """A graph holds the address of a tensor, and the value of all else."""
    if isinstance(value, Tensor):
        return value.data_ptr()
    if isinstance(value, list):
        return list(map(_as_baked_in, value))
    return value


def _forget_last_pass(policy: nn.Module) -> None:
    """SB3's distributions keep the autograd nodes of their last pass alive, and with them the stream of that pass.

    A backward pass through those nodes would wait for that other stream, which breaks a capture.
    """
    for module in policy.modules():
        if not hasattr(module, "action_dist"):
            continue
        attributes = vars(module.action_dist)
        for name, value in list(attributes.items()):
            if isinstance(value, Distribution):
                del attributes[name]
            elif isinstance(value, Tensor) and value.grad_fn:
                attributes[name] = value.detach()
