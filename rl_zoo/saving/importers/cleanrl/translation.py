"""What a CleanRL agent comes to in SB3's terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

ATARI_FRAMES = spaces.Box(0, 255, (4, 84, 84), np.uint8)


@dataclass(frozen=True)
class Translation:
    algo: str
    env_id: str
    hp: dict[str, Any]  # As in a table's entry, with `policy` and `policy_kwargs`.
    observation_space: spaces.Space
    action_space: spaces.Space
    weights: Mapping[str, Tensor]  # The whole `state_dict` of SB3's policy.
    timesteps: int = 0  # The torch scripts do not save how long they have trained.
    seed: int | None = None


def with_prefix(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for name, value in weights.items()}
