"""Plays a model in a vector env, and scores whole episodes without favouring short ones."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.agents.composite import is_composite
from rl_zoo.algorithms.build import core_of
from rl_zoo.algorithms.core import Predictor
from rl_zoo.algorithms.registry import takes_masks
from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.action_masks import MASK_METHOD, MaskLayout, mask_reader
from rl_zoo.envs.backends.reporting import metric_keys_of, rest_env
from rl_zoo.envs.known_code import is_known_code
from rl_zoo.runs.scores import Scores

# Beyond this, the policy's share of a step is small, and each further env still has to be made and kept in memory.
_MAX_ENVS_BY_DEFAULT = 10


@dataclass(frozen=True)
class Episode:
    """A whole episode, which on Atari is a game with all its lives."""

    env_index: int
    score: float  # The sum of the raw rewards.
    wrapped_return: float  # The sum of the rewards after all wrappers, which may have normalised or clipped them.
    length: int
    truncated: bool
    success: bool | None  # None if the env does not report it.
    metrics: Mapping[str, float]  # NaN for one that the episode did not give.


class RandomPlayer:
    """A `Predictor` that takes random actions from a fixed seed. With `follows_masks`, only allowed ones."""

    def __init__(self, env: VecEnv, follows_masks: bool = False) -> None:
        self._read_masks = mask_reader(env) if follows_masks else None
        self._n_envs = env.num_envs
        self._action_space = copy.deepcopy(env.action_space)  # A copy, so that seeding it leaves the env's alone.
        self._action_space.seed(0)

    def __call__(self, observations: object, episode_starts: np.ndarray) -> np.ndarray:
        if self._read_masks:
            layout = MaskLayout(self._action_space)
            return np.array([layout.sample(mask, self._action_space.np_random) for mask in self._read_masks()])
        actions = [self._action_space.sample() for _ in range(self._n_envs)]
        if is_composite(self._action_space):
            return np.fromiter(actions, dtype=object)  # One dict or tuple for each env.
        return np.array(actions)


Player = BaseAlgorithm | Predictor


def default_env_count(spec: EnvSpec, n_episodes: int) -> int:
    """How many envs share `n_episodes` unless the user says: one for each, where further instances are safe."""
    if not is_known_code(spec):
        return 1
    return min(n_episodes, _MAX_ENVS_BY_DEFAULT)


def play(model: Player, env: VecEnv, deterministic: bool, observations: Any = None) -> Iterator[list[Episode]]:
    """Step the env without end, and yield the episodes that each step completes.

    It is reset first, unless the caller has done so, and passes the `observations` that it gave.
    """
    if observations is None:
        observations = env.reset()
    episode_starts = np.ones(env.num_envs, dtype=bool)
    wrapped_returns = np.zeros(env.num_envs)
    metric_keys = metric_keys_of(env)
    predict = _predictor(model, env, deterministic)
    while True:
        actions = predict(observations, episode_starts)
        observations, rewards, dones, infos = env.step(actions)
        episode_starts = dones
        wrapped_returns += rewards
        finished_episodes = []
        for env_index in dones.nonzero()[0].tolist():
            info = infos[env_index]
            # A lost Atari life is done too, but only the end of the game has "episode".
            if "episode" in info:
                wrapped_return = float(wrapped_returns[env_index])
                finished_episodes.append(_finished_episode(env_index, info, wrapped_return, metric_keys))
                wrapped_returns[env_index] = 0
        yield finished_episodes


def _predictor(model: Player, env: VecEnv, deterministic: bool) -> Predictor:
    if not isinstance(model, BaseAlgorithm):
        return model
    read_masks = mask_reader(env) if takes_masks(model) and env.has_attr(MASK_METHOD) else None
    return core_of(model).predictor(env.num_envs, deterministic, read_masks)


def _finished_episode(
    env_index: int, info: Mapping[str, Any], wrapped_return: float, metric_keys: Sequence[str]
) -> Episode:
    metrics = {key: info["episode"].get(key) for key in metric_keys}
    return Episode(
        env_index=env_index,
        score=float(info["episode"]["r"]),
        wrapped_return=wrapped_return,
        length=int(info["episode"]["l"]),
        truncated=bool(info.get("episode_truncated")),
        success=info.get(SUCCESS_KEY),
        metrics={key: math.nan if value is None else value for key, value in metrics.items()},
    )


def score_episodes(
    model: Player, env: VecEnv, count: int, deterministic: bool, on_step: Callable[[], None] | None = None
) -> Scores:
    """Score `count` episodes, calling `on_step` after each step.

    Each env contributes a fixed share, since taking the first episodes to end would favour short ones.
    """
    # Env i plays the episodes i, i + n_envs, i + 2 n_envs, ..., which makes ceil((count - i) / n_envs).
    episodes_left = [len(range(env_index, count, env.num_envs)) for env_index in range(env.num_envs)]
    episodes: list[Episode] = []
    steps = play(model, env, deterministic)
    while len(episodes) < count:
        for episode in next(steps):
            if episodes_left[episode.env_index] > 0:
                episodes_left[episode.env_index] -= 1
                episodes.append(episode)
            if episodes_left[episode.env_index] == 0:
                rest_env(env, episode.env_index)
        if on_step:
            on_step()
    return to_scores(episodes)


def score_steps(model: BaseAlgorithm, env: VecEnv, min_timesteps: int, deterministic: bool) -> Scores:
    """Score the episodes that start within `min_timesteps`, counted over all envs.

    Those that are under way by then are played to their end, since dropping them would favour short ones.
    """
    episodes: list[Episode] = []
    active_envs = set(range(env.num_envs))
    for n_steps, finished_episodes in enumerate(play(model, env, deterministic), start=1):
        has_played_enough = n_steps * env.num_envs >= min_timesteps
        for episode in finished_episodes:
            if episode.env_index in active_envs:
                episodes.append(episode)
                if has_played_enough:
                    active_envs.remove(episode.env_index)
                    rest_env(env, episode.env_index)
        if not active_envs:
            break
    return to_scores(episodes)


def to_scores(episodes: Sequence[Episode]) -> Scores:
    """Gather episodes into `Scores`. If any of them reports success, those that do not count as failures."""
    successes: tuple[bool, ...] = ()
    if any(episode.success is not None for episode in episodes):
        successes = tuple(bool(episode.success) for episode in episodes)
    metric_keys = list(episodes[0].metrics) if episodes else []
    return Scores(
        returns=tuple(episode.score for episode in episodes),
        lengths=tuple(episode.length for episode in episodes),
        truncated=tuple(episode.truncated for episode in episodes),
        successes=successes,
        metrics={key: tuple(episode.metrics[key] for episode in episodes) for key in metric_keys},
    )
