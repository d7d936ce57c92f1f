"""What a batched env has to offer, and the errors that say what one lacks."""

from collections.abc import Mapping
from typing import Any, TypeGuard

from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from rl_zoo.compute.arrays import Array, Batch
from rl_zoo.errors import InputError

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def is_vector_env(env: object) -> TypeGuard[VectorEnv]:
    """Whether `env` has the interface of Gymnasium's `VectorEnv`. Some simulators have it without the base class."""
    return isinstance(env, VectorEnv) or (hasattr(type(env), "step") and "single_action_space" in dir(env))


def name_of(env: VectorEnv) -> str:
    """The env's id, or else the name of its class."""
    return getattr(getattr(env, "spec", None), "id", None) or type(getattr(env, "unwrapped", env)).__name__


def autoreset_mode_of(env: VectorEnv) -> AutoresetMode:
    """How the env resets. A wrong guess would join episodes or drop steps in silence, so there is none."""
    # The attribute comes first, since vector envs of one class of single env share their `metadata`.
    mode = getattr(getattr(env, "unwrapped", env), "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise InputError(
            f'{name_of(env)} does not say when it resets; set its metadata["autoreset_mode"] to '
            "NEXT_STEP, SAME_STEP or DISABLED of gymnasium.vector.AutoresetMode"
        ) from None


def check_spaces(env: VectorEnv) -> None:
    """Refuse spaces whose batches are not an array, or for observations a dict of arrays."""
    if not isinstance(env.single_action_space, _ARRAY_SPACES):
        raise InputError(
            f"a batched env has to take its actions as one array, but {name_of(env)} has {env.single_action_space}; "
            "wrap it in gymnasium.wrappers.vector.TransformAction"
        )
    space = env.single_observation_space
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    if not all(isinstance(part, _ARRAY_SPACES) for part in parts):
        raise InputError(
            f"a batched env has to give an array or a dict of arrays, but {name_of(env)} has {space}; "
            "wrap it in gymnasium.wrappers.vector.FlattenObservation"
        )


def check_reset(env: VectorEnv, seed: int) -> tuple[Batch, Mapping[str, Any]]:
    """Reset the env, and return its observations and its info if they are as they should be."""
    observations, info = _unpack(env, "reset", env.reset(seed=seed), ("observations", "info"))
    _check_observations(env, "reset", observations)
    _check_info(env, "reset", info)
    return observations, info


def check_step(env: VectorEnv, actions: Array) -> None:
    """Take one step, and refuse results that have no row for each env."""
    names = ("observations", "rewards", "terminated", "truncated", "info")
    observations, *columns, info = _unpack(env, "step", env.step(actions), names)
    _check_observations(env, "step", observations)
    for name, column in zip(names[1:], columns, strict=False):
        _check_shape(env, "step", name, column, (env.num_envs,))
    _check_info(env, "step", info)


def _check_info(env: VectorEnv, method: str, info: object) -> None:
    if not isinstance(info, Mapping):
        raise InputError(f"{name_of(env)}: {method} returned a {type(info).__name__} as info, but a dict is expected")


def _unpack(env: VectorEnv, method: str, result: Any, names: tuple[str, ...]) -> tuple[Any, ...]:
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise InputError(f"{name_of(env)}: {method} has to return ({', '.join(names)})")
    return tuple(result)


def _check_observations(env: VectorEnv, method: str, observations: Batch) -> None:
    space = env.single_observation_space
    if not isinstance(space, spaces.Dict):
        _check_shape(env, method, "observations", observations, (env.num_envs, *(space.shape or ())))
        return
    for key, part in space.items():
        given = observations.get(key) if isinstance(observations, dict) else None
        _check_shape(env, method, f"observations[{key!r}]", given, (env.num_envs, *(part.shape or ())))


def _check_shape(env: VectorEnv, method: str, name: str, value: object, expected: tuple[int, ...]) -> None:
    shape = getattr(value, "shape", None)
    if shape is None or tuple(shape) != expected:
        given = f"a {type(value).__name__}" if shape is None else f"the shape {tuple(shape)}"
        raise InputError(f"{name_of(env)}: {method} gave {name} as {given}, but an array of {expected} is expected")
