"""The part of the Core protocol that follows from SB3's attributes, which every model has, whatever trains it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer

from rl_zoo.algorithms.core import CoreName, CoreOptions, CoreState, Predictor
from rl_zoo.algorithms.replay_columns import bulk_attributes, columns_of, end_open_episodes, reallocate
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


class BaseCore(ABC):
    """See `Core` for what each method does. Make it before the model has learned anything."""

    name: CoreName

    def __init__(self, model: BaseAlgorithm) -> None:
        self.model = model
        self.options = CoreOptions()
        self.ranks = SINGLE_PROCESS
        self._hooks: list[Callable[[], None]] = []
        self._model_state = AttributeState(model, _MODEL_KEYS, ignored=[*_OF_THIS_PROCESS, *_ALIASES])
        self._buffer_state = None
        if self._buffer is not None:
            self._buffer_state = AttributeState(self._buffer, _BUFFER_KEYS, ignored=bulk_attributes(self._buffer))

    def configure(self, options: CoreOptions, ranks: ProcessGroup) -> None:
        self.options = options
        self.ranks = ranks

    @abstractmethod
    def describe(self) -> list[str]: ...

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
            built_columns = {column.attribute for column in columns_of(buffer)}
            self._buffer_state.restore(buffer, state.local["replay_buffer"])
            # A buffer that came with `-i` kept its own capacity, which need not be that of the settings.
            if buffer.buffer_size != built_capacity:
                reallocate(buffer, built_columns)
            if shares_frames(buffer):
                share_frames(buffer)  # Its `optimize_memory_usage` need not be that of the settings either.

    def replay_arrays(self) -> Bulk:
        buffer = self._buffer
        if buffer is None:
            return {}
        filled = buffer.size()
        if buffer.optimize_memory_usage:
            filled += 1  # The last transition's next observation lies one further.
        columns = {column.name: column.array for column in columns_of(buffer)}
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
            end_open_episodes(self._buffer)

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
