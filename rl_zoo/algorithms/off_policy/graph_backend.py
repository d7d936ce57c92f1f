"""The torch backend's work, recorded once and replayed as CUDA graphs.

There is a graph for acting, and one for each set of phases that a gradient step can have: in TD3, the critics alone,
and the critics with the actor. One step's phases share a graph because one may differentiate through what the one
before has drawn, as CrossQ's do with gSDE.
"""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor

from rl_zoo.algorithms.off_policy.device_replay import DeviceSampler
from rl_zoo.algorithms.off_policy.recordable_update import RecordableUpdate
from rl_zoo.algorithms.off_policy.torch_backend import Backend, TorchBackend
from rl_zoo.algorithms.off_policy.update import Batch, Phase, Update
from rl_zoo.compute.batches import ArrayBatch, TensorBatch, map_batch
from rl_zoo.compute.cuda_graphs import Graph, GraphGuard, Recorder, preserved
from rl_zoo.compute.module_watch import ModuleWatch
from rl_zoo.compute.optimizers import fuse_adam


class GraphBackend(Backend):
    """If anything that the graphs take for fixed changes, a warning says so, and plain torch goes on for good."""

    def __init__(self, update: Update, record: Recorder) -> None:
        self._update = update
        self._record = record
        self._eager = TorchBackend(update)

    def act(self, observations: ArrayBatch) -> np.ndarray:
        # gSDE's noise moves to new memory at each draw.
        if self._update.model.use_sde or not self._acting.accepts():
            return self._eager.act(observations)
        return self._acting.act(observations)

    def learn(self, gradient_steps: int, batch_size: int) -> dict[str, float]:
        for optimizer in self._update.optimizers():
            fuse_adam(optimizer, self._update.model.device)
        if not self._learning.accepts(batch_size):
            return self._eager.learn(gradient_steps, batch_size)
        return self._learning.learn(gradient_steps, batch_size)

    # Both are made at their first use, since a resumed run loads its state after the backend is made.
    @cached_property
    def _acting(self) -> "_Acting":
        return _Acting(self._update.model, self._record)

    @cached_property
    def _learning(self) -> "_Learning":
        return _Learning(self._update, self._record)


class _Acting:
    def __init__(self, model: OffPolicyAlgorithm, record: Recorder) -> None:
        self._model = model
        self._policy = model.policy
        self._record = record
        self._guard = GraphGuard("acting", ModuleWatch(model.policy))
        self._graph: Graph | None = None
        self._actions = torch.empty(0)

    def accepts(self) -> bool:
        """Asked at every step, since a callback may change the policy at any."""
        if not self._guard.allows_replay():
            return False
        policy = self._model.policy
        has_sb3s_predict = type(policy).predict is BasePolicy.predict and "predict" not in vars(policy)
        is_unscaled = isinstance(policy.action_space, spaces.Box) and not policy.squash_output
        if policy is not self._policy:
            self._guard.retire("the policy was replaced")
        elif is_unscaled or not has_sb3s_predict:
            self._guard.retire("the policy has its own way to predict")
        else:
            return True
        return False

    def act(self, observations: ArrayBatch) -> np.ndarray:
        tensors, _ = self._policy.obs_to_tensor(observations)
        if self._graph is None:
            self._graph = self._record_acting(map_batch(torch.clone, tensors))
        self._graph.replay(tensors)
        # A copy on any device, since the next replay overwrites them, and a callback may keep what it is shown.
        actions = self._actions.to("cpu", copy=True).numpy()
        return actions.reshape(-1, *self._policy.action_space.shape or ())

    def _record_acting(self, static_observations: TensorBatch) -> Graph:
        policy = self._policy

        @torch.no_grad()
        def sample(observations: TensorBatch) -> Tensor:
            policy.set_training_mode(False)
            return policy._predict(observations, deterministic=False)

        with preserved([], policy.device):  # Finding the shape must not use up random numbers.
            # No action is -2, so a replay that does nothing cannot pass the check.
            actions = torch.full_like(sample(static_observations), -2)
        self._actions = actions

        def act(observations: TensorBatch) -> None:
            actions.copy_(sample(observations))

        return Graph("acting", act, [static_observations], [actions], self._record)


class _Learning:
    def __init__(self, update: Update, record: Recorder) -> None:
        self._model = update.model
        self._update = RecordableUpdate(update)
        self._record = record
        self._guard = GraphGuard("the update", ModuleWatch(self._model.policy, *update.optimizers()))
        self._sampler: DeviceSampler | None = None
        self._steps: dict[tuple[Phase, ...], _RecordedStep] = {}
        self._assumptions_when_recorded: list[object] = []

    def accepts(self, batch_size: int) -> bool:
        if not self._guard.allows_replay():
            return False
        if self._steps and self._assumptions(batch_size) != self._assumptions_when_recorded:
            self._guard.retire("a setting or an optimiser changed")
        elif not self._steps and not self._update.has_recordable_optimizers():
            self._guard.retire("graphs cover only plain Adam or RMSprop")
        else:
            return True
        return False

    def learn(self, gradient_steps: int, batch_size: int) -> dict[str, float]:
        if self._sampler is None:
            self._sampler = DeviceSampler(self._model)
        self._sampler.catch_up()
        self._update.read_learning_rates()

        may_replay = True
        for step in range(gradient_steps):
            self._model._n_updates += 1
            batch = self._sampler.sample(batch_size)
            phases = self._update.phases(step)
            if phases not in self._steps:
                self._steps[phases] = _RecordedStep(self._update, phases, batch, self._record)
                self._assumptions_when_recorded = self._assumptions(batch_size)
                may_replay = self._guard.allows_replay()  # A module may change an attribute of its own as it runs.
            self._steps[phases].take(batch, may_replay)
        return self._pop_means()

    def _assumptions(self, batch_size: int) -> list[object]:
        return [batch_size, *self._update.assumptions()]

    def _pop_means(self) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        counts: Counter[str] = Counter()
        for step in self._steps.values():
            n_steps, totals_of_step = step.pop_totals()
            for name, total in totals_of_step.items():
                totals[name] += total
                counts[name] += n_steps
        return {name: total / counts[name] for name, total in totals.items()}


class _RecordedStep:
    """A gradient step that has these `phases`. Making it leaves the model and the random generators as they were."""

    def __init__(self, update: RecordableUpdate, phases: tuple[Phase, ...], batch: Batch, record: Recorder) -> None:
        self._update = update
        self._phases = phases
        self._batch_size = len(batch.rewards)
        model = update.model

        # A dry run finds out what is logged, and which weights get a gradient and so need an optimiser's state.
        written = [*model.policy.parameters(), *model.policy.buffers()]
        with preserved(written, model.device):
            logged, self._optimizer_steps = update.run(phases, batch, steps_optimizers=False)
        for optimizer_step in self._optimizer_steps:
            written += optimizer_step.written

        self._names = list(logged)
        self._totals = torch.zeros(len(logged), device=model.device)
        self._n_steps = 0
        static_batch = [map_batch(torch.clone, field) for field in batch]
        self._graph = Graph("the update", self._compute, static_batch, [self._totals, *written], record)

    def take(self, batch: Batch, may_replay: bool) -> None:
        if may_replay and len(batch.rewards) == self._batch_size:  # A user's buffer may give fewer than asked for.
            self._graph.replay(*batch)
        else:
            self._compute(*batch)
        for optimizer_step in self._optimizer_steps:
            optimizer_step.finish()
        self._n_steps += 1

    def pop_totals(self) -> tuple[int, dict[str, float]]:
        """How often it was taken since the last call, and the sum of each logged number. This waits for the device."""
        n_steps = self._n_steps
        if n_steps == 0:
            return 0, {}
        totals = dict(zip(self._names, self._totals.tolist(), strict=True))
        self._totals.zero_()
        self._n_steps = 0
        return n_steps, totals

    def _compute(self, *fields: TensorBatch) -> None:
        logged, self._optimizer_steps = self._update.run(self._phases, Batch._make(fields))
        self._totals.add_(torch.stack(list(logged.values())))
