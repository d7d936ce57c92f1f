"""How whoever starts a run, such as a study or torchrun, takes part in it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rl_zoo.compute.process_group import SINGLE_PROCESS, ProcessGroup
from rl_zoo.runs.scores import Scores


def _ignore(folder: Path) -> None:
    pass


def _always_go_on(timesteps: int, scores: Scores) -> bool:
    return True


@dataclass
class RunHooks:
    # Hears the step and the scores of each evaluation. If it returns False, the run is called off.
    on_evaluation: Callable[[int, Scores], bool] = _always_go_on
    # As `time.time()` counts. At this moment the run is called off.
    deadline: float = math.inf
    # Hears of the run's folder, once that has its record.
    on_start: Callable[[Path], None] = _ignore
    ranks: ProcessGroup = SINGLE_PROCESS
    # The run sets this once it has told the other ranks what to train. Until then, they wait.
    has_briefed_ranks: bool = False
