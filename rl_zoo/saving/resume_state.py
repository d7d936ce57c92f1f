"""All that decides how a run trains on from a boundary between two updates.

Each part names its own keys: the core in `algorithms/sb3_core.py`, the vector wrappers in `envs/wrapper_state.py`, and
the generators in `compute/randomness.py`. This module puts the parts together. All keys are a stored format.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, cast

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.core import Core, CoreState
from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.compute.randomness import GeneratorStates, get_generator_states, set_generator_states
from rl_zoo.envs.episode_recorder import episode_recordings, replay_episodes
from rl_zoo.envs.normalization import read_statistics, write_statistics
from rl_zoo.envs.wrapper_state import WrapperStates
from rl_zoo.runs.state_file import SavedState
from rl_zoo.saving.resume_state_v1 import upgrade_from_format_1
from rl_zoo.snapshot import AttributeState, Snapshot, capture, capture_attributes, restore, restore_attributes

# What has been recorded for the logs, but not yet written to them.
_LOGGER_KEYS = {"values": "name_to_value", "counts": "name_to_count", "excluded": "name_to_excluded"}
_LOGGER_SETTINGS = ("dir", "level", "output_formats")


class RankState(TypedDict):
    """What one process has to itself."""

    core: dict[str, Snapshot]
    wrappers: dict[str, Snapshot]
    episodes: Snapshot  # For each env, how to replay the episode under way.
    generators: dict[str, Snapshot]
    callbacks: list[dict[str, Snapshot]]  # The user's, in the order of the run's settings.
    logger: dict[str, Snapshot]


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
        self._callbacks = callbacks
        self._ranks = ranks
        self._wrappers = WrapperStates(env)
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
            episodes=capture(episode_recordings(self._env)),
            generators={name: capture(state) for name, state in get_generator_states(model).items()},
            callbacks=[capture_attributes(callback) for callback in self._callbacks],
            logger=self._logger_state.capture(model.logger),
        )
        return TrainingSnapshot(shared=core_state.shared, ranks=self._ranks.all_gather(of_this_rank))

    def restore(self, saved: SavedState, fresh_seed: int) -> str | None:
        """Put all but the generators back, as training starts.

        If this rank's episodes cannot be replayed, fresh ones start from `fresh_seed`, and the reason is returned.
        """
        data: Mapping[str, Any] = saved.data
        if saved.format == 1:
            data = upgrade_from_format_1(data, self._wrappers.names)
        of_this_rank: RankState = data["ranks"][self._ranks.rank]

        self._core.load_state_dict(CoreState(data["shared"], of_this_rank["core"]))
        replay_arrays = self._core.replay_arrays()
        if replay_arrays:  # Only rank 0 can read the file, and a run with a replay buffer has no other.
            saved.read_bulk(replay_arrays)
        for callback, attributes in zip(self._callbacks, of_this_rank["callbacks"], strict=False):
            restore_attributes(callback, attributes)
        self._logger_state.restore(self._core.model.logger, of_this_rank["logger"])
        self._generators_to_restore = of_this_rank["generators"]

        obstacle = replay_episodes(self._env, restore(of_this_rank["episodes"]))
        self._wrappers.restore(of_this_rank["wrappers"])
        if obstacle:
            self._start_fresh_episodes(fresh_seed)
        return obstacle

    def finish_restoring(self) -> None:
        """Put the generators back, at the first boundary. Until then, setting up draws from them too."""
        if self._generators_to_restore is not None:
            states = {name: restore(snapshot) for name, snapshot in self._generators_to_restore.items()}
            set_generator_states(self._core.model, cast(GeneratorStates, states))
            self._generators_to_restore = None

    def _start_fresh_episodes(self, seed: int) -> None:
        statistics = read_statistics(self._env)
        self._env.seed(seed)
        observations = self._env.reset()
        write_statistics(self._env, statistics)  # The reset has added its observations to them.
        self._core.start_fresh_episodes(observations)
