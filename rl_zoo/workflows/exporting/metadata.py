"""What an exported file says of itself: whose it is, its spaces, and what is left to its caller."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import RescaleAction
from stable_baselines3.common.vec_env import VecEnvWrapper

from rl_zoo.config.values import Component, thaw
from rl_zoo.envs.atari_protocol import atari_protocol
from rl_zoo.envs.batched.building import sb3_wrappers_of
from rl_zoo.envs.carried_state import holds_carried_state
from rl_zoo.envs.factory import make_single_env
from rl_zoo.workflows.exporting import naming
from rl_zoo.workflows.exporting.graph import action_space_of
from rl_zoo.workflows.exporting.preprocessing import Preprocessing
from rl_zoo.workflows.playing.loading import Agent

FORMAT_VERSION = 1


def metadata_of(agent: Agent, preprocessing: Preprocessing, duties: Sequence[str]) -> dict[str, str]:
    """Return the file's metadata. ONNX has only text for values, so numbers, lists and mappings are JSON."""
    action_spaces = naming.by_name(naming.ACTION, action_space_of(agent.model.policy))
    return {
        "format_version": json.dumps(FORMAT_VERSION),
        "algo": agent.algo,
        "env": agent.env_id,
        "timesteps": json.dumps(agent.timesteps),
        "observation_space": _spaces_as_json(preprocessing.input_spaces),
        "action_space": _spaces_as_json(action_spaces),
        "frame_stack": json.dumps({"n": preprocessing.n_stack, "axes": preprocessing.stack_axes}),
        "caller_must": json.dumps(list(duties)),
    }


def callers_duties(agent: Agent, preprocessing: Preprocessing, input_names: Sequence[str]) -> list[str]:
    """Say, in the order in which it is to be done, all that the graph does not do itself."""
    duties = _wrapper_duties(agent, preprocessing)
    if preprocessing.n_stack > 1:
        axes = {"first" if axis == 0 else "last" for axis in preprocessing.stack_axes.values()}
        where = f"their {axes.pop()} axis" if len(axes) == 1 else "the axes in the metadata's frame_stack"
        duties.append(
            f"join the last {preprocessing.n_stack} observations along {where}, oldest first, "
            "with zeros for those before the episode"
        )
    if naming.N_FRAMES in input_names:
        duties.append(f"give {naming.N_FRAMES}: how many of those observations are from the episode")
    if naming.ACTION_MASK in input_names:
        duties.append(f"give {naming.ACTION_MASK}: true for what is allowed, and for at least one value of each choice")
    if naming.STATE in input_names:
        duties.append(f"give {naming.STATE}: zeros when an episode starts, and then the last {naming.NEXT_STATE}")
    return duties


def _wrapper_duties(agent: Agent, preprocessing: Preprocessing) -> list[str]:
    spec = agent._env_spec
    duties = []
    protocol = atari_protocol(spec)
    if protocol:
        duties.append(f"preprocess the game as SB3's AtariWrapper does, with this protocol: {protocol}")
    duties += [f"wrap the env in {_with_arguments(wrapper)}" for wrapper in spec.wrappers]
    if any(wrapper.target.load() is RescaleAction for wrapper in spec.wrappers):
        with closing(make_single_env(spec)) as single_env:
            bounds = _describe(single_env.unwrapped.action_space)
        duties.append(
            "in place of RescaleAction, map each action linearly from the bounds in action_space to the env's own, "
            f"{bounds.get('low')} to {bounds.get('high')}"
        )
    inside_backend = [wrapper for wrapper in spec.vec_wrappers if wrapper not in sb3_wrappers_of(spec)]
    duties += [f"wrap the vector env in {_with_arguments(wrapper)}" for wrapper in inside_backend]

    outside_backend: list[str] = []
    env = preprocessing.source
    while isinstance(env, VecEnvWrapper):
        outside_backend.insert(0, f"wrap the vector env in {type(env).__module__}.{type(env).__qualname__}")
        env = env.venv
    duties += outside_backend
    if duties and holds_carried_state(agent._saved.statistics):
        duties.append("give those wrappers the state that they built up in training, which this file does not hold")
    return duties


def _with_arguments(wrapper: Component) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in thaw(wrapper.kwargs).items())
    return f"{wrapper.target}({arguments})" if arguments else str(wrapper.target)


def _spaces_as_json(spaces_by_name: Mapping[str, spaces.Space]) -> str:
    return json.dumps({name: _describe(space) for name, space in spaces_by_name.items()})


def _describe(space: spaces.Space) -> dict[str, Any]:
    description: dict[str, Any] = {"type": type(space).__name__, "shape": space.shape, "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        description |= {"low": _bound(space.low), "high": _bound(space.high)}
    elif isinstance(space, spaces.Discrete):
        description |= {"n": int(space.n), "start": int(space.start)}
    elif isinstance(space, spaces.MultiDiscrete):
        description |= {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
    return description


def _bound(values: np.ndarray) -> object:
    """One number if all are the same, as in an image. JSON has no infinity, so that is null."""
    if np.all(values == values.flat[0]):
        values = np.array(values.flat[0])
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()
