"""Scoring a loaded agent, and watching it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path

from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rl_zoo.compute.randomness import own_randomness
from rl_zoo.compute.torch_threads import torch_threads
from rl_zoo.config.spec import PlaySpec
from rl_zoo.console import make_printer, progress_bar
from rl_zoo.envs.atari_protocol import describe_protocol
from rl_zoo.envs.episodes import log_episodes
from rl_zoo.errors import blame
from rl_zoo.runs.scores import Scores
from rl_zoo.workflows.playing.loading import Agent
from rl_zoo.workflows.playing.scoring import Episode, play, score_episodes, to_scores
from rl_zoo.workflows.playing.window import Window, choose_render_mode


def evaluate(agent: Agent, choice: PlaySpec) -> Scores:
    with session(agent, choice, min(choice.n_envs, choice.episodes)) as env:
        return score_episodes(agent.model, env, choice.episodes, is_deterministic(agent, choice))


def enjoy(agent: Agent, choice: PlaySpec) -> None:
    """Play a fixed number of steps, and print scores however it ends."""
    say = make_printer(choice.verbose)
    render_mode, obstacle = (None, None) if choice.no_render else choose_render_mode(agent._env_spec)
    if obstacle:
        say(f"Playing without a window: {obstacle}")
    episodes: list[Episode] = []
    steps = 0
    with ExitStack() as stack:
        env = stack.enter_context(session(agent, choice, choice.n_envs, render_mode))
        normalizer = unwrap_vec_normalize(env) if choice.norm_reward else None
        if normalizer:
            normalizer.norm_reward = True
        if choice.reward_log:
            with blame("--reward-log"):
                log_episodes(env, Path(choice.reward_log).expanduser(), agent._env_spec)
        window = stack.enter_context(closing(Window(env, agent._env_spec))) if render_mode == "rgb_array" else None
        stack.callback(lambda: print(_result(episodes, env, steps)))
        show = stack.enter_context(progress_bar(choice.n_timesteps, choice.progress))
        for finished in islice(play(agent.model, env, is_deterministic(agent, choice)), choice.n_timesteps):
            steps += 1
            for episode in finished:
                episodes.append(episode)
                normalised = f" (normalised {episode.paid:.2f})" if normalizer else ""
                say(f"Episode {len(episodes)}: reward {episode.score:.2f}{normalised}, length {episode.length}")
            if steps % 50 == 0 or steps == choice.n_timesteps:
                show(steps, "")
            if window and not window.draw():
                break


def is_deterministic(agent: Agent, choice: PlaySpec) -> bool:
    return agent.deterministic if choice.deterministic is None else choice.deterministic


@contextmanager
def session(agent: Agent, choice: PlaySpec, n_envs: int, render_mode: str | None = None) -> Iterator[VecEnv]:
    say = make_printer(choice.verbose)
    with ExitStack() as stack:
        stack.enter_context(torch_threads(choice.num_threads))
        stack.enter_context(own_randomness(agent.model, choice.seed))
        env = agent.make_env(n_envs, choice.seed, render_mode)
        stack.callback(env.close)
        if agent.model.use_sde:
            agent.model.policy.reset_noise()  # type: ignore[operator]
        actions = "deterministic" if is_deterministic(agent, choice) else "sampled"
        say(f"Loaded {agent.path}: {agent.algo} on {agent.env_id} at {agent.timesteps:,} steps, {actions} actions")
        if protocol := describe_protocol(agent._env_spec):
            say(protocol)
        yield env


def _result(episodes: list[Episode], env: VecEnv, steps: int) -> str:
    if episodes:
        return f"Result: {to_scores(episodes)}"
    text = f"Result: no episode ended in {steps:,} steps"
    with suppress(Exception):  # After an error or Ctrl-C, the env may be in no state to answer.
        text += f"; reward so far {', '.join(f'{score:.2f}' for score in env.get_attr('running_score'))}"
    return text
