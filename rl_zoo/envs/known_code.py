"""Tells the envs whose code we know from those that run a user's code.

A user's env may hold a port, a licence, a GPU or a global variable, so it is made only as often as was asked for, and
only in the process that was asked for. The envs and wrappers that we know keep all of their state to themselves.
"""

from collections.abc import Iterator

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.spec import EnvSpec
from rl_zoo.config.values import Live, walk
from rl_zoo.envs.catalog import find_env

_KNOWN_PACKAGES = ("gymnasium", "ale_py", "minigrid", "stable_baselines3", "sb3_contrib", "rl_zoo")

# The code of these is known, but each instance opens a window, writes files or claims a GPU's memory.
_WITH_EFFECTS_OUTSIDE = {
    "HumanRendering",
    "RecordVideo",
    "VecVideoRecorder",
    "Monitor",
    "VecMonitor",
    "AddRenderObservation",
    "phys2d",  # Gymnasium's envs in JAX are in this package and the next.
    "tabular",
}


def is_known_code(spec: EnvSpec) -> bool:
    """Whether nobody could notice further instances of the env, in this process or in others.

    That holds if the env, its wrappers and every class or function among their arguments come from packages that we
    know, and none of them renders or writes files.
    """
    gym_spec = find_env(spec.id, spec.packages)
    if spec.kwargs.get("render_mode") or gym_spec.kwargs.get("render_mode") or "filename" in spec.monitor_kwargs:
        return False
    return all(_is_known_name(name) for name in _names_of_code(spec))


def has_known_entry_point(env_id: str) -> bool:
    """Whether the env's class comes from a package that we know."""
    gym_spec = find_env(env_id)
    entry_point = gym_spec.entry_point or gym_spec.vector_entry_point
    name = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return name.replace(":", ".").partition(".")[0] in _KNOWN_PACKAGES


def _names_of_code(spec: EnvSpec) -> Iterator[str]:
    """Yield the dotted name of each class or function that the env is built from. One that has none yields ""."""
    gym_spec = find_env(spec.id, spec.packages)
    if isinstance(gym_spec.entry_point, str):
        yield gym_spec.entry_point
    else:
        yield str(ImportPath.of(gym_spec.entry_point) or "")

    registered_arguments = [gym_spec.kwargs]
    for wrapper in gym_spec.additional_wrappers:
        yield wrapper.entry_point
        registered_arguments.append(wrapper.kwargs or {})
    for value in walk(tuple(registered_arguments)):
        if callable(value):
            yield str(ImportPath.of(value) or "")

    for value in walk((spec.kwargs, spec.wrappers, spec.vec_wrappers)):
        if isinstance(value, ImportPath):
            yield value.name
        elif isinstance(value, Live):
            yield ""


def _is_known_name(name: str) -> bool:
    words = name.replace(":", ".").split(".")
    return words[0] in _KNOWN_PACKAGES and _WITH_EFFECTS_OUTSIDE.isdisjoint(words)
