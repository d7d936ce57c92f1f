"""An agent carries the state of its single envs' wrappers, and of the user's own vector wrappers.

That state is packed into named arrays, so that it goes wherever the agent's statistics go.
"""

import copy
import json
from collections.abc import Mapping
from typing import Any, TypedDict, cast

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

from rl_zoo.console import warn
from rl_zoo.envs.backends.reporting import ReportingBackend, backends_of
from rl_zoo.envs.env_wrapper_state import WrapperSnapshots, by_class_name, has_state_for_agent
from rl_zoo.envs.vector_wrapper_state import VEC_ENV_ATTRIBUTES
from rl_zoo.errors import TrainingError
from rl_zoo.snapshot import (
    OTHER_ATTRIBUTES,
    AttributeState,
    Snapshot,
    array_shapes,
    capture_attributes,
    holds_a_generator,
    is_users_class,
    unsaved_attributes,
)

# Model files store these keys. The first array is the text of JSON, in which {"$array": KEY} stands for another.
_JSON_KEY = "wrappers.json"
_ARRAY_TAG = "$array"


class _SavedState(TypedDict):
    """This is a stored format."""

    env_wrappers: WrapperSnapshots
    vector_wrappers: WrapperSnapshots
    n_envs: int
    unsaved: list[str]  # The attributes that are not plain data, as "Class.attribute".


class CarriedState:
    """Reads and writes the carried state of `env`, which lies around `backend`. Make it before the env is used."""

    def __init__(self, env: VecEnv, backend: ReportingBackend) -> None:
        self._backend = backend
        self._has_env_wrappers = has_state_for_agent(backend)
        self._vector_wrappers = by_class_name(_users_vector_wrappers(env))
        self._changes = {
            name: AttributeState(wrapper, {}, VEC_ENV_ATTRIBUTES, only_changes=True)
            for name, wrapper in self._vector_wrappers.items()
        }
        self._env_wrappers: WrapperSnapshots = {}  # As they were last read.
        self._unsaved_in_env_wrappers: list[str] = []
        self._has_warned = False

    def read(self) -> _SavedState:
        if self._has_env_wrappers:
            self._read_first_env()
        vector_wrappers = {}
        unsaved = list(self._unsaved_in_env_wrappers)
        for name, wrapper in self._vector_wrappers.items():
            snapshot = self._changes[name].capture(wrapper)
            changes = {key: value for key, value in snapshot[OTHER_ATTRIBUTES].items() if not holds_a_generator(value)}
            if changes:
                vector_wrappers[name] = snapshot | {OTHER_ATTRIBUTES: changes}
            unsaved += [f"{name}.{attribute}" for attribute in unsaved_attributes(wrapper, VEC_ENV_ATTRIBUTES)]
        return _SavedState(
            env_wrappers=self._env_wrappers,
            vector_wrappers=vector_wrappers,
            n_envs=self._backend.num_envs,
            unsaved=unsaved,
        )

    def write(self, saved: _SavedState) -> None:
        left_out = list(saved["unsaved"])
        if self._has_env_wrappers:
            left_out += self._backend.env_method("restore_from_agent", saved["env_wrappers"])[0]
        for name, wrapper in self._vector_wrappers.items():
            if name in saved["vector_wrappers"]:
                snapshot = _without_rows_of_envs(saved["vector_wrappers"][name], saved["n_envs"], wrapper)
                left_out += [f"{name}.{attribute}" for attribute in self._changes[name].restore(wrapper, snapshot)]
        if left_out and not self._has_warned:
            self._has_warned = True  # An evaluation env is written to many times.
            _warn_of_missing(left_out)

    def _read_first_env(self) -> None:
        try:
            self._env_wrappers = copy.deepcopy(self._backend.env_method("capture_for_agent", indices=0)[0])
            self._unsaved_in_env_wrappers = self._backend.env_method("unsaved_in_wrappers", indices=0)[0]
        except TrainingError as error:  # A worker has died, and the weights still have to be saved.
            warn(f"the model is saved with an earlier state of its env's wrappers, if any, since {error}")


def read_carried_state(env: VecEnv) -> dict[str, np.ndarray]:
    """Return a copy of the state that a training env's wrappers have built up, which is empty if there is none."""
    saved = backends_of(env)[0].carried_state.read()
    if not (saved["env_wrappers"] or saved["vector_wrappers"] or saved["unsaved"]):
        return {}
    arrays: dict[str, np.ndarray] = {}

    def move_out(array: np.ndarray) -> dict[str, str]:
        key = f"wrappers.{len(arrays)}"
        arrays[key] = array.copy()
        return {_ARRAY_TAG: key}

    text = json.dumps(saved, default=move_out)
    return arrays | {_JSON_KEY: np.frombuffer(text.encode(), np.uint8)}


def write_carried_state(env: VecEnv, statistics: Mapping[str, np.ndarray]) -> None:
    """Give the env's wrappers what `read_carried_state` put among `statistics`, and warn of any that is missing."""
    saved = _unpack(statistics)
    for backend in backends_of(env):
        backend.carried_state.write(saved)


def write_single_envs_state(env: gym.Env, statistics: Mapping[str, np.ndarray]) -> None:
    """Do as `write_carried_state`, for one env outside any vector env."""
    saved = _unpack(statistics)
    left_out = list(saved["unsaved"])
    if env.has_wrapper_attr("restore_from_agent"):
        left_out += env.get_wrapper_attr("restore_from_agent")(saved["env_wrappers"])
    if left_out:
        _warn_of_missing(left_out)


def holds_carried_state(statistics: Mapping[str, np.ndarray]) -> bool:
    """Return whether `read_carried_state` has added anything to `statistics`."""
    return _JSON_KEY in statistics


def _unpack(statistics: Mapping[str, np.ndarray]) -> _SavedState:
    def fetch_array(item: dict[str, Any]) -> object:
        return statistics[item[_ARRAY_TAG]].copy() if _ARRAY_TAG in item else item

    if not holds_carried_state(statistics):
        return _SavedState(env_wrappers={}, vector_wrappers={}, n_envs=0, unsaved=[])
    return cast(_SavedState, json.loads(statistics[_JSON_KEY].tobytes(), object_hook=fetch_array))


def _warn_of_missing(attributes: list[str]) -> None:
    warn(f"the agent comes without the state of {', '.join(attributes)}, and may not see what it saw in training")


def _users_vector_wrappers(env: VecEnv) -> list[VecEnvWrapper]:
    wrappers = []
    while isinstance(env, VecEnvWrapper):
        if is_users_class(type(env)) and not isinstance(env, VecNormalize | VecFrameStack):
            wrappers.append(env)
        env = env.venv
    return wrappers


def _without_rows_of_envs(snapshot: dict[str, Snapshot], n_envs: int, wrapper: VecEnvWrapper) -> dict[str, Snapshot]:
    """Drop the attributes that had an entry for each of `n_envs` envs, and so do not fit `wrapper`."""

    def shapes(value: Snapshot) -> list[tuple[int, ...]]:
        return [(len(value),)] if isinstance(value, list) else array_shapes(value)

    present = capture_attributes(wrapper, VEC_ENV_ATTRIBUTES)
    fitting = {}
    for name, value in snapshot[OTHER_ATTRIBUTES].items():
        may_be_per_env = any(shape[:1] == (n_envs,) for shape in shapes(value))
        if not may_be_per_env or shapes(value) == shapes(present.get(name)):
            fitting[name] = value
    return snapshot | {OTHER_ATTRIBUTES: fitting}
