"""DQN's gradient step on a CPU, with the gradient of `losses.py` derived by hand.

QR-DQN differs only in its loss. So `take_turns` is given that as a function.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import stable_baselines3
from gymnasium import spaces

from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend
from rl_zoo.algorithms.off_policy.kernels.batches import Batches, BatchPart, batch_part
from rl_zoo.algorithms.off_policy.kernels.coverage import Layout
from rl_zoo.algorithms.off_policy.update import Update
from rl_zoo.compute.kernels import ensembles
from rl_zoo.compute.kernels.borrowing import borrowed
from rl_zoo.compute.kernels.compiling import kernel, kernel_part
from rl_zoo.compute.kernels.ensembles import Ensemble, pass_of
from rl_zoo.compute.kernels.optimizers import squared_norm
from rl_zoo.compute.kernels.parameters import TARGET, WEIGHTS
from rl_zoo.compute.kernels.scalars import ONE
from rl_zoo.compute.kernels.standby import NO_PART, Rounds, first_turn, next_turn

# The phases of a gradient step. Clipping needs the norm of the whole gradient, which is why that has one of its own.
_GRADIENT = 0
_NORM = 1
_STEP = 2
_N_PHASES = 3

# The columns of `Job.totals`.
_LOSS = 0
_SQUARED_NORM = 1  # Of the present step only.


class Job(NamedTuple):
    q_network: Ensemble
    n_actions: int
    batches: Batches
    totals: np.ndarray  # (parts, columns)
    rounds: Rounds


# (batch, the number of actions, outputs, the target's outputs for s', d_outputs) -> this part's term of the loss.
# The three arrays are (outputs, width). `d_outputs` comes as zeros, and gets the loss's gradient.
Loss = Callable[[BatchPart, int, np.ndarray, np.ndarray, np.ndarray], float]


@kernel_part
def take_turns(thread: int, n_rounds: int, job: Job, loss: Loss) -> None:
    job = borrowed(job)
    turn = first_turn(job.rounds, thread, n_rounds)
    while turn.part != NO_PART:
        step, phase = divmod(turn.round, _N_PHASES)
        part = turn.part
        if phase == _GRADIENT:
            job.totals[part, _LOSS] += gradient(job, step, part, loss, job.q_network.sizes[0])
        elif phase == _NORM:
            job.totals[part, _SQUARED_NORM] = squared_norm(ensembles.add_up_gradient(job.q_network, part))
        else:
            squared_grad_norm = 0.0
            for other_part in range(len(job.totals)):
                squared_grad_norm += job.totals[other_part, _SQUARED_NORM]
            ensembles.step_weights(job.q_network, part, step + 1, squared_grad_norm)
        turn = next_turn(job.rounds, thread, turn)


@kernel_part
def gradient(job: Job, step: int, part: int, loss: Loss, first_input: int) -> float:
    """Fill this part's term of the gradient, and the grads of the inputs from `first_input` on. Returns its loss."""
    batch = batch_part(job.batches, step, part)
    target = pass_of(job.q_network, 0, part, TARGET)
    ensembles.set_inputs(target, 0, batch.next_features)
    next_outputs = ensembles.forward(target, batch.size).copy()  # The next pass uses the same memory.

    q_network = pass_of(job.q_network, 0, part, WEIGHTS)
    ensembles.set_inputs(q_network, 0, batch.features)
    outputs = ensembles.forward(q_network, batch.size)
    d_outputs = ensembles.output_grads_of(q_network)
    d_outputs.fill(0)
    total = loss(batch, job.n_actions, outputs, next_outputs, d_outputs)
    ensembles.backward(q_network, batch.size, True, first_input)
    return total


@kernel_part
def _huber_loss(
    batch: BatchPart, n_actions: int, values: np.ndarray, next_values: np.ndarray, d_values: np.ndarray
) -> float:
    """L = mean(huber(Q(s, a) - y)), and d huber(e) / de = clip(e, -1, 1). The other actions' values get no gradient."""
    loss = 0.0
    for sample in range(batch.size):
        best_next_value = next_values[0, sample]
        for next_action in range(1, n_actions):
            best_next_value = max(best_next_value, next_values[next_action, sample])
        action = int(batch.actions[sample, 0])
        error = values[action, sample] - (batch.rewards[sample] + batch.discounts[sample] * best_next_value)
        clipped = ONE if error > ONE else error
        clipped = -ONE if clipped < -ONE else clipped
        loss += clipped * (error - 0.5 * clipped) * batch.sample_weight
        d_values[action, sample] = clipped * batch.sample_weight
    return loss


@kernel
def train(thread: int, n_rounds: int, job: Job) -> None:
    take_turns(thread, n_rounds, job, _huber_loss)


@kernel
def head_gradient(job: Job) -> float:
    """For a network that follows a CNN, which needs the grads of all its inputs. The batch is a single part."""
    return gradient(job, 0, 0, _huber_loss, 0)


class DqnKernels(KernelBackend[stable_baselines3.DQN]):
    kernel = train
    n_phases = _N_PHASES

    def __init__(self, update: Update[stable_baselines3.DQN], layouts: Sequence[Layout], batch_size: int) -> None:
        super().__init__(update, layouts, batch_size)
        assert isinstance(self.model.action_space, spaces.Discrete)
        self._n_actions = int(self.model.action_space.n)
        self.job = Job(self.networks[0].ensemble, self._n_actions, self.batches, self.totals, self.rounds)

    @staticmethod
    def choose_actions(outputs: np.ndarray, n_actions: int, deterministic: bool) -> np.ndarray:
        return outputs.argmax(axis=1)

    def prepare(self, first_step: int, n_steps: int) -> None:
        actions = self.batches.actions[:n_steps]
        if actions.min() < 0 or actions.max() >= self._n_actions:  # Kernels check no bounds.
            raise IndexError(f"the replay buffer holds an action outside 0 to {self._n_actions - 1}")
        max_grad_norm = self.model.max_grad_norm
        self.networks[0].parameters.prepare_steps(n_steps, math.inf if max_grad_norm is None else max_grad_norm)

    def means(self, totals: list[float], n_steps: int) -> dict[str, float]:
        return {"loss": totals[_LOSS] / n_steps}
