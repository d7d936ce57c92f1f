"""The adapter that answers the Core protocol for stock SB3, sb3-contrib and users' own SB3-style classes."""

import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer

from rl_zoo.algorithms.core import CoreName, CoreOptions, CoreState, Predictor
from rl_zoo.algorithms.replay_frames import share_frames, shares_frames
from rl_zoo.compute.frame_stream import FrameStream
from rl_zoo.compute.process_group import SINGLE_PROCESS, ProcessGroup
from rl_zoo.compute.shared_frames import SharedFrames
from rl_zoo.envs.action_masks import MaskReader
from rl_zoo.runs.state_file import Bulk
from rl_zoo.snapshot import AttributeState, capture, restore

# The key in resume state, and SB3's attribute. Each model has only some of these.
_MODEL_KEYS = {
    "timesteps": "num_timesteps",
    "episodes": "_episode_num",
    "updates": "_n_updates",
    "progress_remaining": "_current_progress_remaining",
    "last_observations": "_last_obs",
    "last_original_observations": "_last_original_obs",
    "last_episode_starts": "_last_episode_starts",
    "recent_episodes": "ep_info_buffer",
    "recent_successes": "ep_success_buffer",
    "action_noise": "action_noise",
    "log_ent_coef": "log_ent_coef",  # SAC and its variants
    "exploration_rate": "exploration_rate",  # DQN and QR-DQN
    "env_calls": "_n_calls",  # DQN and QR-DQN, which time their target updates by it
    "lstm_states": "_last_lstm_states",  # Recurrent PPO
    "flat_weights": "weights",  # ARS
    "normalizer_count": "old_count",  # ARS
}
# These describe the process rather than the run.
_OF_THIS_PROCESS = ("start_time", "_total_timesteps", "_num_timesteps_at_start", "_custom_logger", "verbose")
# These are other names for tensors of the policy, which are saved with it.
_ALIASES = ("batch_norm_stats", "batch_norm_stats_target")

_BUFFER_KEYS = {
    "position": "pos",
    "is_full": "full",
    "episode_start_positions": "_current_ep_start",  # HER
    "infos": "infos",  # HER
}


class Sb3Core:
    """See `Core` for what each method does. Make it before the model has learned anything."""

    name: CoreName = "sb3"

    def __init__(self, model: BaseAlgorithm) -> None:
        self.model = model
        self.options = CoreOptions()
        self.ranks = SINGLE_PROCESS
        self._hooks: list[Callable[[], None]] = []
        self._model_state = AttributeState(model, _MODEL_KEYS, ignored=[*_OF_THIS_PROCESS, *_ALIASES])
        self._buffer_state = None
        if self._buffer is not None:
            self._buffer_state = AttributeState(self._buffer, _BUFFER_KEYS, ignored=_bulk_attributes(self._buffer))

    def configure(self, options: CoreOptions, ranks: ProcessGroup) -> None:
        self.options = options
        self.ranks = ranks

    def describe(self) -> list[str]:
        return []

    def call_between_updates(self, hook: Callable[[], None]) -> None:
        self._hooks.append(hook)

    def between_updates(self) -> None:
        """The training loop calls this before each round."""
        for hook in self._hooks:
            hook()

    def state_dict(self) -> CoreState:
        local = {"model": self._model_state.capture(self.model)}
        if self._buffer_state:
            local["replay_buffer"] = self._buffer_state.capture(self._buffer)
        return CoreState(shared={"parameters": capture(self.model.get_parameters())}, local=local)

    def load_state_dict(self, state: CoreState) -> None:
        model = self.model
        model.set_parameters(restore(state.shared["parameters"]))
        self._model_state.restore(model, state.local["model"])
        model._num_timesteps_at_start = model.num_timesteps  # SB3 works out its steps per second from this.
        buffer = self._buffer
        if buffer is not None and self._buffer_state:
            built_capacity = buffer.buffer_size
            built_columns = {column.attribute for column in _columns(buffer)}
            self._buffer_state.restore(buffer, state.local["replay_buffer"])
            # A buffer that came with `-i` kept its own capacity, which need not be that of the settings.
            if buffer.buffer_size != built_capacity:
                _reallocate(buffer, built_columns)
            if shares_frames(buffer):
                share_frames(buffer)  # Its `optimize_memory_usage` need not be that of the settings either.

    def replay_arrays(self) -> Bulk:
        buffer = self._buffer
        if buffer is None:
            return {}
        filled = buffer.size()
        if buffer.optimize_memory_usage:
            filled += 1  # The last transition's next observation lies one further.
        columns = {column.name: column.array for column in _columns(buffer)}
        plain = {name: array[:filled] for name, array in columns.items() if isinstance(array, np.ndarray)}
        shared = [array for _, array in sorted(columns.items()) if isinstance(array, SharedFrames)]
        if shared:
            return {**plain, "frames": FrameStream(shared, filled)}
        return plain

    def start_fresh_episodes(self, observations: Any) -> None:
        model = self.model
        model._last_obs = observations
        model._last_episode_starts = np.ones(model.n_envs, bool)
        normalizer = model.get_vec_normalize_env()
        if normalizer:
            model._last_original_obs = normalizer.get_original_obs()
        if model.action_noise:
            model.action_noise.reset()
        if self._buffer is not None:
            _end_open_episodes(self._buffer)

    def predictor(self, n_envs: int, deterministic: bool, read_masks: MaskReader | None = None) -> Predictor:
        recurrent_state: tuple[np.ndarray, ...] | None = None

        def predict(observations: Any, episode_starts: np.ndarray) -> np.ndarray:
            nonlocal recurrent_state
            masks = {"action_masks": read_masks()} if read_masks else {}
            actions, recurrent_state = self.model.predict(
                observations, recurrent_state, episode_starts, deterministic, **masks
            )
            return actions

        return predict

    @property
    def _buffer(self) -> ReplayBuffer | None:
        return getattr(self.model, "replay_buffer", None)


class AnnouncesRounds(BaseAlgorithm):
    """Mixed into a class that runs on SB3's loop, so that its adapter hears of each boundary between two updates.

    A callback would not do: by `on_rollout_start`, gSDE and ARS have drawn their noise.
    """

    @cached_property
    def _adapter(self) -> Sb3Core:
        return Sb3Core(self)

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> Any:
        self._adapter.between_updates()
        return super().collect_rollouts(*args, **kwargs)  # type: ignore[misc]

    def _do_one_update(self, *args: Any, **kwargs: Any) -> Any:
        """This is what starts a round in ARS."""
        self._adapter.between_updates()
        return super()._do_one_update(*args, **kwargs)  # type: ignore[misc]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_adapter"]


def announcing_rounds(algorithm: type[BaseAlgorithm]) -> type[BaseAlgorithm]:
    """`algorithm` with `AnnouncesRounds` mixed in. It keeps its name, which SB3 uses for logs."""
    return type(algorithm.__name__, (AnnouncesRounds, algorithm), {})


class _Column(NamedTuple):
    """An array of a replay buffer, of shape (capacity, envs, ...)."""

    attribute: str
    name: str  # The attribute, followed by the key where it is a dict of arrays.
    array: np.ndarray | SharedFrames


def _columns(buffer: ReplayBuffer) -> Iterator[_Column]:
    """They are found by their shape, so that those of a user's own buffer class are among them."""
    for attribute, value in vars(buffer).items():
        arrays = {attribute: value}
        if isinstance(value, dict):
            arrays = {f"{attribute}.{key}": array for key, array in value.items()}
        for name, array in arrays.items():
            is_numbers = isinstance(array, np.ndarray | SharedFrames) and not array.dtype.hasobject
            if is_numbers and array.shape[:2] == (buffer.buffer_size, buffer.n_envs):
                yield _Column(attribute, name, array)


def _bulk_attributes(buffer: ReplayBuffer) -> set[str]:
    """The attributes that `replay_arrays` stands for, and HER's infos where they are all empty."""
    attributes = {column.attribute for column in _columns(buffer)}
    if isinstance(buffer, HerReplayBuffer) and not buffer.copy_info_dict:
        attributes.add("infos")
    return attributes


def resize_empty_buffer(buffer: ReplayBuffer, capacity: int) -> None:
    """Give `buffer` room for `capacity` transitions, as if it had been built with that."""
    attributes = {column.attribute for column in _columns(buffer)}
    buffer.buffer_size = max(capacity // buffer.n_envs, 1)
    _reallocate(buffer, attributes)


def _reallocate(buffer: ReplayBuffer, attributes: set[str]) -> None:
    """Replace these arrays, or dicts of arrays, by empty ones that are as long as `buffer_size` now says."""

    def resized(array: np.ndarray | SharedFrames) -> np.ndarray | SharedFrames:
        if isinstance(array, SharedFrames):
            return array.blank_like(buffer.buffer_size)
        return np.zeros((buffer.buffer_size, *array.shape[1:]), array.dtype)

    if buffer.optimize_memory_usage:  # It does not use this array, and the state has none.
        attributes = attributes - {"next_observations"}
    for attribute in attributes:
        value = getattr(buffer, attribute)
        if isinstance(value, dict):
            setattr(buffer, attribute, {key: resized(array) for key, array in value.items()})
        else:
            setattr(buffer, attribute, resized(value))
    if isinstance(buffer, HerReplayBuffer) and not buffer.copy_info_dict:
        buffer.infos = np.full((buffer.buffer_size, buffer.n_envs), {}, dtype=object)


def _end_open_episodes(buffer: ReplayBuffer) -> None:
    """Mark the newest transitions as cut off, so that no sample joins an old episode to a new one."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings(action="ignore"):  # It warns of doing what it was asked to.
            buffer.truncate_last_trajectory()
        return
    # A buffer that tells no time limit from a true end is left alone, unless it shares memory between transitions.
    if buffer.size() and (buffer.handle_timeout_termination or buffer.optimize_memory_usage):
        newest = buffer.pos - 1
        is_open = buffer.dones[newest] == 0
        buffer.dones[newest, is_open] = 1
        buffer.timeouts[newest, is_open] = buffer.handle_timeout_termination
