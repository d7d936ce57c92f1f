"""Gathers the episodes that end in a batched env, and hands them on many at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rl_zoo.compute.arrays import Array, copy_of, to_numpy
from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.envs.batched.infos import FINAL_INFO_KEY, BatchInfos
from rl_zoo.envs.batched.metrics import BatchedMetrics, StepValues
from rl_zoo.envs.metrics import UnseenMetrics
from rl_zoo.runs.scores import EpisodeBatch


class _NotedStep(NamedTuple):
    """The arrays are (n_envs,), and still on the env's device."""

    timesteps: int
    seconds: float
    dones: Array
    scores: Array
    lengths: Array
    extras: dict[str, tuple[Array, Array | None]]  # For each key of the info, its values and their mask.
    reset_steps: Array | None
    metric_values: StepValues | None
    episode_metrics: dict[int, dict[str, float | None]]  # That of the step's `BatchInfos`, for `flush` to fill.


class EpisodeLog:
    """Noting a step does not look at its arrays, so a GPU is waited for only in `flush`."""

    def __init__(self) -> None:
        # The keys of the info that are kept with each episode.
        self.info_keys: Sequence[str] = (SUCCESS_KEY,)
        # Each listener has a name, so that a later one for the same purpose takes its place.
        self.listeners: dict[str, Callable[[EpisodeBatch], None]] = {}
        self.metrics: BatchedMetrics | None = None
        self.unseen_metrics = UnseenMetrics((), warns_early=False)
        self._steps: list[_NotedStep] = []

    def __len__(self) -> int:
        """The number of steps since the last `flush`."""
        return len(self._steps)

    def note(self, infos: BatchInfos, timesteps: int) -> None:
        extras = _read_extras(infos.env_info, self.info_keys)
        step = _NotedStep(
            timesteps=timesteps,
            seconds=infos.seconds,
            dones=infos.dones,
            scores=infos.scores,
            lengths=infos.lengths,
            extras=extras,
            reset_steps=infos.reset_steps,
            metric_values=self.metrics.read(infos.env_info) if self.metrics else None,
            episode_metrics=infos.episode_metrics,
        )
        self._steps.append(step)

    def start_episodes(self) -> None:
        """All envs have been reset."""
        self.flush()
        if self.metrics:
            self.metrics.clear()

    def flush(self) -> None:
        """Tell the listeners of the episodes that have ended since the last call, in the order of their ends."""
        steps = self._steps
        self._steps = []
        batch = EpisodeBatch(extras={key: [] for key in self.info_keys})
        metric_columns: dict[str, list[float | None]] = {}
        for step in steps:
            self._count_metrics(step, metric_columns)
            ended = np.flatnonzero(to_numpy(step.dones))
            if not len(ended):
                continue
            batch.scores += to_numpy(step.scores)[ended].round(6).tolist()
            batch.lengths += to_numpy(step.lengths)[ended].tolist()
            batch.seconds += [round(step.seconds, 6)] * len(ended)
            batch.timesteps += [step.timesteps] * len(ended)
            for key, column in batch.extras.items():
                column += _values_at(ended, *step.extras.get(key, (None, None)))
        if batch.scores:
            batch.extras |= metric_columns
            if self.metrics:
                self.unseen_metrics.note(self.metrics.gaps, len(batch.scores))
            for listener in self.listeners.values():
                listener(batch)

    def _count_metrics(self, step: _NotedStep, columns: dict[str, list[float | None]]) -> None:
        """Add the values of the episodes that `step` ends to `columns`, and to the step's infos."""
        if self.metrics is None or step.metric_values is None:
            return
        dones = to_numpy(step.dones)
        finished = self.metrics.add(step.metric_values, dones, step.reset_steps)
        for key, values in finished.items():
            columns.setdefault(key, []).extend(values)
            for env_index, value in zip(np.flatnonzero(dones).tolist(), values, strict=True):
                step.episode_metrics.setdefault(env_index, {})[key] = value


def _read_extras(env_info: Mapping[str, Any], keys: Sequence[str]) -> dict[str, tuple[Array, Array | None]]:
    # With same-step autoreset, the info itself describes the new episode.
    info = env_info.get(FINAL_INFO_KEY, env_info)
    extras = {}
    for key in keys:
        if key in info and getattr(info[key], "ndim", 0) > 0:
            mask = info.get(f"_{key}")
            extras[key] = (copy_of(info[key]), None if mask is None else copy_of(mask))
    return extras


def _values_at(rows: np.ndarray, values: Array | None, mask: Array | None) -> list[object]:
    """`values[rows]`, with None where the env gave none."""
    if values is None:
        return [None] * len(rows)
    chosen = to_numpy(values)[rows]
    if mask is None:
        return chosen.tolist()
    return np.where(to_numpy(mask)[rows], chosen.astype(object), np.array(None)).tolist()
