"""The torch backend's work, recorded once and replayed as CUDA graphs, or run through `torch.compile`, or both."""

from collections.abc import Hashable
from dataclasses import fields, replace
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from rl_zoo.algorithms.on_policy.learner import Backend, UpdateSettings
from rl_zoo.algorithms.on_policy.objective import Losses, Objective, Targets
from rl_zoo.algorithms.on_policy.torch_backend import LossFunction, TorchBackend
from rl_zoo.compute.cuda_graphs import Graph, GraphGuard, Recorder, preserved
from rl_zoo.compute.module_watch import ModuleWatch
from rl_zoo.compute.optimizers import PlainOptimizer, as_plain


class GraphBackend(Backend):
    """The gradient and the step are separate graphs, so that `target_kl` and the other ranks can come between them.

    They are recorded for the first update. If anything that they take for fixed changes later, this backend declines
    all further updates, and the learner goes on with `eager`.
    """

    def __init__(self, eager: TorchBackend, record: Recorder, use_compile: bool) -> None:
        self._eager = eager
        self._record = record
        self._use_compile = use_compile
        self._compiled_function: LossFunction | None = None
        self._device = eager.rollout.device

        # The numbers that may change between updates are tensors, which are overwritten in place.
        self._learning_rate = torch.zeros((), device=self._device)
        self._objective_numbers: dict[str, Tensor] = {}
        self._losses = torch.zeros(len(Losses._fields), device=self._device)

        self._gradient_graphs: dict[int, Graph] = {}  # By batch size, since an epoch's last minibatch may be smaller.
        self._step_graph: Graph | None = None
        self._recorded_optimizer: PlainOptimizer | None = None
        self._assumptions_when_recorded: Hashable = None
        self._guard = GraphGuard("the update", ModuleWatch(eager.policy, eager.policy.optimizer))

    def prepare(self, settings: UpdateSettings) -> None:
        if self._gradient_graphs or not self._guard.allows_replay():
            return
        self._objective_numbers = {name: torch.zeros((), device=self._device) for name in _numbers(settings.objective)}
        self.begin(settings)
        self._eager.policy.optimizer.zero_grad()

        tensors: dict[str, Any] = self._objective_numbers
        static_settings = replace(settings, objective=replace(settings.objective, **tensors))
        last_batch_size = len(self._eager.rollout) % settings.batch_size
        for batch_size in sorted({settings.batch_size, last_batch_size} - {0}):
            self._gradient_graphs[batch_size] = self._record_gradient(batch_size, static_settings)

        optimizer = as_plain(self._eager.policy.optimizer)
        if optimizer and optimizer.can_be_recorded:
            self._recorded_optimizer = optimizer
            self._step_graph = self._record_step(optimizer, settings.max_grad_norm)
        self._assumptions_when_recorded = self._assumptions(settings)

    def accepts(self, settings: UpdateSettings) -> bool:
        self.prepare(settings)
        if self._guard.allows_replay() and self._assumptions(settings) != self._assumptions_when_recorded:
            self._guard.retire("a setting or the optimiser changed")
        return self._guard.allows_replay()

    def begin(self, settings: UpdateSettings) -> None:
        self._eager.begin(settings)
        self._learning_rate.fill_(settings.learning_rate)
        for name, tensor in self._objective_numbers.items():
            tensor.fill_(getattr(settings.objective, name))

    def set_advantages(self, rows: Tensor, advantages: Tensor) -> None:
        self._eager.set_advantages(rows, advantages)

    def compute_gradient(self, rows: Tensor, settings: UpdateSettings) -> Tensor:
        self._gradient_graphs[len(rows)].replay(rows)
        return self._losses.clone()

    def gradients(self) -> list[Tensor]:
        return self._eager.gradients()

    def step(self, settings: UpdateSettings) -> None:
        if self._step_graph and self._recorded_optimizer:
            self._step_graph.replay()
            self._recorded_optimizer.after_recorded_step()
        else:
            self._eager.step(settings)

    def end(self) -> Tensor:
        return self._eager.end()

    def _record_gradient(self, batch_size: int, settings: UpdateSettings) -> Graph:
        policy = self._eager.policy

        def compute_gradient(loss_function: LossFunction, rows: Tensor) -> None:
            policy.optimizer.zero_grad(set_to_none=False)  # The gradients have to stay where they are.
            self._losses.copy_(self._eager.accumulate_gradient(rows, settings, loss_function))
            # It would keep this pass's autograd nodes alive, and with them the stream that they were made on.
            for name in ("distribution", "distributions"):
                vars(policy.action_dist).pop(name, None)

        compute_eagerly = partial(compute_gradient, self._eager.losses)
        compute_compiled = partial(compute_gradient, self._compiled_losses) if self._use_compile else None
        rows = torch.arange(batch_size, device=self._device)
        buffers = list(policy.buffers())  # Such as a batch norm's statistics, which a forward pass changes.
        with preserved(buffers, self._device):
            compute_eagerly(rows)  # This allocates the gradients.
        outputs = [self._losses, *self.gradients()]
        for output in outputs:
            output.zero_()  # Or a replay that does nothing would pass the check.
        graph = Graph("the gradient", compute_eagerly, [rows], [*outputs, *buffers], self._record, compute_compiled)
        with preserved(buffers, self._device):
            compute_eagerly(rows)  # This leaves a gradient for the step to be checked on.
        return graph

    def _compiled_losses(self, rows: Tensor, targets: Targets, objective: Objective) -> Losses:
        """Compiled at the first call, which is inside a `Graph`'s check, so that any failure leads to its fallback."""
        if self._compiled_function is None:
            self._compiled_function = torch.compile(self._eager.losses)
        return self._compiled_function(rows, targets, objective)

    def _record_step(self, optimizer: PlainOptimizer, max_grad_norm: float) -> Graph:
        def step() -> None:
            torch.nn.utils.clip_grad_norm_(self._eager.parameters, max_grad_norm)
            optimizer.recordable_step(self._learning_rate)

        return Graph("the optimiser's step", step, [], self._recorded_tensors(), self._record)

    def _recorded_tensors(self) -> list[Tensor]:
        """The tensors of the policy and the optimiser whose addresses the graphs hold."""
        optimizer_state = self._recorded_optimizer.recorded_state() if self._recorded_optimizer else []
        return [*self._eager.parameters, *self.gradients(), *optimizer_state]

    def _assumptions(self, settings: UpdateSettings) -> Hashable:
        """All that is baked into the graphs."""
        objective = settings.objective
        numbers = _numbers(objective)
        switches = [getattr(objective, field.name) for field in fields(objective) if field.name not in numbers]
        groups = self._eager.policy.optimizer.param_groups
        return (
            (settings.batch_size, settings.micro_batch_size, settings.max_grad_norm, settings.normalize_advantage),
            (tuple(numbers), tuple(switches)),
            tuple((tensor.data_ptr(), tensor.requires_grad) for tensor in self._recorded_tensors()),
            tuple(group.get(name) for group in groups for name in ("betas", "alpha", "eps")),
        )


def _numbers(objective: Objective) -> list[str]:
    """The names of the fields of `objective` that hold a number. The others are switches, and fixed in a graph."""
    values = {field.name: getattr(objective, field.name) for field in fields(objective)}
    return [name for name, value in values.items() if isinstance(value, Real | Tensor) and not isinstance(value, bool)]
