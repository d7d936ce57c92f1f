"""Plays an agent, and notes at each step what its graph would be given and what it should return."""

import copy
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rl_zoo.envs.action_masks import mask_reader
from rl_zoo.workflows.exporting import naming
from rl_zoo.workflows.exporting.preprocessing import Preprocessing
from rl_zoo.workflows.playing.acting import Actor
from rl_zoo.workflows.playing.loading import Agent

Arrays: TypeAlias = dict[str, np.ndarray]
"""Values for one step, with no batch axis, under the names of a graph's inputs or outputs."""


class Example(NamedTuple):
    inputs: Arrays
    outputs: Arrays
    newest_frame_is_zero: bool


class _Tap(VecEnvWrapper):
    """Notes what passes the place at which the graph meets its caller."""

    observations: Any
    actions: np.ndarray

    def reset(self) -> VecEnvObs:
        return self._note(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = copy.deepcopy(actions)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        return self._note(observations), rewards, dones, infos

    def _note(self, observations: VecEnvObs) -> VecEnvObs:
        self.observations = copy.deepcopy(observations)
        return observations


def play_examples(agent: Agent, backend: VecEnv, preprocessing: Preprocessing) -> Iterator[Example]:
    """Play `backend`, which has one env, without end. `preprocessing` is that of the agent's fed env."""
    tap = _Tap(preprocessing.source)
    fed_env: VecEnv = tap
    if preprocessing.layers:
        preprocessing.layers[0].venv = tap
        fed_env = preprocessing.layers[-1]
    uses_masks = agent._env_spec.uses_masks
    actor = Actor(agent.model, fed_env, uses_masks)
    frames: deque[Arrays] = deque(maxlen=preprocessing.n_stack)

    observations = backend.reset()
    while True:
        mask = mask_reader(backend)()[0] if uses_masks else None
        state = actor.recurrent_state
        actor.act(_first_of(observations), mask, deterministic=True)
        frames.append(naming.by_name(naming.OBSERVATION, _first_of(tap.observations)))

        inputs = _stack(frames, preprocessing) | {naming.N_FRAMES: np.array(len(frames), np.int64)}
        outputs = naming.by_name(naming.ACTION, tap.actions[0])
        if mask is not None:
            inputs[naming.ACTION_MASK] = mask
        if actor.recurrent_state is not None:
            outputs[naming.NEXT_STATE] = _as_graph_state(actor.recurrent_state)
            inputs[naming.STATE] = _as_graph_state(state) if state else np.zeros_like(outputs[naming.NEXT_STATE])
        yield Example(inputs, outputs, not any(part.any() for part in frames[-1].values()))

        observations, _, dones, _ = backend.step(actor.backend.actions)
        if dones[0]:
            actor.reset()
            frames.clear()


def _first_of(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: part[0] for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(part[0] for part in batch)
    return batch[0]


def _stack(frames: deque[Arrays], preprocessing: Preprocessing) -> Arrays:
    """Join the frames as the metadata tells a caller to."""
    stacks = dict(frames[-1])
    for name, axis in preprocessing.stack_axes.items():
        blanks = [np.zeros_like(stacks[name])] * (preprocessing.n_stack - len(frames))
        stacks[name] = np.concatenate([*blanks, *(frame[name] for frame in frames)], axis)
    return stacks


def _as_graph_state(state: tuple[np.ndarray, ...]) -> np.ndarray:
    """From sb3-contrib's pair of (layers, 1, size) to (2, layers, size)."""
    return np.stack(state)[:, :, 0]
