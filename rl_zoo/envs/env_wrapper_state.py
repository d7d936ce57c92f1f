"""The state of the wrappers around a single env, such as the moments of Gymnasium's `NormalizeObservation`.

A resumed run gets all of it back, for each env. A model file carries the part that training has changed, from the
first env. Wrappers are stored under the names of their classes, and their attributes under their own.
"""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

import gymnasium as gym
from gymnasium.wrappers import common, rendering
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.envs.backends.reporting import backends_of
from rl_zoo.envs.gym_types import ResetOptions, ResetResult
from rl_zoo.snapshot import (
    OTHER_ATTRIBUTES,
    AttributeState,
    Snapshot,
    holds_a_generator,
    is_users_class,
    unsaved_attributes,
)

Layer = TypeVar("Layer")

# From the name of each wrapper to its state.
WrapperSnapshots: TypeAlias = Mapping[str, dict[str, Snapshot]]

# Gymnasium gives every wrapper these. None of them is state.
_WRAPPER_ATTRIBUTES = (
    *("env", "reset", "step"),
    *("_action_space", "_observation_space", "_metadata", "_cached_spec", "_saved_kwargs"),
)
# Gymnasium's normalisers have this switch, as a property over an attribute of the same name with an underscore.
_ADAPTS = "update_running_mean"
# The key of the attributes that a wrapper had, but that could not be saved.
_NOT_DATA = "not_data"

# A reset starts these afresh, so a replay brings them back.
_WITHOUT_MEMORY = (common.TimeLimit, common.OrderEnforcing, common.PassiveEnvChecker)
_MODULES_WITHOUT_MEMORY = ("rl_zoo.envs.", "stable_baselines3.", rendering.__name__)


def stateful_wrappers(env: gym.Env) -> list[gym.Wrapper]:
    """Return the wrappers of `env` whose state is saved, from the outside in. Those that its id adds are among them."""
    wrappers = []
    while isinstance(env, gym.Wrapper):
        has_no_memory = isinstance(env, _WITHOUT_MEMORY) or type(env).__module__.startswith(_MODULES_WITHOUT_MEMORY)
        # Told that a game goes on, a copy of SB3's `EpisodicLifeEnv` would step an env that has yet to be reset.
        counts_lives = "was_real_done" in vars(env)
        if not has_no_memory and not counts_lives:
            wrappers.append(env)
        env = env.env
    return wrappers


def by_class_name(wrappers: Iterable[Layer]) -> dict[str, Layer]:
    """Name each wrapper after its class. The second of a class is called "NormalizeObservation 2", and so on."""
    named = {}
    counts: Counter[str] = Counter()
    for wrapper in wrappers:
        name = type(wrapper).__name__
        counts[name] += 1
        named[name if counts[name] == 1 else f"{name} {counts[name]}"] = wrapper
    return named


class WrapperStateKeeper(gym.Wrapper):
    """Saves and restores the wrappers inside it. A vector env reaches its methods by `env_method`, on any backend."""

    def __init__(self, env: gym.Env, is_training: bool) -> None:
        super().__init__(env)
        self._is_training = is_training
        self._wrappers = by_class_name(stateful_wrappers(env))
        self._states = {
            name: AttributeState(wrapper, {}, _WRAPPER_ATTRIBUTES) for name, wrapper in self._wrappers.items()
        }
        # The others of Gymnasium's wrappers, and all of ours, forget everything at a reset.
        self._changes = {
            name: AttributeState(wrapper, {}, (*_WRAPPER_ATTRIBUTES, f"_{_ADAPTS}"), only_changes=True)
            for name, wrapper in self._wrappers.items()
            if is_users_class(type(wrapper)) or hasattr(wrapper, _ADAPTS)
        }
        self._has_agents_state = False
        self._state_at_each_reset: WrapperSnapshots = {}

    def reset(self, *, seed: int | None = None, options: ResetOptions | None = None) -> ResetResult:
        if self._state_at_each_reset:
            self._restore(self._changes, self._state_at_each_reset)
        return self.env.reset(seed=seed, options=options)

    # These are for resuming.

    def capture_wrappers(self) -> WrapperSnapshots:
        """Return all that the wrappers hold, where it is plain data. Arrays are not copied."""
        snapshots = {}
        for name, wrapper in self._wrappers.items():
            snapshot = self._states[name].capture(wrapper)
            saved = {*snapshot[OTHER_ATTRIBUTES], *_WRAPPER_ATTRIBUTES}
            snapshot[_NOT_DATA] = [attribute for attribute in vars(wrapper) if attribute not in saved]
            snapshots[name] = snapshot
        return snapshots

    def restore_wrappers(self, snapshots: WrapperSnapshots) -> list[str]:
        """Put back what `capture_wrappers` gave, and return the names of whatever had to be left out."""
        return self._restore(self._states, snapshots)

    def unsaved_in_wrappers(self) -> list[str]:
        """Return the attributes that may hold state but are not plain data, such as "Curiosity.network"."""
        return [
            f"{name}.{attribute}"
            for name, wrapper in self._wrappers.items()
            for attribute in unsaved_attributes(wrapper, without=_WRAPPER_ATTRIBUTES)
        ]

    def wrappers_with_memory(self) -> list[str]:
        """Return the names of the wrappers that may carry state from one episode into the next."""
        return [name for name in self._changes if vars(self._wrappers[name]).keys() - _WRAPPER_ATTRIBUTES]

    # These are for model files and evaluation.

    def has_state_for_agent(self) -> bool:
        """Return whether `capture_for_agent` could ever give anything."""
        return bool(self._changes)

    def capture_for_agent(self) -> WrapperSnapshots:
        """Return what training has changed in the wrappers. The rest follows from the settings, which play may change.

        Random generators are left out, so that the noise in play follows the seed of play.
        """
        # With several workers, ARS never steps this env. Its wrappers have seen one observation, and know nothing.
        if self.get_wrapper_attr("get_total_steps")() == 0 and not self._has_agents_state:
            return {}
        everything = self.capture_wrappers()
        snapshots = {}
        for name, state in self._changes.items():
            snapshot = state.capture(self._wrappers[name])
            changes = {key: value for key, value in snapshot[OTHER_ATTRIBUTES].items() if not holds_a_generator(value)}
            if changes:
                snapshots[name] = snapshot | {OTHER_ATTRIBUTES: changes, _NOT_DATA: everything[name][_NOT_DATA]}
        return snapshots

    def restore_from_agent(self, snapshots: WrapperSnapshots) -> list[str]:
        """Put back what `capture_for_agent` gave, and return the names of whatever had to be left out.

        Outside training, the state is frozen as far as that is safe.
        """
        left_out = self._restore(self._changes, snapshots)
        if left_out:
            # Many wrappers build their running moments at the first observation, and only then can they be restored.
            self.env.reset()
            left_out = self._restore(self._changes, snapshots)
        self._has_agents_state = bool(snapshots)
        if self._is_training:
            return left_out

        state_at_each_reset = {}
        for name in self._changes:
            wrapper = self._wrappers[name]
            if name not in snapshots:
                if isinstance(wrapper, gym.wrappers.NormalizeObservation):
                    left_out.append(name)  # Frozen, it would not normalise at all.
            elif hasattr(wrapper, _ADAPTS):
                setattr(wrapper, _ADAPTS, False)
            elif isinstance(wrapper, gym.ObservationWrapper | gym.ActionWrapper):
                # These have no switch, so each episode starts from the saved state. That is not safe for other
                # wrappers: one that counts episodes to choose the next level would play one level for ever.
                state_at_each_reset[name] = snapshots[name]
        self._state_at_each_reset = state_at_each_reset
        return left_out

    def _restore(self, states: Mapping[str, AttributeState], snapshots: WrapperSnapshots) -> list[str]:
        left_out = []
        for name, state in states.items():
            if name not in snapshots:
                continue
            wrapper = self._wrappers[name]
            snapshot = copy.deepcopy(snapshots[name])  # Several envs may be given the same arrays.
            # A wrapper that makes an object at its first step must not be told that it has made it.
            if any(vars(wrapper).get(attribute) is None for attribute in snapshot[_NOT_DATA]):
                left_out.append(name)
            else:
                left_out += [f"{name}.{attribute}" for attribute in state.restore(wrapper, snapshot)]
        return left_out


def has_state_for_agent(env: VecEnv) -> bool:
    """Return whether the single envs have wrappers whose state goes into a model file."""
    return next(_ask_keepers(env, "has_state_for_agent"), False)


def wrappers_with_memory(env: VecEnv) -> list[str]:
    """Return the names of the wrappers that may carry state from one episode into the next."""
    return next(_ask_keepers(env, "wrappers_with_memory"), [])


def capture_env_wrappers(env: VecEnv) -> list[WrapperSnapshots]:
    """Return the state of the wrappers of each single env. The list is empty if there are no such wrappers."""
    return list(_ask_keepers(env, "capture_wrappers"))


def unsaved_in_env_wrappers(env: VecEnv) -> list[str]:
    """Return the attributes that `capture_env_wrappers` has to leave out in any env."""
    return sorted({name for names in _ask_keepers(env, "unsaved_in_wrappers") for name in names})


def restore_env_wrappers(env: VecEnv, saved: Sequence[WrapperSnapshots]) -> list[str]:
    """Put back what `capture_env_wrappers` gave, and return the names of whatever had to be left out."""
    left_out = []
    for (backend, index), snapshots in zip(_envs_with_keepers(env), saved, strict=False):
        left_out += backend.env_method("restore_wrappers", snapshots, indices=index)[0]
    return left_out


def _ask_keepers(env: VecEnv, method_name: str) -> Iterator[Snapshot]:
    for backend, index in _envs_with_keepers(env):
        yield backend.env_method(method_name, indices=index)[0]


def _envs_with_keepers(env: VecEnv) -> list[tuple[VecEnv, int]]:
    backends = [backend for backend in backends_of(env) if _has_keepers(backend)]
    return [(backend, index) for backend in backends for index in range(backend.num_envs)]


def _has_keepers(backend: VecEnv) -> bool:
    return backend.has_attr("capture_wrappers")
