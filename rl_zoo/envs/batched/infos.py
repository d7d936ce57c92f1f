"""The infos of one step of a batched env. They stay arrays, unless somebody asks for SB3's dict for each env."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rl_zoo.compute.arrays import Array, Batch, to_numpy
from rl_zoo.compute.batches import map_batch
from rl_zoo.envs.gym_types import Info

# Gymnasium's name, and that of its releases before 1.0, which ManiSkill keeps.
FINAL_OBSERVATION_KEYS = ("final_obs", "final_observation")
FINAL_INFO_KEY = "final_info"


@dataclass(eq=False)
class BatchInfos(Sequence[Info]):
    """What a step gives beside observations and rewards. Every array is (n_envs,), on the env's device."""

    env_info: Mapping[str, Any]  # As the env returned it: a dict of arrays, each with a mask under `_KEY`.
    dones: Array
    truncated: Array  # A time limit has ended the episode, which would otherwise have gone on.
    # With next-step autoreset: the env has only been reset, and has ignored the action. Otherwise None.
    reset_steps: Array | None
    # Where `dones` is true, the episode's last observation. None if those are the step's own observations, as with
    # next-step autoreset, or if no episode has ended.
    final_observations: Batch | None
    scores: Array  # The raw reward of each episode so far, this step included.
    lengths: Array
    seconds: float  # Since the env was made.
    observations: Batch  # The step's own, as the outermost wrapper so far has given them.
    # For each env whose episode has ended, the values of `--metrics`. They are there once the step has been reported.
    episode_metrics: dict[int, dict[str, float | None]] = field(default_factory=dict)

    @property
    def starts(self) -> Array:
        """Whether the step's observation is the first of an episode."""
        return self.dones if self.reset_steps is None else self.reset_steps

    @property
    def last_observations(self) -> Batch:
        """A batch that has the episode's last observation wherever `dones` is true."""
        return self.observations if self.final_observations is None else self.final_observations

    def __len__(self) -> int:
        return len(self.dones)

    def __getitem__(self, index: Any) -> Any:
        return self.dicts[index]

    def __iter__(self) -> Iterator[Info]:
        return iter(self.dicts)

    @cached_property
    def dicts(self) -> list[Info]:
        """The infos as SB3 has them. This is slow for many envs, and waits for a GPU."""
        n_envs = len(self)
        own_keys = (*FINAL_OBSERVATION_KEYS, FINAL_INFO_KEY)
        infos = _split({key: value for key, value in self.env_info.items() if key not in own_keys}, n_envs)
        truncated = to_numpy(self.truncated).tolist()
        for info, is_truncated in zip(infos, truncated, strict=True):
            info["TimeLimit.truncated"] = is_truncated
            info.pop("episode", None)  # A wrapper of the env may have its own idea of that.
        if self.reset_steps is not None:
            for info, is_reset_step in zip(infos, to_numpy(self.reset_steps).tolist(), strict=True):
                info["reset_step"] = is_reset_step

        ended = np.flatnonzero(to_numpy(self.dones)).tolist()
        if not ended:
            return infos
        final_infos = _split(self.env_info.get(FINAL_INFO_KEY, {}), n_envs)
        last_observations = map_batch(to_numpy, self.last_observations)
        scores = to_numpy(self.scores).tolist()
        lengths = to_numpy(self.lengths).tolist()
        for index in ended:
            info = infos[index]
            info.update(final_infos[index])
            info["terminal_observation"] = _row_of(last_observations, index)
            info["episode"] = {"r": round(scores[index], 6), "l": lengths[index], "t": round(self.seconds, 6)}
            info["episode"] |= self.episode_metrics.get(index, {})
            info["episode_truncated"] = truncated[index]
        return infos


def _row_of(batch: Batch, index: int) -> Batch:
    def row_of(array: Array) -> Array:
        return array[index].copy()

    return map_batch(row_of, batch)


def _split(env_info: Mapping[str, Any], n_envs: int) -> list[Info]:
    """Turn a dict of arrays into a dict for each env. A value without a row for each env is given to all."""
    infos: list[Info] = [{} for _ in range(n_envs)]
    for key, value in env_info.items():
        if key.startswith("_"):
            continue
        rows: Sequence[object] | np.ndarray
        if isinstance(value, Mapping):
            rows = _split(value, n_envs)
        elif tuple(getattr(value, "shape", ()))[:1] == (n_envs,):
            rows = to_numpy(value)
        else:
            rows = [value] * n_envs
        mask = to_numpy(env_info.get(f"_{key}", np.ones(n_envs, bool)))
        for index in np.flatnonzero(mask).tolist():
            infos[index][key] = rows[index]
    return infos
