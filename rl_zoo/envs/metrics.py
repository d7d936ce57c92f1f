"""Reduces the numbers in an env's infos to one value for each episode and metric.

A step whose info lacks a key does not count for it. If no step of an episode has it, its sum is 0, and any other
reduction is None.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor

from rl_zoo.config.metrics import Metric
from rl_zoo.console import warn
from rl_zoo.envs.gym_types import Info, StepResult
from rl_zoo.errors import TrainingError, nearest

GAPS_KEY = "metric_gaps"
"""The key of an episode's last info under which `MetricGaps` lie, if there are any."""

# Our own additions to an info, which are no use as suggestions.
_OUR_KEYS = ("episode", "episode_truncated", "TimeLimit.truncated", "terminal_observation", "reset_step", GAPS_KEY)
_EPISODES_BEFORE_WARNING = 3
_MAX_KEYS_SHOWN = 20


class MetricGaps(NamedTuple):
    """The metrics that an episode never gave, and the keys of the numbers that it did give."""

    missing: frozenset[str]
    offered: frozenset[str]


def find_value(info: Mapping[str, Any], key: str) -> Any:
    """Return `info[key]`, or None. A key such as `costs.fuel` also reaches into a dict within the info."""
    if key in info:
        return info[key]
    outer_key, dot, inner_key = key.partition(".")
    if dot and isinstance(info.get(outer_key), Mapping):
        return find_value(info[outer_key], inner_key)
    return None


def numeric_keys(info: Mapping[str, Any], max_axes: int = 0) -> Iterator[str]:
    """Yield each key that could be a metric. In a batched env's info, a number has one axis."""
    for key, value in info.items():
        if not isinstance(key, str) or key in _OUR_KEYS or key.startswith("_"):
            continue
        if isinstance(value, Mapping):
            yield from (f"{key}.{inner_key}" for inner_key in numeric_keys(value, max_axes))
        elif isinstance(value, int | float) or _is_array_of_numbers(value, max_axes):
            yield key


def _is_array_of_numbers(value: Any, max_axes: int) -> bool:
    holds_text = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "OSU"
    return hasattr(value, "ndim") and value.ndim <= max_axes and not holds_text


class EpisodeMetrics:
    """The values that one env's infos have had in its present episode."""

    def __init__(self, metrics: Sequence[Metric]) -> None:
        self.metrics = metrics
        self._totals: dict[str, float] = {}
        self._counts: dict[str, int] = {}
        self._offered: set[str] = set()

    def clear(self) -> None:
        self._totals = {}
        self._counts = {}
        self._offered = set()

    def add(self, info: Info) -> None:
        """Count the info of one step."""
        for key, reduction in self.metrics:
            value = find_value(info, key)
            if value is None:
                if not self._offered.issuperset(info):
                    self._offered.update(numeric_keys(info))
                continue
            number = _as_number(key, value)
            total = self._totals.get(key)
            if total is None or reduction == "last":
                total = number
            elif reduction in ("sum", "mean"):
                total += number
            elif reduction == "max":
                total = number if math.isnan(number) else max(total, number)
            else:
                total = number if math.isnan(number) else min(total, number)
            self._totals[key] = total
            self._counts[key] = self._counts.get(key, 0) + 1

    def write_to(self, last_info: Info, preferred: "EpisodeMetrics | None" = None) -> None:
        """Add the episode's values to `last_info["episode"]`. Where `preferred` has one too, that is taken."""
        sources = [self] if preferred is None else [preferred, self]
        missing = set()
        for key, reduction in self.metrics:
            source = next((source for source in sources if key in source._totals), None)
            if source is None:
                missing.add(key)
                last_info["episode"][key] = 0.0 if reduction == "sum" else None
            elif reduction == "mean":
                last_info["episode"][key] = source._totals[key] / source._counts[key]
            else:
                last_info["episode"][key] = source._totals[key]
        if missing:
            last_info[GAPS_KEY] = MetricGaps(frozenset(missing), frozenset(self._offered))


class MetricsMonitor(Monitor):
    """Counts metrics where `Monitor` counts rewards, so that a wrapper which skips steps hides none of them."""

    def __init__(self, env: gym.Env, metrics: Sequence[Metric], **kwargs: Any) -> None:
        super().__init__(env, **kwargs)
        self.episode_metrics = EpisodeMetrics(metrics)

    def reset(self, **kwargs: Any) -> tuple[Any, Info]:
        self.episode_metrics.clear()
        return super().reset(**kwargs)

    def step(self, action: object) -> StepResult:
        result = super().step(action)
        self.episode_metrics.add(result[-1])
        return result


class UnseenMetrics:
    """Knows which metrics no episode of a vector env has had so far."""

    def __init__(self, metrics: Iterable[Metric], warns_early: bool) -> None:
        self.all_keys = [metric.key for metric in metrics]
        self.keys = set(self.all_keys)
        self._offered: set[str] = set()
        self._n_episodes = 0
        self._warns_early = warns_early

    def note(self, gaps: MetricGaps | None, n_episodes: int = 1) -> None:
        """Count episodes that have ended. `gaps` is None if each metric has appeared in them."""
        if not self.keys:
            return
        self.keys &= gaps.missing if gaps else set()
        self._offered |= gaps.offered if gaps else set()
        self._n_episodes += n_episodes
        if self._warns_early and self._n_episodes >= _EPISODES_BEFORE_WARNING:
            self._warns_early = False
            self.warn()

    def warn(self) -> None:
        """Name each metric that has not appeared, and the keys that have."""
        offered = sorted(self._offered)
        for key in sorted(self.keys) if self._n_episodes else ():
            similar_key = nearest(key, offered)
            advice = f" Did you mean {similar_key}?" if similar_key else ""
            warn(
                f"--metrics: no info of {self._n_episodes} episodes has had {key}. "
                f"The numbers in them are: {', '.join(offered[:_MAX_KEYS_SHOWN]) or 'none'}.{advice}"
            )


def _as_number(key: str, value: Any) -> float:
    if not isinstance(value, str | bytes):
        try:
            return float(value) if isinstance(value, int | float) else float(np.reshape(value, ()))
        except (TypeError, ValueError):
            pass
    raise NotANumberError(key, value)


class NotANumberError(TrainingError):
    def __init__(self, key: str, value: object) -> None:
        super().__init__(f"--metrics: the info's {key} has to be one number for each env, but is {value!r:.60}")
