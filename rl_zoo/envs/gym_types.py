"""These aliases name what Gymnasium's `reset` and `step` take and return, for wrappers that fit any space."""

from typing import Any, SupportsFloat, TypeAlias

Info: TypeAlias = dict[str, Any]
ResetOptions: TypeAlias = dict[str, Any]

# observation, info
ResetResult: TypeAlias = tuple[object, Info]
# observation, reward, terminated, truncated, info
StepResult: TypeAlias = tuple[object, SupportsFloat, bool, bool, Info]
