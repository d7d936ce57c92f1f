"""Updates through the kernels: copy the weights and Adam's moments out, take the steps, and copy them back."""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_zoo.algorithms.on_policy.kernels.actor_critic import Mlp
from rl_zoo.algorithms.on_policy.kernels.coverage import can_step, has_nature_cnn
from rl_zoo.algorithms.on_policy.learner import Learner, Update, UpdateSettings
from rl_zoo.algorithms.on_policy.rollout import Rollout, each
from rl_zoo.algorithms.ppo import kernels as objective
from rl_zoo.algorithms.ppo.kernels import Samples, Terms
from rl_zoo.algorithms.ppo.losses import Losses
from rl_zoo.compute.kernels.nature_cnn import TrainingCnn
from rl_zoo.compute.kernels.parameters import GRADIENT, MEAN, SQUARE, WEIGHTS, Adam, Flat, adam_step, squared_norm
from rl_zoo.compute.kernels.thread_pool import ThreadPool, split_evenly
from rl_zoo.compute.optimizers import adam_state


class KernelLearner(Learner):
    def __init__(self, policy: Any, rollout: Rollout, workers: ThreadPool, has_cores_to_itself: bool = True) -> None:
        super().__init__(policy, rollout)
        self._workers, self._mlp = workers, Mlp(policy, 1, learns=True)
        self._cnn = TrainingCnn(policy.features_extractor, len(rollout), workers) if has_nature_cnn(policy) else None
        # The two sides wait for each other by spinning, which pays only while each has a core.
        self._sides = 2 if workers.count >= (2 if has_cores_to_itself else 3) else 1

    def update(self, settings: UpdateSettings) -> Update:
        counts = {float(adam_state(self.policy.optimizer, weight)["step"]) for weight in self._parameters}
        # The first two mean that a callback has frozen a layer, say.
        if len(counts) > 1 or not can_step(self.policy) or settings.max_epoch_kl is not None:
            return super().update(settings)
        size, total = min(settings.batch_size, len(self.rollout)), len(self.rollout)
        if size > self._mlp.capacity:
            self._mlp = Mlp(self.policy, size, learns=True)
        self._set_learning_rate(settings.learning_rate)
        order = np.concatenate([self._order() for _ in range(settings.n_epochs)])
        ends = np.append((np.arange(0, len(order), total)[:, None] + np.arange(0, total, size)).ravel(), len(order))
        reports = np.zeros((len(ends) - 1, objective.COLUMNS))
        terms, adam = self._terms(settings), self._adam(settings, int(counts.pop()))

        flats = [*self._mlp.flats, *([self._cnn.flat] if self._cnn else [])]
        self._transfer(flats, Flat.read, (WEIGHTS, MEAN, SQUARE))
        if self._cnn:
            steps = self._learn_with_cnn(self._cnn, order, ends, terms, adam, reports)
        else:
            observations = each(self.rollout.observations, lambda store: store.flatten(0, 1).numpy())
            steps = self._learn(self._samples(self._mlp.flatten(observations)), order, ends, terms, adam, reports)
        self._transfer(flats, Flat.write, (WEIGHTS, MEAN, SQUARE, GRADIENT))
        torch._foreach_add_([self.policy.optimizer.state[weight]["step"] for weight in self._parameters], steps)

        losses = reports[: steps + 1, : len(Losses._fields)]
        with np.errstate(invalid="ignore"):  # Divergence is reported below.
            losses[:, objective.LOSS] = (
                losses[:, objective.POLICY_LOSS]
                + terms.ent_coef * losses[:, objective.ENTROPY_LOSS]
                + terms.vf_coef * losses[:, objective.VALUE_LOSS]
            )
        is_finite = math.isfinite(sum(squared_norm(flat.state[WEIGHTS]) for flat in flats))
        return Update(torch.from_numpy(losses), self._per_epoch(settings), is_finite)

    def _learn(self, samples: Samples, *rest: Any) -> int:
        turns, mlp = np.zeros(objective.TURNS, np.int64), self._mlp
        return self._workers.run(
            lambda side: objective.learn(side, turns, mlp.networks, mlp.head, samples, *rest), self._sides
        )

    def _learn_with_cnn(
        self,
        cnn: TrainingCnn,
        order: np.ndarray,
        ends: np.ndarray,
        terms: Terms,
        adam: Adam,
        reports: np.ndarray,
    ) -> int:
        cnn.take(each(self.rollout.observations, Tensor.numpy))
        state, samples = cnn.flat.state, self._samples(np.empty(0))
        columns, squares = split_evenly(state.shape[1], self._workers.count), np.zeros(self._workers.count)

        def measure(worker: int) -> None:
            squares[worker] = squared_norm(state[GRADIENT, columns[worker]])

        def step(number: int, total: float, worker: int) -> None:
            adam_step(state, columns[worker].start, columns[worker].stop, adam, number, total)

        for batch, (start, stop) in enumerate(pairwise(ends)):
            self._check_cancelled()
            rows, report = order[start:stop], reports[batch : batch + 1]
            features = cnn.forward(rows)
            minibatch = Samples(features, *(column[rows] for column in samples[1:]))
            if not self._learn(minibatch, np.arange(len(rows)), np.array([0, len(rows)]), terms, adam, report):
                return batch
            cnn.backward(
                np.stack([net.slopes[0, : features.size].reshape(features.shape) for net in self._mlp.networks])
            )
            self._workers.run(measure)
            total = float(squares.sum() + report[0, objective.POLICY_SQUARES] + report[0, objective.VALUE_SQUARES])
            self._workers.run(partial(step, batch + 1, total))
            for network in self._mlp.networks:
                adam_step(network.state, 0, network.state.shape[1], adam, batch + 1, total)
        return len(reports)

    def _samples(self, features: np.ndarray) -> Samples:
        rollout = self.rollout
        actions = rollout.actions.numpy().reshape(len(rollout), -1).astype(np.float32)
        columns = (rollout.log_probs.numpy(), rollout.values.numpy(), rollout.advantages, rollout.returns)
        return Samples(features, actions, *(column.ravel() for column in columns))

    def _terms(self, settings: UpdateSettings) -> Terms:
        terms = settings.objective
        return Terms(
            float(terms.clip_range),
            math.inf if terms.clip_range_vf is None else float(terms.clip_range_vf),
            float(terms.ent_coef),
            float(terms.vf_coef),
            bool(terms.normalize_advantage),
            bool(terms.pessimistic_value_clip),
            math.inf if settings.max_kl is None else float(settings.max_kl),
            to_features=self._cnn is not None,
        )

    def _adam(self, settings: UpdateSettings, steps_before: int) -> Adam:
        group = self.policy.optimizer.param_groups[0]
        rate, beta1, beta2, eps, norm = map(float, (group["lr"], *group["betas"], group["eps"], settings.max_grad_norm))
        return Adam(rate, beta1, beta2, eps, norm, steps_before)

    def _transfer(self, flats: list[Flat], direction: Any, rows: tuple[int, ...]) -> None:
        state = self.policy.optimizer.state
        tensors = {
            WEIGHTS: Tensor.detach,
            GRADIENT: _gradient_of,
            MEAN: lambda weight: state[weight]["exp_avg"],
            SQUARE: lambda weight: state[weight]["exp_avg_sq"],
        }
        count = min(self._workers.count, len(rows)) if self._cnn else 1

        def job(worker: int) -> None:
            for row in rows[worker::count]:
                for flat in flats:
                    direction(flat, row, tensors[row])

        self._workers.run(job, count)


def _gradient_of(weight: Tensor) -> Tensor:
    """Callbacks may log the last gradient, as they can with SB3."""
    if weight.grad is None:
        weight.grad = torch.empty_like(weight)
    return weight.grad
