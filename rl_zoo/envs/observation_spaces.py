"""What follows from an observation space: whether it can be batched, what to normalise, and what to call it."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import thaw
from rl_zoo.errors import InputError

FLATTEN = "the env_wrapper gymnasium.wrappers.FlattenObservation"


def check_batchable(space: spaces.Space) -> None:
    """Refuse a space whose observations a vector env cannot stack into an array, or into one array for each part."""
    parts: list[spaces.Space] = [space]
    if isinstance(space, spaces.Dict):
        parts = list(space.values())
    elif isinstance(space, spaces.Tuple):
        parts = list(space)
    for part in parts:
        if part.shape is None:
            raise InputError(f"SB3 cannot take the {type(part).__name__} in its observations; add {wrapper_for(space)}")


def check_stackable(space: spaces.Space) -> None:
    parts = space.spaces if isinstance(space, spaces.Dict) else {"": space}
    for key, part in parts.items():
        if not isinstance(part, spaces.Box):
            what = f"its key {key}" if key else "it"
            raise InputError(
                f"frame_stack needs Box observations, but {what} is {part}; make that a Box, or add {FLATTEN}"
            )


def normalizer_arguments(spec: EnvSpec, space: spaces.Space) -> dict[str, Any]:
    """The arguments of `VecNormalize` around an env with the observations `space`."""
    arguments = thaw(spec.normalize)
    if isinstance(space, spaces.Dict) and arguments.get("norm_obs_keys") is None:
        # SB3 would refuse the other keys, which its policies encode as one-hot vectors or take as bits.
        arguments["norm_obs_keys"] = [key for key, part in space.items() if isinstance(part, spaces.Box)]
    if not spec.training:
        arguments.update(training=False, norm_reward=False)
    return arguments


def describe_space(space: spaces.Space) -> str:
    """A few words for observations of `space`, such as "a Dict of prices, stock"."""
    if isinstance(space, spaces.Dict):
        return f"a Dict of {', '.join(map(str, space))}"
    if isinstance(space, spaces.Box):
        shape = " x ".join(map(str, space.shape)) or "1"
        return f"images of {shape}" if is_image_space(space) else f"a Box of {shape}"
    return f"{type(space).__name__} observations"


def wrapper_for(space: spaces.Space) -> str:
    """Name a wrapper that can turn observations of `space` into a Box."""
    if _can_be_flattened(space):
        return FLATTEN
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return "an env_wrapper such as gymnasium.wrappers.FilterObservation, which can drop that part"
    return "an env_wrapper such as gymnasium.wrappers.TransformObservation"


def _can_be_flattened(space: spaces.Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # It holds a space of the env's own, such as MiniGrid's missions.
        return False
