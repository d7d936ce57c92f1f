"""Names the graph's inputs and outputs. A part of a Dict or a Tuple is `NAME.KEY` or `NAME.INDEX`."""

from typing import Any

from gymnasium import spaces

OBSERVATION = "obs"
ACTION = "action"
ACTION_MASK = "action_mask"
N_FRAMES = "n_frames"
STATE = "state"
NEXT_STATE = "next_state"


def by_name(name: str, value: Any) -> dict[str, Any]:
    """Return the leaves of a space, or of a value from one, under their names. They keep their order."""
    if isinstance(value, dict | spaces.Dict):
        parts = list(value.items())
    elif isinstance(value, tuple | spaces.Tuple):
        parts = list(enumerate(value))
    else:
        return {name: value}
    leaves: dict[str, Any] = {}
    for key, part in parts:
        leaves |= by_name(f"{name}.{key}", part)
    return leaves
