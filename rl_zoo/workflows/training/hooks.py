"""How whoever starts a run takes part in it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from rl_zoo.compute.process_group import ProcessGroup


@dataclass
class RunHooks:
    """A run is called off when `on_evaluation`, given the step and the score, says False, or at `deadline`.

    The other ranks of `team` wait until they are `briefed`.
    """

    on_evaluation: Callable[[int, float], bool] = field(default=lambda steps, score: True)
    deadline: float = math.inf
    team: ProcessGroup = field(default_factory=ProcessGroup)
    briefed: bool = False
