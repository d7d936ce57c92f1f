"""Plays a model in an env and scores whole episodes."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.agents.composite import is_composite
from rl_zoo.algorithms.ppo.model import quick_predictor
from rl_zoo.runs.scores import Scores


@dataclass(frozen=True)
class Episode:
    """A whole episode, in raw reward. `paid` sums the rewards as the env gave them, normalised or clipped."""

    env_index: int
    score: float
    length: int
    truncated: bool
    success: bool | None
    paid: float


class RandomPlayer:
    def __init__(self, env: VecEnv) -> None:
        self._space, self._n_envs = copy.deepcopy(env.action_space), env.num_envs
        self._space.seed(0)

    def predict(self, *_: Any) -> tuple[np.ndarray, None]:
        actions = [self._space.sample() for _ in range(self._n_envs)]
        return np.fromiter(actions, object) if is_composite(self._space) else np.array(actions), None


Player = BaseAlgorithm | RandomPlayer


def play(model: Player, env: VecEnv, deterministic: bool) -> Iterator[list[Episode]]:
    """Reset, then step without end, yielding the episodes that each step completes."""
    observations: Any = env.reset()
    state, starts = None, np.ones(env.num_envs, dtype=bool)
    paid = np.zeros(env.num_envs)
    quick = quick_predictor(model, env.num_envs, deterministic)
    while True:
        actions, state = (
            (quick(observations), None) if quick else model.predict(observations, state, starts, deterministic)
        )
        observations, rewards, starts, infos = env.step(actions)
        paid += rewards
        finished = []
        for index, info in enumerate(infos):
            if starts[index] and "episode" in info:
                score, length, success = info["episode"]["r"], info["episode"]["l"], info.get("is_success")
                truncated = bool(info.get("episode_truncated"))
                finished.append(Episode(index, float(score), int(length), truncated, success, float(paid[index])))
                paid[index] = 0
        yield finished


def score_episodes(
    model: Player, env: VecEnv, count: int, deterministic: bool, on_step: Callable[[], None] | None = None
) -> Scores:
    """Each env owes a fixed share of the episodes; taking the first to end would favour short ones."""
    owed = [len(range(index, count, env.num_envs)) for index in range(env.num_envs)]
    episodes: list[Episode] = []
    steps = play(model, env, deterministic)
    while len(episodes) < count:
        for episode in next(steps):
            if owed[episode.env_index]:
                owed[episode.env_index] -= 1
                episodes.append(episode)
        if on_step:
            on_step()
    return to_scores(episodes)


def score_steps(model: BaseAlgorithm, env: VecEnv, steps: int, deterministic: bool) -> Scores:
    """Episodes under way after `steps` are played out; dropping them would favour short ones."""
    episodes: list[Episode] = []
    playing = set(range(env.num_envs))
    for step, finished in enumerate(play(model, env, deterministic), start=1):
        episodes += [episode for episode in finished if episode.env_index in playing]
        if step * env.num_envs >= steps:
            playing -= {episode.env_index for episode in finished}
        if not playing:
            break
    return to_scores(episodes)


def to_scores(episodes: Iterable[Episode]) -> Scores:
    episodes = list(episodes)
    reports_success = any(episode.success is not None for episode in episodes)
    return Scores(
        returns=tuple(episode.score for episode in episodes),
        lengths=tuple(episode.length for episode in episodes),
        truncated=tuple(episode.truncated for episode in episodes),
        successes=tuple(bool(episode.success) for episode in episodes if reports_success),
    )
