"""Plays the policy in the env and fills a rollout."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvStepReturn

from rl_zoo.algorithms.on_policy.policy_runner import Acting, Decision
from rl_zoo.algorithms.on_policy.rollout import Observations, each

_ALL = slice(None)


@dataclass(frozen=True)
class ActorSettings:
    gamma: float
    gae_lambda: float
    sde_sample_freq: int
    bootstrap_time_limits: bool = True


@dataclass
class Step:
    """One step of all envs, under the names that SB3's callbacks look for in `locals`."""

    n_steps: int
    obs_tensor: Observations
    actions: np.ndarray
    clipped_actions: np.ndarray
    values: torch.Tensor
    log_probs: torch.Tensor
    new_obs: Any
    rewards: np.ndarray
    dones: np.ndarray
    infos: list[dict[str, Any]]


class Actor:
    """`observations` and `episode_starts` are where the envs stand."""

    def __init__(
        self,
        acting: Acting,
        step_env: Callable[[np.ndarray], VecEnvStepReturn],
        observations: Any,
        episode_starts: np.ndarray,
    ) -> None:
        self.acting, self.rollout, self._step_env = acting, acting.rollout, step_env
        self.observations, self.episode_starts = observations, episode_starts

    def collect(self, settings: ActorSettings, on_step: Callable[[Step], bool]) -> bool:
        """Fill the rollout, advantages included. False if `on_step`, which may edit the rewards, said to stop."""
        rollout = self.rollout
        self.acting.start()
        if self.acting.policy.use_sde:
            self.acting.reset_noise()
        with closing(self._steps(settings)) as steps:
            for step in steps:
                index = rollout.filled = step.n_steps
                go_on = on_step(step)
                rollout.episode_starts[index] = self.episode_starts
                self.observations, self.episode_starts = step.new_obs, step.dones
                if not go_on:
                    return False
                rollout.rewards[index] = step.rewards
                if settings.bootstrap_time_limits and (ended := step.dones.nonzero()[0].tolist()):
                    self._bootstrap_time_limits(rollout.rewards[index], ended, step.infos, settings.gamma)
        rollout.filled = rollout.n_steps
        last_values = self.acting.values(self.observations)
        rollout.estimate_advantages(last_values, self.episode_starts, settings.gamma, settings.gae_lambda)
        return True

    def _steps(self, settings: ActorSettings) -> Generator[Step, None, None]:
        for index in range(self.rollout.n_steps):
            self._renew_noise(index, settings.sde_sample_freq)
            decision = self.acting.act(index, _ALL, self.observations)
            yield Step(index, *decision, *self._step_env(decision.clipped_actions))

    def _renew_noise(self, index: int, every: int) -> None:
        if every > 0 and index % every == 0 and self.acting.policy.use_sde:
            self.acting.reset_noise()

    def _bootstrap_time_limits(self, rewards: np.ndarray, ended: list[int], infos: list[dict], gamma: float) -> None:
        """An episode that was only cut off is still worth the value of its last observation."""
        cut = {
            index: each(last, lambda part: np.asarray(part)[None])
            for index in ended
            if infos[index].get("TimeLimit.truncated")
            and (last := infos[index].get("terminal_observation")) is not None
        }
        if cut:
            rewards[list(cut)] += gamma * self.acting.values(_join(list(cut.values())))


class GroupedActor(Actor):
    """Each group of envs steps while the policy decides for the others. Groups take fixed turns, so runs repeat."""

    def __init__(self, acting: Acting, groups: Sequence[VecEnv], observations: Any, episode_starts: np.ndarray) -> None:
        super().__init__(acting, groups[0].step, observations, episode_starts)
        ends = pairwise(accumulate((group.num_envs for group in groups), initial=0))
        self._groups = [(group, slice(*pair)) for group, pair in zip(groups, ends, strict=True)]

    def _steps(self, settings: ActorSettings) -> Generator[Step, None, None]:
        under_way: dict[VecEnv, Decision] = {}

        def send(index: int, group: VecEnv, envs: slice, observations: Any) -> None:
            if envs.start == 0:
                self._renew_noise(index, settings.sde_sample_freq)
            decision = self.acting.act(index, envs, observations)
            group.step_async(decision.clipped_actions)
            under_way[group] = decision

        try:
            for group, envs in self._groups:
                send(0, group, envs, each(self.observations, itemgetter(envs)))
            for index in range(self.rollout.n_steps):
                parts = []
                for group, envs in self._groups:
                    decision, outcome = under_way.pop(group), group.step_wait()
                    parts.append((*decision, *outcome))
                    if index + 1 < self.rollout.n_steps:
                        send(index + 1, group, envs, outcome[0])
                yield Step(index, *map(_join, zip(*parts, strict=True)))
        finally:
            for group in under_way:
                with suppress(Exception):  # Whatever stopped the rollout matters more.
                    group.step_wait()


def _join(batches: Sequence[Any]) -> Any:
    first = batches[0]
    if isinstance(first, dict):
        return {key: _join([batch[key] for batch in batches]) for key in first}
    if isinstance(first, list | tuple):
        return list(chain(*batches))
    return torch.cat(list(batches)) if isinstance(first, torch.Tensor) else np.concatenate(batches)
