"""These functions find today's counterparts of the env ids that RL Zoo's agents were once trained on."""

import re
from collections.abc import Sequence

import gymnasium as gym

from rl_zoo.envs.catalog import find_env, is_retired
from rl_zoo.envs.retired import NoContactForces
from rl_zoo.errors import InputError
from rl_zoo.runs.folder import folder_name


def successor(old_id: str, packages: Sequence[str]) -> str:
    """Return the id that takes the place of `old_id`, which is `old_id` itself if it still works or has no successor.

    `old_id` may come from a folder's name, where ALE/Pong-v5 is spelt ALE-Pong-v5.
    """
    try:
        spec = find_env(old_id, packages)
    except InputError:
        return _id_with_folder_name(old_id) or _next_version(old_id) or old_id
    if is_retired(spec):  # MuJoCo's v4 is the closest to its v2 and v3.
        return re.sub(r"-v\d+$", "-v4", old_id)
    return old_id


def stand_in_wrappers(old_id: str) -> list[dict[str, dict[str, object]]]:
    """Return the `env_wrapper` entries that make the successor's observations those of the old env."""
    match = re.fullmatch(r"(Ant|Humanoid|HumanoidStandup)-v[23]", old_id)
    if match is None:
        return []
    wrapper_name = f"{NoContactForces.__module__}.{NoContactForces.__name__}"
    return [{wrapper_name: {"append": match[1] == "Ant"}}]


def _id_with_folder_name(name: str) -> str | None:
    for env_id in gym.registry:
        if folder_name(env_id) == name:
            return env_id
    return None


def _next_version(old_id: str) -> str | None:
    """Return the oldest registered version that is newer than `old_id`, such as LunarLander-v3 for LunarLander-v2."""
    match = re.fullmatch(r"(?P<name>.+)-v(?P<version>\d+)", old_id)
    if match is None:
        return None
    versions = [spec for spec in gym.registry.values() if spec.name == match["name"]]
    newer_versions = [spec for spec in versions if (spec.version or 0) > int(match["version"])]
    if not newer_versions:
        return None
    return min(newer_versions, key=lambda spec: spec.version or 0).id
