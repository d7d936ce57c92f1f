"""Refuses observations that are not arrays of numbers, and names the wrapper that makes them so."""

from gymnasium import spaces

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
