"""What `envs/metrics.py` does for one env, for all envs of a batched env at once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rl_zoo.compute.arrays import Array, copy_of, to_numpy
from rl_zoo.config.metrics import Metric
from rl_zoo.envs.batched.infos import FINAL_INFO_KEY
from rl_zoo.envs.metrics import MetricGaps, NotANumberError, find_value, numeric_keys

_COMBINE = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}


class InfoColumn(NamedTuple):
    """One key of a batched env's info. Both arrays are (n_envs,), and may still be on the env's device."""

    values: Array
    is_given: Array | None  # None if every env has given one.


class StepValues(NamedTuple):
    """The metrics' columns in one step's info, and in the `final_info` that same-step autoreset puts beside it."""

    columns: dict[str, InfoColumn]
    final_columns: dict[str, InfoColumn] | None


def read_column(info: Mapping[str, Any], key: str) -> InfoColumn | None:
    """Copy a key's values and its mask, without waiting for the env's device."""
    values = find_value(info, key)
    if values is None:
        return None
    *outer_keys, inner_key = [key] if key in info else key.split(".")
    is_given = find_value(info, ".".join([*outer_keys, f"_{inner_key}"]))
    if not hasattr(values, "ndim"):
        values = np.asarray(values)
    return InfoColumn(copy_of(values), None if is_given is None else copy_of(is_given))


class BatchedMetrics:
    """`read` a step as it happens, and `add` it later, on the host."""

    def __init__(self, metrics: Sequence[Metric], n_envs: int) -> None:
        self.metrics = metrics
        self._n_envs = n_envs
        self._totals = {metric.key: np.zeros(n_envs) for metric in metrics}
        self._counts = {metric.key: np.zeros(n_envs, np.int64) for metric in metrics}
        self._unseen = {metric.key for metric in metrics}
        self._offered: set[str] = set()

    @property
    def gaps(self) -> MetricGaps:
        return MetricGaps(frozenset(self._unseen), frozenset(self._offered))

    def clear(self) -> None:
        for counts in self._counts.values():
            counts[:] = 0

    def read(self, info: Mapping[str, Any]) -> StepValues:
        final_info = info.get(FINAL_INFO_KEY)
        if self._unseen:
            keys = numeric_keys(info, max_axes=1)
            self._offered.update(key.removeprefix(f"{FINAL_INFO_KEY}.") for key in keys if key != "final_obs")
        return StepValues(self._columns(info), None if final_info is None else self._columns(final_info))

    def add(self, step: StepValues, dones: np.ndarray, reset_steps: Array | None) -> dict[str, list[float | None]]:
        """Count one step. Return each metric's values for the episodes that it ends, in the order of the envs."""
        finished = {}
        for key, reduction in self.metrics:
            values, is_given = self._values_of_transitions(step, key, dones)
            if reset_steps is not None:
                is_given = is_given & ~to_numpy(reset_steps)
            if is_given.any():
                self._unseen.discard(key)

            totals = self._totals[key]
            counts = self._counts[key]
            if reduction != "last":
                values = np.where(counts > 0, _COMBINE[reduction](totals, values), values)
            totals[is_given] = values[is_given]
            counts += is_given

            results = totals[dones] / np.maximum(counts[dones], 1) if reduction == "mean" else totals[dones]
            if_missing: Any = 0.0 if reduction == "sum" else None
            finished[key] = np.where(counts[dones] > 0, results.astype(object), if_missing).tolist()
            counts[dones] = 0
        return finished

    def _columns(self, info: Mapping[str, Any]) -> dict[str, InfoColumn]:
        columns = {metric.key: read_column(info, metric.key) for metric in self.metrics}
        return {key: column for key, column in columns.items() if column is not None}

    def _values_of_transitions(self, step: StepValues, key: str, dones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, is_given = self._on_host(key, step.columns.get(key))
        if step.final_columns is None:
            return values, is_given
        # For an env that has ended, the info itself describes the next episode's reset.
        final_values, is_final_given = self._on_host(key, step.final_columns.get(key))
        return np.where(is_final_given, final_values, values), is_final_given | (is_given & ~dones)

    def _on_host(self, key: str, column: InfoColumn | None) -> tuple[np.ndarray, np.ndarray]:
        if column is None:
            return np.zeros(self._n_envs), np.zeros(self._n_envs, bool)
        values = to_numpy(column.values)
        is_given = np.ones(self._n_envs, bool) if column.is_given is None else to_numpy(column.is_given)
        try:
            # A single number stands for every env.
            return np.broadcast_to(values.astype(np.float64).squeeze(), self._n_envs), is_given
        except (TypeError, ValueError):
            raise NotANumberError(key, values) from None
