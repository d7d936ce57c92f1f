"""The catalog finds an env by its id, importing whatever registers it, and says what is wrong with an id that fails."""

import functools
import importlib.util
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec
from gymnasium.envs.registration import WrapperSpec, load_env_creator

from rl_zoo.config.arguments import Parameter, Signature
from rl_zoo.config.env_ids import is_file, is_given
from rl_zoo.config.resolve import AtariForm, EnvInfo
from rl_zoo.envs.creators import register_from_module
from rl_zoo.envs.user_modules import import_package
from rl_zoo.errors import InputError, blame, nearest

# Where the velocities are in an observation. Each of these envs gets a variant, such as CartPoleNoVel-v1, without them.
VELOCITY_INDICES = {
    "CartPole-v1": [1, 3],
    "MountainCar-v0": [1],
    "MountainCarContinuous-v0": [1],
    "Pendulum-v1": [2],
    "LunarLander-v3": [2, 3, 5],
    "LunarLanderContinuous-v3": [2, 3, 5],
}

# The packages that need no --gym-packages, each with a pattern for the ids that it is known to register.
ENV_PACKAGES = {
    "minigrid": r"MiniGrid-|BabyAI-",
    "highway_env": r"(highway|merge|roundabout|parking|intersection|racetrack)-",
    "panda_gym": r"Panda[A-Z]",
    "gymnasium_robotics": r"Fetch[A-Z]|Hand(Reach|Manipulate)|(Point|Ant)Maze|Adroit|FrankaKitchen",
    "pybullet_envs_gymnasium": r"\w+Bullet\w*Env-",
}

_ATARI_ENTRY_POINT = "ale_py.env:AtariEnv"
# `gym.make` takes these itself, so they are valid `env_kwargs` for every env.
_GYM_MAKE_PARAMETERS = {"max_episode_steps": Parameter(int | None), "disable_env_checker": Parameter(bool | None)}


def find_env(env_id: str, packages: Sequence[str] = ()) -> GymSpec:
    """Look up an id, which may have the form `module:Name-v0` or `module:Class`, after importing `packages`."""
    _register_built_in_ids()
    try:
        for package in packages_to_import(env_id, packages):
            import_package(package)
        return _look_up(env_id)
    except InputError as error:
        lost_files = [package for package in packages if is_file(package) and not Path(package).is_file()]
        if not lost_files:
            raise
        name = env_id.rpartition(":")[2]
        raise InputError(f"{lost_files[0]} is gone; say where the env is now, with --env FILE.py:{name}") from error


def _look_up(env_id: str) -> GymSpec:
    module, _, name = env_id.rpartition(":")
    if name not in gym.registry and module and name.isidentifier():
        return register_from_module(module, name)
    if name not in gym.registry:
        _import_likely_packages(name)
    if name not in gym.registry:
        raise InputError(f"unknown env {name}; {_advice_for_unknown_id(name)}")
    return gym.registry[name]


def packages_to_import(env_id: str, packages: Sequence[str]) -> list[str]:
    """List the modules that `find_env` is told to import: `packages`, and the module of an id `module:Name-v0`."""
    module = env_id.rpartition(":")[0]
    return [package for package in (*packages, module) if package]


def describe_env(env_id: str, packages: Sequence[str] = ()) -> EnvInfo:
    """Return what the checking of settings needs to know of an env, without making it."""
    spec = find_env(env_id, packages)
    if is_retired(spec):
        raise InputError(f"{spec.id} is no longer part of Gymnasium; use {_newest_version(spec.name)}")
    signature = Signature.of(env_creator(spec))
    parameters = {**signature.parameters, **_GYM_MAKE_PARAMETERS}
    return EnvInfo(replace(signature, parameters=parameters), atari_form(spec))


def render_modes(env_id: str, packages: Sequence[str] = ()) -> Sequence[str]:
    """List the render modes of an env, without making it."""
    creator = env_creator(find_env(env_id, packages))
    if hasattr(creator, "metadata"):
        return creator.metadata.get("render_modes", ())
    # A function declares no modes. If it can be asked for one, assume that it gives frames.
    signature = Signature.of(creator)
    if signature.takes_any_name or "render_mode" in signature.parameters:
        return ["rgb_array"]
    return []


def atari_form(spec: GymSpec) -> AtariForm | None:
    """Tell which family of Atari ids an env belongs to, or None if it is no Atari game."""
    if spec.entry_point != _ATARI_ENTRY_POINT:
        return None
    if spec.version == 5 and spec.namespace:
        return "gymnasium"  # ALE/Pong-v5
    if spec.version == 5:
        return "envpool"  # Pong-v5
    if spec.id.endswith("NoFrameskip-v4"):
        return "noframeskip"
    return "legacy"  # Pong-v4, PongNoFrameskip-v0 and the like


def plays_stochastically(spec: GymSpec) -> bool:
    """Whether actions are sampled by default in play. In Atari and MiniGrid, a greedy policy gets stuck in loops."""
    return atari_form(spec) is not None or "minigrid" in str(spec.entry_point)


def is_retired(spec: GymSpec) -> bool:
    """Whether the id is one of MuJoCo's v2 and v3, which Gymnasium keeps bound to a function that only raises."""
    return getattr(spec.entry_point, "__module__", "") == "gymnasium.envs"


@functools.cache
def _register_built_in_ids() -> None:
    """Register, once, the ids that rl_zoo adds to Gymnasium's. An id that a user has registered is left alone."""
    _register_envpool_ids()
    _register_no_velocity_ids()


def _register_envpool_ids() -> None:
    """Register Pong-v5 and the like. As in EnvPool, they are ALE/Pong-v5 without sticky actions."""
    import ale_py  # This registers ALE's ids.

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale_specs = [spec for spec in gym.registry.values() if spec.namespace == "ALE"]
    for spec in ale_specs:
        env_id = f"{spec.name}-v5"
        kwargs = {**spec.kwargs, "repeat_action_probability": 0.0}
        gym.registry.setdefault(env_id, replace(spec, id=env_id, kwargs=kwargs))


def _register_no_velocity_ids() -> None:
    """Register RL Zoo's CartPoleNoVel-v1 and the like, which need a policy with memory."""
    mask = WrapperSpec("MaskVelocityWrapper", "rl_zoo.wrappers:MaskVelocityWrapper", {})
    for base_id in VELOCITY_INDICES:
        env_id = base_id.replace("-v", "NoVel-v")
        gym.registry.setdefault(env_id, replace(gym.registry[base_id], id=env_id, additional_wrappers=(mask,)))


def env_creator(spec: GymSpec) -> Callable[..., object]:
    """Return the class or function that makes the env."""
    entry_point = spec.entry_point or spec.vector_entry_point
    assert entry_point is not None  # Gymnasium registers no id without either.
    if isinstance(entry_point, str):
        with blame(spec.id):
            return load_env_creator(entry_point)
    return entry_point


def _import_likely_packages(name: str) -> None:
    """Import the package that is known for ids like `name`, or else the installed ones until one registers it."""
    for package, pattern in ENV_PACKAGES.items():
        if re.match(pattern, name):
            import_package(package)
            return
    for package in ENV_PACKAGES:
        if name not in gym.registry and importlib.util.find_spec(package):
            import_package(package)


def _newest_version(name: str) -> str | None:
    """Return the id of the newest version of an env, such as Hopper-v5 for Hopper."""
    versions = [spec for spec in gym.registry.values() if spec.name == name and not spec.namespace]
    if not versions:
        return None
    return max(versions, key=lambda spec: spec.version or 0).id


def _advice_for_unknown_id(name: str) -> str:
    """Guess what the user meant, trying the smallest mistakes first."""
    if is_given(name):
        return "it was given to rl_zoo.api as an object. Give it again, or name its class with --env FILE.py:Class"
    match = (
        nearest(name, gym.registry, cutoff=1)  # Only the case is wrong.
        or nearest(name.removeprefix("ALE/"), gym.registry, cutoff=1)
        or _newest_version(re.sub(r"-v\d+$", "", name))
        or nearest(name, gym.registry, cutoff=0.75)
    )
    if match:
        return f"did you mean {match}?"
    return "name the module that registers it with --gym-packages, or its class with --env FILE.py:Class"
