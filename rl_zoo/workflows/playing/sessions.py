"""Sets up a loaded agent to play, and carries out `evaluate`, which scores it, and `enjoy`, which shows it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rl_zoo.compute.randomness import own_randomness
from rl_zoo.compute.torch_threads import torch_threads
from rl_zoo.config.spec import PlaySpec
from rl_zoo.console import make_printer, progress_bar
from rl_zoo.envs.atari_protocol import describe_protocol
from rl_zoo.envs.backends.reporting import log_episodes, unseen_metrics
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.scores import Scores, format_metric
from rl_zoo.workflows.playing.loading import Agent, load_agent, locate_model
from rl_zoo.workflows.playing.scoring import Episode, play, score_episodes, to_scores
from rl_zoo.workflows.playing.window import Window, choose_rendering

_STEPS_PER_PROGRESS_UPDATE = 50


def is_deterministic(agent: Agent, spec: PlaySpec) -> bool:
    """Whether to take the most likely actions: as the flags say, or else as is usual for the agent's env."""
    if spec.deterministic is None:
        return agent.deterministic
    return spec.deterministic


@contextmanager
def play_session(agent: Agent, spec: PlaySpec, n_envs: int, render_mode: str | None = None) -> Iterator[VecEnv]:
    """Yield the agent's env, with torch's threads and all random generators set as `spec` says until it is closed."""
    with (
        torch_threads(spec.num_threads),
        own_randomness(agent.model, spec.seed),
        closing(agent.make_env(n_envs, spec.seed, render_mode)) as env,
    ):
        if agent.model.use_sde:
            # gSDE's noise is drawn again, so that it depends on the seed alone.
            agent.model.policy.reset_noise()  # type: ignore[operator]
        _announce(agent, spec)
        yield env


def _announce(agent: Agent, spec: PlaySpec) -> None:
    echo = make_printer(spec.verbose)
    actions = "deterministic" if is_deterministic(agent, spec) else "sampled"
    age = f" at {agent.timesteps:,} steps" if agent.timesteps else ""  # Some of CleanRL's files do not say.
    echo(f"Loaded {agent.path}: {agent.algo} on {agent.env_id}{age}, {actions} actions")
    protocol = describe_protocol(agent._env_spec)
    if protocol:
        echo(protocol)


def evaluate(agent: Agent, spec: PlaySpec) -> Scores:
    """Score the agent on `spec.episodes` whole episodes."""
    n_envs = min(spec.n_envs, spec.episodes)
    with play_session(agent, spec, n_envs) as env:
        scores = score_episodes(agent.model, env, spec.episodes, is_deterministic(agent, spec))
        unseen_metrics(env).warn()
        return scores


def evaluate_checkpoints(spec: PlaySpec) -> Iterator[tuple[int, Scores]]:
    """Yield the step and the scores of each checkpoint of the run that `spec` names."""
    if spec.load_best or spec.load_last_checkpoint or spec.load_checkpoint is not None:
        raise InputError("--all-checkpoints scores them all, so choose no single model")
    run = RunFolder.holding(locate_model(spec))
    if not run.checkpoint_steps():
        raise InputError(f"{run.path} has no checkpoints; train with --save-freq to get them")
    for steps in run.checkpoint_steps():
        one_model = replace(spec, path=str(run.checkpoint(steps)), verbose=0)
        yield steps, evaluate(load_agent(one_model), one_model)


def enjoy(agent: Agent, spec: PlaySpec) -> None:
    """Play `spec.n_timesteps` steps, in a window if there can be one, and print the scores however play ends."""
    echo = make_printer(spec.verbose)
    render_mode = _choose_render_mode(agent, spec)
    episodes: list[Episode] = []
    n_steps = 0
    with ExitStack() as stack:
        env = stack.enter_context(play_session(agent, spec, spec.n_envs, render_mode))
        normalizer = unwrap_vec_normalize(env) if spec.norm_reward else None
        if normalizer:
            normalizer.norm_reward = True
        if spec.reward_log:
            with blame("--reward-log"):
                log_episodes(env, Path(spec.reward_log).expanduser(), agent._env_spec)
        window = None
        if render_mode == "rgb_array":
            window = stack.enter_context(closing(Window(env, agent._env_spec)))
        # This runs on Ctrl-C too, after the progress bar has ended and while the env is still open.
        stack.callback(lambda: print(_describe_result(episodes, env, n_steps)))
        show_progress = stack.enter_context(progress_bar(spec.n_timesteps, spec.progress))

        steps = play(agent.model, env, is_deterministic(agent, spec))
        for finished_episodes in islice(steps, spec.n_timesteps):
            n_steps += 1
            for episode in finished_episodes:
                episodes.append(episode)
                echo(_describe_episode(episode, number=len(episodes), is_normalised=normalizer is not None))
            if n_steps % _STEPS_PER_PROGRESS_UPDATE == 0 or n_steps == spec.n_timesteps:
                show_progress(n_steps, "")
            if window:
                window.draw()
                if window.was_closed():
                    break


def _choose_render_mode(agent: Agent, spec: PlaySpec) -> str | None:
    """The render mode for `enjoy`. If a window is wanted but cannot be had, this says why."""
    if spec.no_render:
        return None
    rendering = choose_rendering(agent._env_spec)
    if rendering.obstacle:
        echo = make_printer(spec.verbose)
        echo(f"Playing without a window: {rendering.obstacle}")
    return rendering.mode


def _describe_episode(episode: Episode, number: int, is_normalised: bool) -> str:
    reward = f"{episode.score:.2f}"
    if is_normalised:
        reward += f" (normalised {episode.wrapped_return:.2f})"
    metrics = "".join(f", {key} {format_metric(value)}" for key, value in episode.metrics.items())
    return f"Episode {number}: reward {reward}, length {episode.length}{metrics}"


def _describe_result(episodes: list[Episode], env: VecEnv, n_steps: int) -> str:
    if episodes:
        return f"Result: {to_scores(episodes)}"
    text = f"Result: no episode ended in {n_steps:,} steps"
    with suppress(Exception):  # After an error or Ctrl-C, the env may be in no state to answer.
        running_scores = [f"{score:.2f}" for score in env.get_attr("running_score")]
        text += f"; reward so far {', '.join(running_scores)}"
    return text
