"""Finds an env by id, importing what registers it, and says what is wrong with an id that fails."""

import functools
import importlib.util
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec
from gymnasium.envs.registration import WrapperSpec, load_env_creator

from rl_zoo.config.arguments import Parameter, Signature
from rl_zoo.config.resolve import AtariForm, EnvInfo
from rl_zoo.errors import InputError, blame, nearest

VELOCITY_INDICES = {
    "CartPole-v1": [1, 3],
    "MountainCar-v0": [1],
    "MountainCarContinuous-v0": [1],
    "Pendulum-v1": [2],
    "LunarLander-v3": [2, 3, 5],
    "LunarLanderContinuous-v3": [2, 3, 5],
}

# Env package -> the ids it is known for. An id that matches none is looked for in all that are installed.
ENV_PACKAGES = {
    "minigrid": r"MiniGrid-|BabyAI-",
    "highway_env": r"(highway|merge|roundabout|parking|intersection|racetrack)-",
    "panda_gym": r"Panda[A-Z]",
    "gymnasium_robotics": r"Fetch[A-Z]|Hand(Reach|Manipulate)|(Point|Ant)Maze|Adroit|FrankaKitchen",
    "pybullet_envs_gymnasium": r"\w+Bullet\w*Env-",
}
_ATARI_ENTRY_POINT = "ale_py.env:AtariEnv"
_MAKE_PARAMETERS = {"max_episode_steps": Parameter(int | None), "disable_env_checker": Parameter(bool | None)}


def find_env(env_id: str, packages: Sequence[str] = ()) -> GymSpec:
    module, _, name = env_id.rpartition(":")
    _register_ours()
    for package in filter(None, [*packages, module]):
        import_package(package)
    if name not in gym.registry:
        _import_providers(name)
    if name not in gym.registry:
        raise InputError(f"unknown env {name}{_advice(name)}")
    return gym.registry[name]


def describe_env(env_id: str, packages: Sequence[str] = ()) -> EnvInfo:
    spec = find_env(env_id, packages)
    if is_retired(spec):
        raise InputError(f"{spec.id} is no longer part of Gymnasium; use {_newest_version(spec.name)}")
    signature = Signature.of(_creator(spec))
    return EnvInfo(replace(signature, parameters={**signature.parameters, **_MAKE_PARAMETERS}), atari_form(spec))


def render_modes(env_id: str, packages: Sequence[str] = ()) -> Sequence[str]:
    """An env made by a function declares nothing beforehand, and is taken to give frames if it can be asked to."""
    creator = _creator(find_env(env_id, packages))
    if hasattr(creator, "metadata"):
        return creator.metadata.get("render_modes", ())
    signature = Signature.of(creator)
    return ["rgb_array"] if signature.takes_any_name or "render_mode" in signature.parameters else []


def atari_form(spec: GymSpec) -> AtariForm | None:
    if spec.entry_point != _ATARI_ENTRY_POINT:
        return None
    if spec.version == 5:
        return "gymnasium" if spec.namespace else "envpool"
    return "noframeskip" if spec.id.endswith("NoFrameskip-v4") else "legacy"


def plays_stochastically(spec: GymSpec) -> bool:
    """Where a greedy policy tends to get stuck in a loop."""
    return atari_form(spec) is not None or "minigrid" in str(spec.entry_point)


@functools.cache
def _register_ours() -> None:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    for spec in list(gym.registry.values()):
        if spec.namespace == "ALE":
            _add(replace(spec, id=f"{spec.name}-v5", kwargs={**spec.kwargs, "repeat_action_probability": 0.0}))
    mask = WrapperSpec("MaskVelocityWrapper", "rl_zoo.wrappers:MaskVelocityWrapper", {})
    for env_id in VELOCITY_INDICES:
        _add(replace(gym.registry[env_id], id=env_id.replace("-v", "NoVel-v"), additional_wrappers=(mask,)))


def _creator(spec: GymSpec) -> Any:
    with blame(spec.id):
        return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def _add(spec: GymSpec) -> None:
    gym.registry.setdefault(spec.id, spec)


def import_package(package: str) -> None:
    with blame(f"cannot import {package}"):
        importlib.import_module(package)


def _import_providers(name: str) -> None:
    for package, pattern in ENV_PACKAGES.items():
        if re.match(pattern, name):
            import_package(package)
            return
    for package in ENV_PACKAGES:
        if name not in gym.registry and importlib.util.find_spec(package):
            import_package(package)


def is_retired(spec: GymSpec) -> bool:
    """Gymnasium keeps MuJoCo's v2 and v3 ids, bound to a function that only raises."""
    return getattr(spec.entry_point, "__module__", "") == "gymnasium.envs"


def _newest_version(name: str) -> str | None:
    versions = [spec for spec in gym.registry.values() if spec.name == name and not spec.namespace]
    return max(versions, key=lambda spec: spec.version or 0).id if versions else None


def _advice(name: str) -> str:
    match = (
        nearest(name, gym.registry, cutoff=1)
        or nearest(name.removeprefix("ALE/"), gym.registry, cutoff=1)
        or _newest_version(re.sub(r"-v\d+$", "", name))
        or nearest(name, gym.registry, cutoff=0.75)
    )
    return f"; did you mean {match}?" if match else "; name the module that registers it with --gym-packages"
