"""What `tune` returns. It stands alone, so that `rl_zoo.api` can name it without importing Optuna."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Study:
    """`confirmed` maps each finalist's number to its scores on fresh seeds. `entry_trial` ran the present entry.

    There is no `best_trial` while other workers are running the study's first trials.
    """

    path: Path
    best_trial: int | None
    best_values: Mapping[str, Any]
    confirmed: Mapping[int, tuple[float, ...]]
    entry_trial: int | None
