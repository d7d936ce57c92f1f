"""All that decides how a run trains on from a boundary between two updates.

Each part names its own keys: the core in `algorithms/base_core.py`, the vector wrappers in
`envs/vector_wrapper_state.py`, the wrappers of single envs in `envs/env_wrapper_state.py`, and the generators in
`compute/randomness.py`. This module puts the parts together. All keys are a stored format.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, cast

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.core import Core, CoreState
from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.compute.randomness import GeneratorStates, get_generator_states, set_generator_states
from rl_zoo.envs.env_wrapper_state import (
    WrapperSnapshots,
    capture_env_wrappers,
    restore_env_wrappers,
    unsaved_in_env_wrappers,
    wrappers_with_memory,
)
from rl_zoo.envs.episode_recorder import episode_recordings, replay_episodes
from rl_zoo.envs.normalization import read_normalizer, write_normalizer
from rl_zoo.envs.vector_wrapper_state import VectorWrapperStates
from rl_zoo.runs.state_file import SavedState
from rl_zoo.saving.old_resume_state import upgrade_from_format_1, upgrade_from_format_2
from rl_zoo.snapshot import AttributeState, Snapshot, capture, restore, unsaved_attributes

# What has been recorded for the logs, but not yet written to them.
_LOGGER_KEYS = {"values": "name_to_value", "counts": "name_to_count", "excluded": "name_to_excluded"}
_LOGGER_SETTINGS = ("dir", "level", "output_formats")


class RankState(TypedDict):
    """What one process has to itself."""

    core: dict[str, Snapshot]
    wrappers: dict[str, Snapshot]
    env_wrappers: list[WrapperSnapshots] | None  # For each env. None comes of a format that did not save them.
    episodes: Snapshot  # For each env, how to replay the episode under way.
    generators: dict[str, Snapshot]
    callbacks: list[dict[str, Snapshot]]  # The user's, in the order of the run's settings.
    logger: dict[str, Snapshot]
    unsaved: list[str]  # The attributes of wrappers and callbacks that are not plain data, as "Class.attribute".


class TrainingSnapshot(TypedDict):
    shared: dict[str, Snapshot]
    ranks: list[RankState]


class TrainingState:
    """Saves and restores a run's model, envs, callbacks and generators. Make it before training starts.

    Every rank has to call each method at the same boundary.
    """

    def __init__(self, core: Core, env: VecEnv, callbacks: Sequence[BaseCallback], ranks: ProcessGroup) -> None:
        self._core = core
        self._env = env
        self._callbacks = [(callback, AttributeState(callback, {})) for callback in callbacks]
        self._ranks = ranks
        self._wrappers = VectorWrapperStates(env)
        self._logger_state = AttributeState(core.model.logger, _LOGGER_KEYS, ignored=_LOGGER_SETTINGS)
        self._generators_to_restore: Mapping[str, Snapshot] | None = None
        # Each is a clause that names a piece of state that could not be put back.
        self.unrestored: list[str] = []

    def capture(self) -> TrainingSnapshot:
        """The state of all ranks, without the transitions of a replay buffer."""
        model = self._core.model
        core_state = self._core.state_dict()
        of_this_rank = RankState(
            core=core_state.local,
            wrappers=self._wrappers.capture(),
            env_wrappers=capture_env_wrappers(self._env),
            episodes=capture(episode_recordings(self._env)),
            generators={name: capture(state) for name, state in get_generator_states(model).items()},
            callbacks=[state.capture(callback) for callback, state in self._callbacks],
            logger=self._logger_state.capture(model.logger),
            unsaved=self._unsaved(),
        )
        return TrainingSnapshot(shared=core_state.shared, ranks=self._ranks.all_gather(of_this_rank))

    def start_restoring(self, saved: SavedState) -> None:
        """Put back what callbacks look at as training starts, such as the step count. `restore` has to follow."""
        shared, of_this_rank = self._read(saved)
        # A copy, since restored arrays are those of the state itself, and a callback may write into them.
        self._restore_objects(shared, copy.deepcopy(of_this_rank))

    def restore(self, saved: SavedState, fresh_seed: int) -> str | None:
        """Put all but the generators back. This undoes whatever callbacks have set as training started.

        If this rank's episodes cannot be replayed, fresh ones start from `fresh_seed`, and the reason is returned.
        """
        shared, of_this_rank = self._read(saved)
        left_out = [*of_this_rank["unsaved"], *self._restore_objects(shared, of_this_rank)]
        replay_arrays = self._core.replay_arrays()
        if replay_arrays:  # Only rank 0 can read the file, and a run with a replay buffer has no other.
            saved.read_bulk(replay_arrays)
        self._generators_to_restore = of_this_rank["generators"]

        replay = replay_episodes(self._env, restore(of_this_rank["episodes"]))
        if of_this_rank["env_wrappers"] is None:
            for name in wrappers_with_memory(self._env):
                self.unrestored.append(f"the state of {name} was not saved by the release that stopped the run")
        else:
            # Even a good replay misses what a callback has set in the middle of the episode.
            left_out += restore_env_wrappers(self._env, of_this_rank["env_wrappers"])
        self.unrestored += [f"{name} could not be restored" for name in dict.fromkeys(left_out)]
        if replay.gave_other_rewards:
            self.unrestored.append("the env's wrappers gave other rewards when its episode was replayed")
        if replay.obstacle:
            self._start_fresh_episodes(fresh_seed)
        return replay.obstacle

    def finish_restoring(self) -> None:
        """Put the generators back, at the first boundary. Until then, setting up draws from them too."""
        if self._generators_to_restore is not None:
            states = {name: restore(snapshot) for name, snapshot in self._generators_to_restore.items()}
            set_generator_states(self._core.model, cast(GeneratorStates, states))
            self._generators_to_restore = None

    def _unsaved(self) -> list[str]:
        names = [*unsaved_in_env_wrappers(self._env), *self._wrappers.unsaved()]
        for callback, _ in self._callbacks:
            names += [f"{type(callback).__name__}.{attribute}" for attribute in unsaved_attributes(callback)]
        return names

    def _read(self, saved: SavedState) -> tuple[dict[str, Snapshot], RankState]:
        """The state that all ranks share and that of this rank, in today's format."""
        data: Mapping[str, Any] = saved.data
        if saved.format == 1:
            data = upgrade_from_format_1(data, self._wrappers.names)
        if saved.format <= 2:
            data = upgrade_from_format_2(data)
        return data["shared"], data["ranks"][self._ranks.rank]

    def _restore_objects(self, shared: dict[str, Snapshot], of_this_rank: RankState) -> list[str]:
        """Restore the model, the logger, the vector wrappers and the callbacks. Return what had to be left out."""
        self._core.load_state_dict(CoreState(shared, of_this_rank["core"]))
        self._logger_state.restore(self._core.model.logger, of_this_rank["logger"])
        left_out = self._wrappers.restore(of_this_rank["wrappers"])
        for (callback, state), snapshot in zip(self._callbacks, of_this_rank["callbacks"], strict=False):
            left_out += [f"{type(callback).__name__}.{attribute}" for attribute in state.restore(callback, snapshot)]
        return left_out

    def _start_fresh_episodes(self, seed: int) -> None:
        statistics = read_normalizer(self._env)
        self._env.seed(seed)
        observations = self._env.reset()
        write_normalizer(self._env, statistics)  # The reset has added its observations to them.
        self._core.start_fresh_episodes(observations)
