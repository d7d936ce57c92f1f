"""Acting and learning on static buffers, so that their work can be recorded once and replayed as CUDA graphs."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.learner import Learner, LossFunction, Update, UpdateSettings
from rl_zoo.algorithms.on_policy.policy_runner import Acting
from rl_zoo.algorithms.on_policy.rollout import Observations, Rollout, copy_into, each
from rl_zoo.algorithms.ppo.losses import Losses, Objective
from rl_zoo.compute.cuda_graphs import Recorder, Work, checked, preserved
from rl_zoo.compute.optimizers import adam_state, is_plain_adam

_SCHEDULED = ("clip_range", "clip_range_vf", "ent_coef", "ent_coef_continuous", "vf_coef")


class GraphActing(Acting):
    """Not for gSDE, whose noise moves to new memory at each draw."""

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout, record: Recorder) -> None:
        super().__init__(policy, rollout)
        self._record = record
        self._by_size: dict[int, tuple[Observations, Work, list[Tensor]]] = {}

    def _forward(self, observations: Observations) -> tuple[Tensor, ...]:
        size = len(next(iter(observations.values())) if isinstance(observations, dict) else observations)
        if size not in self._by_size:
            self._by_size[size] = self._capture(each(observations, torch.clone))
        inputs, replay, outputs = self._by_size[size]
        copy_into(inputs, observations)
        replay()
        return tuple(output.clone() for output in outputs)

    def _capture(self, inputs: Observations) -> tuple[Observations, Work, list[Tensor]]:
        with preserved([], self.rollout.device):
            outputs = [torch.zeros_like(output) for output in self.policy(inputs)]

        def forward() -> None:
            for output, result in zip(outputs, self.policy(inputs), strict=True):
                output.copy_(result)

        return inputs, checked("acting", forward, partial(self._record, forward), outputs), outputs


class GraphLearner(Learner):
    """The gradient and the step are separate graphs, so that `target_kl` can stop between them.

    They are recorded once. If anything that they take for fixed changes later, the learner goes on eagerly.
    """

    def __init__(self, policy: ActorCriticPolicy, rollout: Rollout, record: Recorder, use_compile: bool) -> None:
        super().__init__(policy, rollout)
        self._record, self._use_compile = record, use_compile
        self._numbers = {name: torch.zeros((), device=rollout.device) for name in (*_SCHEDULED, "learning_rate")}
        self._reported = torch.zeros(len(Losses._fields), device=rollout.device)
        self._gradients: dict[int, tuple[Tensor, Work]] = {}
        self._replay_step: Work | None = None
        self._fixed: Hashable = None

    def prepare(self, settings: UpdateSettings) -> None:
        if self._fixed is not None:
            return
        self._begin(settings)
        self.policy.optimizer.zero_grad()
        total = len(self.rollout)
        for size in sorted({min(settings.batch_size, total), total % settings.batch_size} - {0}):
            self._capture_gradient(size, settings.objective, settings.micro_batch_size)
        optimizer = self.policy.optimizer
        if is_plain_adam(optimizer) and optimizer.param_groups[0]["fused"]:
            self._capture_step(settings)
        self._fixed = self._assumptions(settings)

    def update(self, settings: UpdateSettings) -> Update:
        self.prepare(settings)
        if self._gradients and self._fixed != self._assumptions(settings):
            warnings.warn("updating eagerly from here, because a setting or the optimiser changed", stacklevel=2)
            self._gradients, self._replay_step = {}, None
        return super().update(settings)

    def _begin(self, settings: UpdateSettings) -> None:
        super()._begin(settings)
        self._numbers["learning_rate"].fill_(settings.learning_rate)
        for name in _SCHEDULED:
            self._numbers[name].fill_(getattr(settings.objective, name) or 0.0)

    def _gradient(self, rows: Tensor, settings: UpdateSettings) -> Tensor:
        if not self._gradients:
            return super()._gradient(rows, settings)
        static_rows, replay = self._gradients[len(rows)]
        static_rows.copy_(rows)
        replay()
        return self._reported.clone()

    def _step(self, settings: UpdateSettings) -> None:
        self._replay_step() if self._replay_step else super()._step(settings)

    def _capture_gradient(self, size: int, objective: Objective, at_once: int | None) -> None:
        rows = torch.arange(size, device=self.rollout.device)
        in_place: dict[str, Any] = {name: self._numbers[name] for name in _SCHEDULED}
        objective = replace(objective, **{k: v for k, v in in_place.items() if getattr(objective, k) is not None})

        def gradient(losses: LossFunction = self._losses) -> None:
            self.policy.optimizer.zero_grad(set_to_none=False)
            self._reported.copy_(self._backward(rows, objective, at_once, losses))
            # It would keep this pass's autograd nodes alive, and with them the stream that they were made on.
            vars(self.policy.action_dist).pop("distribution", None)

        def faster() -> Work:
            return self._record(partial(gradient, torch.compile(self._losses)) if self._use_compile else gradient)

        buffers = list(self.policy.buffers())
        with preserved(buffers, self.rollout.device):
            gradient()  # Allocates the gradients, which stay in place from here on.
        outputs = [self._reported, *self._present_gradients()]
        for output in outputs:
            output.zero_()
        self._gradients[size] = rows, checked("the gradient", gradient, faster, [*outputs, *buffers])
        with preserved(buffers, self.rollout.device):
            gradient()  # Something for the step to be checked on.

    def _capture_step(self, settings: UpdateSettings) -> None:
        optimizer = self.policy.optimizer
        in_place = {"lr": self._numbers["learning_rate"], "capturable": self.rollout.device.type == "cuda"}
        eager_step = partial(super()._step, settings)

        def step() -> None:
            group = optimizer.param_groups[0]
            outside = {name: group[name] for name in in_place}
            group.update(in_place)
            try:
                eager_step()
            finally:
                group.update(outside)

        for weight in self._parameters:
            if weight.grad is not None:
                adam_state(optimizer, weight)
        self._replay_step = checked("the optimiser's step", step, partial(self._record, step), self._stepped())

    def _present_gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self._parameters if weight.grad is not None]

    def _stepped(self) -> list[Tensor]:
        moments = [value for state in self.policy.optimizer.state.values() for value in state.values()]
        return [*self._parameters, *self._present_gradients(), *moments]

    def _assumptions(self, settings: UpdateSettings) -> Hashable:
        objective = settings.objective
        tensors = self._stepped() if self._replay_step else [*self._parameters, *self._present_gradients()]
        return (
            (settings.batch_size, settings.max_grad_norm),
            (objective.normalize_advantage, objective.pessimistic_value_clip, settings.micro_batch_size),
            tuple(getattr(objective, name) is None for name in _SCHEDULED),
            tuple((tensor.data_ptr(), tensor.requires_grad) for tensor in tensors),
            tuple(group.get(name) for group in self.policy.optimizer.param_groups for name in ("betas", "eps")),
        )
