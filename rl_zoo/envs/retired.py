"""Today's counterparts of the env ids that agents were once trained on.

Agents that went on from those name `NoContactForces` by this module's path, so it must stay importable.
"""

import re
from collections.abc import Sequence
from contextlib import suppress

import gymnasium as gym
import numpy as np

from rl_zoo.envs.catalog import find_env, is_retired
from rl_zoo.errors import InputError
from rl_zoo.runs.folder import folder_name

_CONTACT_FORCES = 84


def successor(env_id: str, packages: Sequence[str]) -> str:
    """`env_id` itself if it still exists, or if nothing takes its place. It may be spelt as a folder's name."""
    with suppress(InputError):
        return re.sub(r"-v\d+$", "-v4", env_id) if is_retired(find_env(env_id, packages)) else env_id
    if spelt := [name for name in gym.registry if folder_name(name) == env_id]:
        return spelt[0]
    if match := re.fullmatch(r"(.+)-v(\d+)", env_id):
        later = [
            spec for spec in gym.registry.values() if spec.name == match[1] and (spec.version or 0) > int(match[2])
        ]
        return min(later, key=lambda spec: spec.version or 0).id if later else env_id
    return env_id


def stand_in_wrappers(old_id: str) -> list[dict[str, dict[str, bool]]]:
    """What makes the successor's observations those of the old env."""
    match = re.fullmatch(r"(Ant|Humanoid|HumanoidStandup)-v[23]", old_id)
    return [{f"{__name__}.NoContactForces": {"append": match[1] == "Ant"}}] if match else []


class NoContactForces(gym.ObservationWrapper):
    """With mujoco-py 2, the contact forces that ended an observation were always 0. Ant-v4 leaves them out."""

    def __init__(self, env: gym.Env, append: bool) -> None:
        super().__init__(env)
        assert env.observation_space.shape is not None
        self._kept = env.observation_space.shape[0] - (0 if append else _CONTACT_FORCES)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (self._kept + _CONTACT_FORCES,), np.float64)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.pad(observation[: self._kept], (0, _CONTACT_FORCES))
