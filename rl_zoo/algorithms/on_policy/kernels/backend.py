"""Updates through the kernels.

The MLPs work on torch's own memory. A CNN needs another layout, so its weights and moments are copied out and back.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.kernels.actor_critic import ActorCritic, parameters_of_networks
from rl_zoo.algorithms.on_policy.kernels.coverage import nature_cnn_of, steppable_optimizer
from rl_zoo.algorithms.on_policy.kernels.minibatches import (
    N_NETWORKS,
    REPORT_COLUMNS,
    Samples,
    TrainingJob,
    advantage_scales,
)
from rl_zoo.algorithms.on_policy.learner import Backend, UpdateSettings
from rl_zoo.algorithms.on_policy.objective import Losses
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.batches import map_batch
from rl_zoo.compute.kernels.convolution_layer import GrowingBuffer
from rl_zoo.compute.kernels.nature_cnn import TrainingCnn
from rl_zoo.compute.kernels.optimizers import MOMENT_ROWS, optimizer_config, optimizer_step, squared_norm
from rl_zoo.compute.kernels.parameters import GRADIENT, WEIGHTS, TensorOf, values_of
from rl_zoo.compute.kernels.shared_parameters import SharedParameters
from rl_zoo.compute.kernels.thread_pool import PRODUCTS_WORTH_A_THREAD, ThreadPool, split_evenly
from rl_zoo.compute.kernels.turns import new_counters
from rl_zoo.compute.module_watch import ModuleWatch
from rl_zoo.compute.optimizers import PlainOptimizer, as_plain

_N_LOSSES = len(Losses._fields)
_NO_FEATURE_GRADS = np.empty((0, 0, 0), np.float32)


class KernelBackend(Backend):
    """For a policy that `coverage.py` accepts. Between `begin` and `end`, torch's CNN is out of date."""

    def __init__(
        self, policy: ActorCriticPolicy, rollout: Rollout, pool: ThreadPool, shares_cores_with_collector: bool = False
    ) -> None:
        self._policy = policy
        self._rollout = rollout
        self._pool = pool
        self._watch = ModuleWatch(policy, policy.optimizer)
        self._shared: list[SharedParameters] = []  # For each MLP. Empty while they have to be made anew.
        extractor = nature_cnn_of(policy)
        self._cnn = TrainingCnn(extractor, len(rollout), pool) if extractor else None
        self._feature_grads = GrowingBuffer()
        # The MLPs' threads wait for each other by spinning, which pays only while each has a core.
        self._free_cores = max(pool.count - 1, 1) if shares_cores_with_collector else pool.count

    def accepts(self, settings: UpdateSettings) -> bool:
        if not settings.objective.has_kernel() or not self._watch.is_unchanged():
            self._shared = []
            return False
        if not self._still_shares_memory():
            self._shared = []
        elif not self._cnn:
            return True
        optimizer = steppable_optimizer(self._policy)
        # Adam's bias correction here is the same for all weights, which is wrong if some were frozen for a while.
        return optimizer is not None and optimizer.has_stepped_all_alike()

    def begin(self, settings: UpdateSettings) -> None:
        if not self._shared or settings.batch_size != self._mlps.batch_size:
            self._build_mlps(settings.batch_size)
        self._training_kernel = settings.objective.kernel()
        self._optimizer_config = optimizer_config(
            self._optimizer, settings.learning_rate, settings.max_grad_norm, self._shared[0].steps_taken
        )
        self._mlps.optimizer_cell[0] = self._optimizer_config
        self._steps = 0
        self._samples = self._take_rollout()
        if self._cnn:
            self._transfer(self._cnn.flat.read, {WEIGHTS: values_of, **self._moments()})

    def run_all_minibatches(self, epoch_orders: Iterator[np.ndarray], settings: UpdateSettings) -> Tensor | None:
        """An MLP's whole update is one call, since a small minibatch takes less time than Python would between two."""
        if self._cnn or settings.max_epoch_kl is not None:
            return None
        orders = list(epoch_orders)
        order = np.concatenate(orders)
        batch_starts: list[int] = []
        epoch_start = 0
        for epoch_order in orders:
            batch_starts += range(epoch_start, epoch_start + len(epoch_order), settings.batch_size)
            epoch_start += len(epoch_order)
        batch_bounds = np.array([*batch_starts, len(order)])

        job = self._job(self._samples, order, batch_bounds, settings, takes_steps=True)
        self._steps = self._run(job)
        # A minibatch that passed `max_kl` is reported, though it was not stepped on.
        return torch.from_numpy(job.reports[: self._steps + 1, :, :_N_LOSSES].sum(1))

    def set_advantages(self, rows: Tensor, advantages: Tensor) -> None:
        self._samples.advantages[rows.numpy()] = advantages.numpy()

    def compute_gradient(self, rows: Tensor, settings: UpdateSettings) -> Tensor:
        samples = self._samples
        order = rows.numpy()
        if self._cnn:
            # The CNN gives features for this minibatch only, so the other columns are cut down to match.
            samples = Samples(self._cnn.forward(order), *(column[order] for column in samples[1:]))
            order = np.arange(len(order))
        job = self._job(samples, order, np.array([0, len(order)]), settings, takes_steps=False)
        self._run(job)
        if self._cnn:
            # Both networks read the features, so the CNN gets a share of the derivative from each.
            self._cnn.backward(job.feature_grads)
        return torch.from_numpy(job.reports[0, :, :_N_LOSSES].sum(0)).float()

    def gradients(self) -> list[Tensor]:
        return [torch.from_numpy(state[GRADIENT]) for state in self._states]

    def step(self, settings: UpdateSettings) -> None:
        self._steps += 1
        squared_grad_norm = sum(self._over_columns(state, _squared_gradient) for state in self._states)

        def step_columns(state: np.ndarray, columns: slice) -> float:
            optimizer_step(state, columns.start, columns.stop, self._optimizer_config, self._steps, squared_grad_norm)
            return 0.0

        for state in self._states:
            self._over_columns(state, step_columns)

    def end(self) -> bool:
        for shared in self._shared:
            shared.count_steps(self._steps)
        if self._cnn:
            self._transfer(self._cnn.flat.write, {WEIGHTS: values_of, GRADIENT: _gradient_of, **self._moments()})
            for weight in self._cnn.flat.parameters:
                self._optimizer.state_of(weight)["step"] += self._steps
        return all(math.isfinite(squared_norm(state[WEIGHTS])) for state in self._states)

    def _still_shares_memory(self) -> bool:
        """Whether the MLPs can go on as they are. A callback may have loaded other weights, or frozen a layer."""
        if not self._shared or self._policy.optimizer is not self._optimizer.optimizer:
            return False
        policy_parameters, value_parameters = self._shared
        return (
            policy_parameters.can_be_stepped()
            and value_parameters.can_be_stepped()
            and policy_parameters.steps_taken == value_parameters.steps_taken
        )

    def _build_mlps(self, batch_size: int) -> None:
        optimizer = as_plain(self._policy.optimizer)
        assert optimizer is not None
        self._optimizer: PlainOptimizer = optimizer
        self._shared = [SharedParameters(weights, [], optimizer) for weights in parameters_of_networks(self._policy)]
        mlp_states = [shared.state for shared in self._shared]
        self._mlps: ActorCritic = ActorCritic(self._policy, mlp_states, batch_size, learns=True)
        self._states = [self._cnn.flat.state, *mlp_states] if self._cnn else mlp_states

    def _take_rollout(self) -> Samples:
        rollout = self._rollout
        observations = map_batch(Tensor.numpy, rollout.observations)
        if self._cnn:
            assert isinstance(observations, np.ndarray)
            self._cnn.index_rollout(observations)
            features = np.empty((0, 0), np.float32)  # They change with each step, so each minibatch gets its own.
        else:
            features = self._mlps.flatten(map_batch(_merge_steps_and_envs, observations))
        action_masks = np.empty((len(rollout), 0), bool)
        if rollout.action_masks is not None:
            action_masks = _merge_steps_and_envs(rollout.action_masks.numpy())
        return Samples(
            features=features,
            actions=rollout.actions.numpy().reshape(len(rollout), -1).astype(np.float32),
            action_masks=action_masks,
            old_log_probs=rollout.log_probs.numpy().ravel(),
            old_values=rollout.values.numpy().ravel(),
            advantages=rollout.advantages.flatten(),  # A copy, for `set_advantages` to write to.
            returns=rollout.returns.ravel(),
        )

    def _job(
        self, samples: Samples, order: np.ndarray, batch_bounds: np.ndarray, settings: UpdateSettings, takes_steps: bool
    ) -> TrainingJob:
        n_parts = N_NETWORKS * self._mlps.n_chunks
        feature_grads = _NO_FEATURE_GRADS
        if self._cnn:
            feature_grads = self._feature_grads.view(N_NETWORKS, *samples.features.shape)
        # Each number gets one fixed type, since numba compiles anew for another.
        return TrainingJob(
            networks=self._mlps.networks,
            head=self._mlps.head,
            samples=samples,
            order=order,
            batch_bounds=batch_bounds,
            chunk_size=self._mlps.chunk_size,
            advantage_scales=advantage_scales(
                samples.advantages, order, batch_bounds, bool(settings.normalize_advantage)
            ),
            ent_coef=float(settings.objective.ent_coef),
            vf_coef=float(settings.objective.vf_coef),
            max_kl=math.inf if settings.max_kl is None else float(settings.max_kl),
            takes_steps=takes_steps,
            feature_grads=feature_grads,
            reports=np.zeros((len(batch_bounds) - 1, n_parts, REPORT_COLUMNS)),
            counters=new_counters(n_parts),
        )

    def _run(self, job: TrainingJob) -> int:
        """Run the algorithm's kernel, on as many threads as pay. The result is the same."""
        n_products = len(job.order) * sum(shared.state.shape[1] for shared in self._shared)
        n_parts = job.reports.shape[1]
        n_threads = min(self._free_cores, n_parts, 1 + n_products // PRODUCTS_WORTH_A_THREAD)
        return self._pool.run(lambda thread: self._training_kernel(thread, job), n_threads)

    def _over_columns(self, state: np.ndarray, work: Callable[[np.ndarray, slice], float]) -> float:
        """Call `work` on the columns of `state`, and sum its results. Only the CNN is large enough to share out."""
        is_cnn = self._cnn is not None and state is self._cnn.flat.state
        slices = split_evenly(state.shape[1], self._pool.count if is_cnn else 1)
        results = [0.0] * len(slices)

        def work_on_slice(thread: int) -> None:
            results[thread] = work(state, slices[thread])

        self._pool.run(work_on_slice, len(slices))
        return sum(results)

    def _moments(self) -> dict[int, TensorOf]:
        """For each row of the flat state that holds a moment, where torch keeps that moment."""
        state_of = self._optimizer.state_of

        def moment_named(name: str) -> TensorOf:
            return lambda weight: state_of(weight)[name]

        return {MOMENT_ROWS[name]: moment_named(name) for name in self._optimizer.moment_names}

    def _transfer(self, copy: Callable[[int, TensorOf], None], rows: dict[int, TensorOf]) -> None:
        """Copy `rows` of the CNN's flat state from torch or to it. The threads share out the rows."""
        n_threads = min(self._pool.count, len(rows))

        def copy_rows(thread: int) -> None:
            for row in list(rows)[thread::n_threads]:
                copy(row, rows[row])

        self._pool.run(copy_rows, n_threads)


def _merge_steps_and_envs(column: np.ndarray) -> np.ndarray:
    return column.reshape(-1, *column.shape[2:])


def _squared_gradient(state: np.ndarray, columns: slice) -> float:
    return squared_norm(state[GRADIENT, columns])


def _gradient_of(weight: Tensor) -> Tensor:
    """The weight's `grad`, made if need be. Callbacks may log the last gradient, as they can with SB3."""
    if weight.grad is None:
        weight.grad = torch.empty_like(weight)
    return weight.grad
