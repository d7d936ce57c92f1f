"""What `tune` returns. It has a module to itself, so that `rl_zoo.api` can name it without importing Optuna."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Study:
    """What a study has found so far.

    - `path`: its folder, which holds `best.yml` and `trials.csv`.
    - `best_trial`: the winner's number. It is None while other workers are still running the first trials.
    - `best_values`: the winner's value for each key that was searched.
    - `confirmed`: for each finalist's number, its scores on fresh seeds.
    - `entry_trial`: the number of the trial that ran the env's present entry, if that is complete.
    """

    path: Path
    best_trial: int | None
    best_values: Mapping[str, Any]
    confirmed: Mapping[int, tuple[float, ...]]
    entry_trial: int | None
