"""TD3's gradient step on a CPU, with the gradients of `losses.py` derived by hand."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import stable_baselines3
import torch

from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend
from rl_zoo.algorithms.off_policy.kernels.batches import Batches, BatchPart, batch_part
from rl_zoo.algorithms.off_policy.kernels.coverage import Layout
from rl_zoo.algorithms.off_policy.kernels.critics import evaluate, regress, smallest_target_values
from rl_zoo.algorithms.off_policy.update import Update
from rl_zoo.compute.kernels import ensembles
from rl_zoo.compute.kernels.borrowing import borrowed
from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.ensembles import Ensemble, MlpPass, pass_of
from rl_zoo.compute.kernels.parameters import TARGET, WEIGHTS
from rl_zoo.compute.kernels.scalars import ONE
from rl_zoo.compute.kernels.standby import NO_PART, Rounds, first_turn, next_turn, record_cell

# The phases of a gradient step. The last two have work only at every `policy_delay`-th step.
_CRITIC_GRADIENT = 0
_CRITIC_STEP = 1
_ACTOR_GRADIENT = 2
_ACTOR_STEP = 3
_N_PHASES = 4

# The columns of `Job.totals`.
_CRITIC_LOSS = 0
_ACTOR_LOSS = 1


class Settings(NamedTuple):
    steps_before: int  # The gradient steps of the whole run.
    policy_delay: int
    tau: float
    noise_clip: float


class Job(NamedTuple):
    actor: Ensemble
    critics: Ensemble
    settings: np.ndarray  # A `record_cell` with the `Settings`.
    batches: Batches
    noise: np.ndarray  # (steps, batch, action size), for the target's actions, and not yet clipped
    totals: np.ndarray  # (parts, columns)
    rounds: Rounds


@kernel
def train(thread: int, n_rounds: int, job: Job) -> None:
    job = borrowed(job)
    turn = first_turn(job.rounds, thread, n_rounds)
    while turn.part != NO_PART:
        step, phase = divmod(turn.round, _N_PHASES)
        part = turn.part
        settings = job.settings[0]
        batch = batch_part(job.batches, step, part)
        steps_so_far = settings.steps_before + step + 1
        is_actors_turn = steps_so_far % settings.policy_delay == 0

        if phase == _CRITIC_GRADIENT:
            noise = job.noise[step, batch.start : batch.start + batch.size]
            job.totals[part, _CRITIC_LOSS] += _critic_gradient(job, part, batch, noise)
        elif phase == _CRITIC_STEP:
            ensembles.add_up_gradient(job.critics, part)
            ensembles.step_weights(job.critics, part, step + 1, 0.0)
            if is_actors_turn:
                ensembles.move_targets(job.critics, part, settings.tau)
        elif phase == _ACTOR_GRADIENT and is_actors_turn:
            job.totals[part, _ACTOR_LOSS] += _actor_gradient(job, part, batch)
        elif phase == _ACTOR_STEP and is_actors_turn:
            actor_step = _actor_steps_between(settings.steps_before, steps_so_far, settings.policy_delay)
            ensembles.add_up_gradient(job.actor, part)
            ensembles.step_weights(job.actor, part, actor_step, 0.0)
            ensembles.move_targets(job.actor, part, settings.tau)
        turn = next_turn(job.rounds, thread, turn)


@kernel_part
def _actor_steps_between(steps_before: int, steps_after: int, policy_delay: int) -> int:
    return steps_after // policy_delay - steps_before // policy_delay


@kernel_part
def _critic_gradient(job: Job, part: int, batch: BatchPart, noise: np.ndarray) -> float:
    noise_clip = np.float32(job.settings[0].noise_clip)
    next_actions = _actions_of(pass_of(job.actor, 0, part, TARGET), batch.next_features)
    for sample in range(batch.size):
        for i in range(next_actions.shape[1]):
            next_actions[sample, i] = _clip(next_actions[sample, i] + _clip(noise[sample, i], noise_clip), ONE)
    next_values = smallest_target_values(job.critics, part, batch.next_features, next_actions)
    return regress(job.critics, part, batch, next_values, 1.0)


@kernel_part
def _actor_gradient(job: Job, part: int, batch: BatchPart) -> float:
    """L = -mean(Q_1(s, a)), with a = tanh(u) for the actor's outputs u. So dL/du = dL/da (1 - a^2)."""
    actor = pass_of(job.actor, 0, part, WEIGHTS)
    critic = pass_of(job.critics, 0, part, WEIGHTS)
    actions = _actions_of(actor, batch.features)
    values = evaluate(critic, batch.features, actions)
    d_values = ensembles.output_grads_of(critic)
    loss = 0.0
    for sample in range(batch.size):
        loss -= values[0, sample] * batch.sample_weight
        d_values[0, sample] = -batch.sample_weight

    d_actions = ensembles.backward(critic, batch.size, False, batch.features.shape[1])
    d_outputs = ensembles.output_grads_of(actor)
    for i in range(len(d_outputs)):
        for sample in range(batch.size):
            d_outputs[i, sample] = d_actions[i, sample] * (ONE - actions[sample, i] * actions[sample, i])
    ensembles.backward(actor, batch.size, True, actor.sizes[0])
    return loss


@kernel_part
def _actions_of(actor: MlpPass, features: np.ndarray) -> np.ndarray:
    """The actions, (batch, action size), for `features`, (batch, features)."""
    ensembles.set_inputs(actor, 0, features)
    outputs = ensembles.forward(actor, len(features))
    actions = np.empty((len(features), len(outputs)), np.float32)
    for sample in range(len(features)):
        for i in range(len(outputs)):
            actions[sample, i] = math.tanh(outputs[i, sample])
    return actions


@kernel_part
def _clip(value: np.float32, limit: np.float32) -> np.float32:
    # Comparisons rather than min and max, so that NaN stays NaN.
    if value > limit:
        return limit
    if value < -limit:
        return -limit
    return value


class Td3Kernels(KernelBackend[stable_baselines3.TD3]):
    kernel = train
    n_phases = _N_PHASES

    def __init__(self, update: Update[stable_baselines3.TD3], layouts: Sequence[Layout], batch_size: int) -> None:
        super().__init__(update, layouts, batch_size)
        noise = torch.zeros(self.batches.actions.shape, dtype=torch.float32)
        self._noise_draws = noise.unbind()
        self._settings = record_cell(Settings)
        actor, critics = self.networks
        self.job = Job(
            actor=actor.ensemble,
            critics=critics.ensemble,
            settings=self._settings,
            batches=self.batches,
            noise=noise.numpy(),
            totals=self.totals,
            rounds=self.rounds,
        )

    @staticmethod
    def choose_actions(outputs: np.ndarray, n_actions: int, deterministic: bool) -> np.ndarray:
        return np.tanh(outputs)

    def prepare(self, first_step: int, n_steps: int) -> None:
        model = self.model
        # One by one, as SB3 draws them, since torch gives other numbers for a tensor of another size.
        for noise in self._noise_draws[:n_steps]:
            noise.normal_(0, model.target_policy_noise)
        actor, critics = self.networks
        critics.parameters.prepare_steps(n_steps)
        n_actor_steps = _actor_steps_between(model._n_updates, model._n_updates + n_steps, model.policy_delay)
        actor.parameters.prepare_steps(n_actor_steps)
        self._settings[0] = Settings(model._n_updates, model.policy_delay, model.tau, model.target_noise_clip)

    def means(self, totals: list[float], n_steps: int) -> dict[str, float]:
        model = self.model
        means = {"critic_loss": totals[_CRITIC_LOSS] / n_steps}
        n_actor_steps = _actor_steps_between(model._n_updates - n_steps, model._n_updates, model.policy_delay)
        if n_actor_steps:
            means["actor_loss"] = totals[_ACTOR_LOSS] / n_actor_steps
        return means
