"""SAC's gradient step on a CPU, with the gradients of `losses.py` derived by hand.

TQC differs only in its critics. So `take_turns` is given the two functions that concern those.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN

from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend
from rl_zoo.algorithms.off_policy.kernels.batches import Batches, BatchPart, batch_part
from rl_zoo.algorithms.off_policy.kernels.coverage import Layout
from rl_zoo.algorithms.off_policy.kernels.critics import evaluate, regress, smallest_target_values
from rl_zoo.algorithms.off_policy.update import Update
from rl_zoo.compute.kernels import ensembles
from rl_zoo.compute.kernels.borrowing import borrowed
from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.ensembles import Ensemble, MlpPass, pass_of
from rl_zoo.compute.kernels.optimizers import OptimizerConfig, optimizer_step
from rl_zoo.compute.kernels.parameters import GRADIENT, SECOND_MOMENT, WEIGHTS, aligned_zeros
from rl_zoo.compute.kernels.shared_parameters import SharedParameters
from rl_zoo.compute.kernels.standby import NO_PART, Rounds, first_turn, next_turn, record_cell
from rl_zoo.compute.optimizers import as_plain

# The phases of a gradient step.
_CRITIC_GRADIENT = 0
_CRITIC_STEP = 1
_ACTOR_GRADIENT = 2
_ACTOR_STEP = 3
_N_PHASES = 4

# The columns of `Job.totals`.
_CRITIC_LOSS = 0
_ACTOR_LOSS = 1
_ALPHA = 2
_ALPHA_LOSS = 3
_MEAN_LOG_PROB = 4  # Of the present step only.

# The two sets of noise that a step draws, in SB3's order.
_FOR_ACTIONS = 0
_FOR_NEXT_ACTIONS = 1

_SQUASH_EPSILON = 1e-6  # SB3 adds this under the logarithm, for actions at their bounds.
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Settings(NamedTuple):
    first_step: int  # How many steps of this update came before this call.
    tau: float
    target_update_interval: int
    tunes_alpha: bool
    fixed_alpha: float
    target_entropy: float
    n_dropped_quantiles: int  # TQC's.


class Job(NamedTuple):
    actor: Ensemble
    critics: Ensemble
    log_alpha: np.ndarray  # `SharedParameters.state` for this one number
    alpha_optimizer: np.ndarray  # A `record_cell` with its `OptimizerConfig`.
    settings: np.ndarray  # A `record_cell` with the `Settings`.
    batches: Batches
    noise: np.ndarray  # (steps, 2, batch, action size), standard normal
    totals: np.ndarray  # (parts, columns)
    rounds: Rounds


# (job, part, batch, next actions, alpha * their log-probabilities) -> this part's term of the critics' loss.
# It fills that part's term of their gradient.
CriticGradient = Callable[[Job, int, BatchPart, np.ndarray, np.ndarray], float]
# (critics, part, batch, actions, d_actions) -> this part's term of -mean(Q).
# It fills d_actions with that term's gradient.
ValueGradient = Callable[[Ensemble, int, BatchPart, np.ndarray, np.ndarray], float]


@kernel_part
def take_turns(
    thread: int, n_rounds: int, job: Job, critic_gradient: CriticGradient, value_gradient: ValueGradient
) -> None:
    job = borrowed(job)
    turn = first_turn(job.rounds, thread, n_rounds)
    while turn.part != NO_PART:
        step, phase = divmod(turn.round, _N_PHASES)
        part = turn.part
        settings = job.settings[0]
        batch = batch_part(job.batches, step, part)
        actor = pass_of(job.actor, 0, part, WEIGHTS)
        totals = job.totals[part]

        if phase == _CRITIC_GRADIENT:
            noise = job.noise[step, _FOR_NEXT_ACTIONS, batch.start : batch.start + batch.size]
            next_actions, entropy_costs = _sample_actions(actor, batch.next_features, noise)
            alpha = _alpha(job)
            for sample in range(batch.size):
                entropy_costs[sample] *= alpha
            totals[_CRITIC_LOSS] += critic_gradient(job, part, batch, next_actions, entropy_costs)
        elif phase == _CRITIC_STEP:
            ensembles.add_up_gradient(job.critics, part)
            ensembles.step_weights(job.critics, part, step + 1, 0.0)
            if (settings.first_step + step) % settings.target_update_interval == 0:
                ensembles.move_targets(job.critics, part, settings.tau)
        elif phase == _ACTOR_GRADIENT:
            # L = mean(alpha log p(a | s) - Q(s, a)), where a is sampled from the actor.
            noise = job.noise[step, _FOR_ACTIONS, batch.start : batch.start + batch.size]
            actions, log_probs = _sample_actions(actor, batch.features, noise)
            d_actions = np.empty(actions.shape, np.float32)
            value_term = value_gradient(job.critics, part, batch, actions, d_actions)
            alpha = _alpha(job)
            _backward_through_sampling(actor, actions, noise, d_actions, alpha * batch.sample_weight)
            totals[_MEAN_LOG_PROB] = 0
            for sample in range(batch.size):
                totals[_MEAN_LOG_PROB] += log_probs[sample] * batch.sample_weight
            totals[_ACTOR_LOSS] += alpha * totals[_MEAN_LOG_PROB] + value_term
        else:
            ensembles.add_up_gradient(job.actor, part)
            ensembles.step_weights(job.actor, part, step + 1, 0.0)
            if part == 0:
                _step_alpha(job, step)
        turn = next_turn(job.rounds, thread, turn)


@kernel_part
def _alpha(job: Job) -> float:
    settings = job.settings[0]
    return math.exp(job.log_alpha[WEIGHTS, 0]) if settings.tunes_alpha else settings.fixed_alpha


@kernel_part
def _step_alpha(job: Job, step: int) -> None:
    """L = -log(alpha) (mean(log p) + target_entropy)"""
    settings = job.settings[0]
    job.totals[0, _ALPHA] += _alpha(job)
    if not settings.tunes_alpha:
        return
    d_log_alpha = -settings.target_entropy
    for part in range(len(job.totals)):
        d_log_alpha -= job.totals[part, _MEAN_LOG_PROB]
    job.totals[0, _ALPHA_LOSS] += job.log_alpha[WEIGHTS, 0] * d_log_alpha
    job.log_alpha[GRADIENT, 0] = d_log_alpha
    start, stop = ensembles.columns_of_part(job.log_alpha, 0, 1)
    optimizer_step(job.log_alpha, start, stop, job.alpha_optimizer[0], step + 1, 0.0)


@kernel_part
def _sample_actions(actor: MlpPass, features: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the actions, (batch, action size), and their log-probabilities, (batch,). By appendix C of the paper:

    a = tanh(mean + std noise)
    log p = sum(-noise^2 / 2 - log(std) - log(2 pi) / 2 - log(1 - a^2))
    """
    batch_size, action_size = noise.shape
    ensembles.set_inputs(actor, 0, features)
    outputs = ensembles.forward(actor, batch_size)
    actions = np.empty((batch_size, action_size), np.float32)
    log_probs = np.empty(batch_size, np.float32)
    for sample in range(batch_size):
        log_prob = 0.0
        for i in range(action_size):
            log_std = _clip_log_std(outputs[action_size + i, sample])
            action = math.tanh(outputs[i, sample] + math.exp(log_std) * noise[sample, i])
            actions[sample, i] = action
            log_prob -= 0.5 * noise[sample, i] * noise[sample, i] + log_std + _HALF_LOG_TWO_PI
            log_prob -= math.log(1.0 - np.float64(action) * action + _SQUASH_EPSILON)
        log_probs[sample] = log_prob
    return actions, log_probs


@kernel_part
def _backward_through_sampling(
    actor: MlpPass, actions: np.ndarray, noise: np.ndarray, d_actions: np.ndarray, d_log_prob: float
) -> None:
    """Fill the actor's gradient, given dL/da, and dL/dlog p, which is the same for all samples.

    With u = mean + std noise, a = tanh(u) and da/du = 1 - a^2:

        dL/du = dL/da (1 - a^2) + dL/dlog p  2 a (1 - a^2) / (1 - a^2 + epsilon)
        dL/dmean = dL/du
        dL/dlog(std) = dL/du std noise - dL/dlog p,  or 0 where log(std) was clipped
    """
    batch_size, action_size = actions.shape
    outputs = ensembles.outputs_of(actor)
    d_outputs = ensembles.output_grads_of(actor)
    for i in range(action_size):
        for sample in range(batch_size):
            action = np.float64(actions[sample, i])
            slope = 1.0 - action * action
            d_u = slope * (d_actions[sample, i] + d_log_prob * 2 * action / (slope + _SQUASH_EPSILON))
            d_outputs[i, sample] = d_u
            log_std = outputs[action_size + i, sample]
            if log_std < LOG_STD_MIN or log_std > LOG_STD_MAX:
                d_outputs[action_size + i, sample] = 0
            else:
                d_outputs[action_size + i, sample] = d_u * math.exp(log_std) * noise[sample, i] - d_log_prob
    ensembles.backward(actor, batch_size, True, actor.sizes[0])


@kernel_part
def _clip_log_std(log_std: np.float32) -> np.float32:
    # Comparisons rather than min and max, so that NaN stays NaN.
    if log_std < LOG_STD_MIN:
        return np.float32(LOG_STD_MIN)
    if log_std > LOG_STD_MAX:
        return np.float32(LOG_STD_MAX)
    return log_std


@kernel_part
def _critic_gradient(
    job: Job, part: int, batch: BatchPart, next_actions: np.ndarray, entropy_costs: np.ndarray
) -> float:
    next_values = smallest_target_values(job.critics, part, batch.next_features, next_actions)
    for sample in range(batch.size):
        next_values[sample] -= entropy_costs[sample]
    return regress(job.critics, part, batch, next_values, 0.5)


@kernel_part
def _value_gradient(
    critics: Ensemble, part: int, batch: BatchPart, actions: np.ndarray, d_actions: np.ndarray
) -> float:
    """Q is the smallest of the critics' values, so each sample's gradient passes through one critic only."""
    smallest = np.empty(batch.size, np.float32)
    member_of_smallest = np.empty(batch.size, np.int64)
    for member in range(ensembles.n_members(critics)):
        values = evaluate(pass_of(critics, member, part, WEIGHTS), batch.features, actions)
        for sample in range(batch.size):
            if member == 0 or values[0, sample] < smallest[sample]:
                smallest[sample] = values[0, sample]
                member_of_smallest[sample] = member

    loss = 0.0
    samples = np.empty(batch.size, np.int64)
    for member in range(ensembles.n_members(critics)):
        critic = pass_of(critics, member, part, WEIGHTS)
        d_values = ensembles.output_grads_of(critic)
        count = 0
        for sample in range(batch.size):
            if member_of_smallest[sample] == member:
                loss -= smallest[sample] * batch.sample_weight
                d_values[0, count] = -batch.sample_weight
                samples[count] = sample
                count += 1
        ensembles.keep_samples(critic, samples[:count])
        d_inputs = ensembles.backward(critic, count, False, batch.features.shape[1])
        for column in range(count):
            for i in range(len(d_inputs)):
                d_actions[samples[column], i] = d_inputs[i, column]
    return loss


@kernel
def train(thread: int, n_rounds: int, job: Job) -> None:
    take_turns(thread, n_rounds, job, _critic_gradient, _value_gradient)


@kernel
def _squashed_actions(outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """a = tanh(mean + std noise), for the actor's `outputs`, (envs, 2 * action size)."""
    n_envs, action_size = noise.shape
    actions = np.empty((n_envs, action_size), np.float32)
    for env in range(n_envs):
        for i in range(action_size):
            std = math.exp(_clip_log_std(outputs[env, action_size + i]))
            actions[env, i] = math.tanh(outputs[env, i] + std * noise[env, i])
    return actions


class SacKernels(KernelBackend[stable_baselines3.SAC]):
    kernel = train
    n_phases = _N_PHASES

    def __init__(self, update: Update[stable_baselines3.SAC], layouts: Sequence[Layout], batch_size: int) -> None:
        super().__init__(update, layouts, batch_size)
        model = self.model
        self._log_alpha = None
        if model.ent_coef_optimizer is not None and model.log_ent_coef is not None:
            optimizer = as_plain(model.ent_coef_optimizer)
            assert optimizer is not None
            self._log_alpha = SharedParameters([model.log_ent_coef], [], optimizer)

        n_steps, _, action_size = self.batches.actions.shape
        noise = torch.zeros(n_steps, 2, batch_size, action_size, dtype=torch.float32)
        self._noise_draws = noise.flatten(0, 1).unbind()
        self._settings = record_cell(Settings)
        actor, critics = self.networks
        self.job = Job(
            actor=actor.ensemble,
            critics=critics.ensemble,
            log_alpha=self._log_alpha.state if self._log_alpha else aligned_zeros(SECOND_MOMENT + 1, 1),
            alpha_optimizer=self._log_alpha.optimizer_cell if self._log_alpha else record_cell(OptimizerConfig),
            settings=self._settings,
            batches=self.batches,
            noise=noise.numpy(),
            totals=self.totals,
            rounds=self.rounds,
        )

    @staticmethod
    def choose_actions(outputs: np.ndarray, n_actions: int, deterministic: bool) -> np.ndarray:
        if deterministic:
            return np.tanh(outputs[:, :n_actions])
        return _squashed_actions(outputs, torch.randn(len(outputs), n_actions, dtype=torch.float32).numpy())

    def can_learn(self, batch_size: int) -> bool:
        return super().can_learn(batch_size) and (self._log_alpha is None or self._log_alpha.can_be_stepped())

    def prepare(self, first_step: int, n_steps: int) -> None:
        model = self.model
        # One by one, as SB3 draws them, since torch gives other numbers for a tensor of another size.
        for noise in self._noise_draws[: 2 * n_steps]:
            noise.normal_()
        for network in self.networks:
            network.parameters.prepare_steps(n_steps)
        if self._log_alpha:
            self._log_alpha.prepare_steps(n_steps)
        self._settings[0] = Settings(
            first_step=first_step,
            tau=model.tau,
            target_update_interval=model.target_update_interval,
            tunes_alpha=self._log_alpha is not None,
            fixed_alpha=0.0 if self._log_alpha else float(model.ent_coef_tensor),
            target_entropy=float(model.target_entropy),
            n_dropped_quantiles=self.n_dropped_quantiles(),
        )

    def n_dropped_quantiles(self) -> int:
        return 0

    def means(self, totals: list[float], n_steps: int) -> dict[str, float]:
        means = {
            "ent_coef": totals[_ALPHA] / n_steps,
            "critic_loss": totals[_CRITIC_LOSS] / n_steps,
            "actor_loss": totals[_ACTOR_LOSS] / n_steps,
        }
        if self._log_alpha:
            means["ent_coef_loss"] = totals[_ALPHA_LOSS] / n_steps
        return means
