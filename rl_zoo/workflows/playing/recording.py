"""Carries out `record_video`, which films one agent, and `record_training`, which films all models of a run."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.spec import EnvSpec, PlaySpec
from rl_zoo.console import make_printer
from rl_zoo.envs.catalog import find_env, render_modes
from rl_zoo.envs.last_frame import LAST_FRAME
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import CLEANRL_SUFFIX, RunFolder, checkpoint_step, folder_name
from rl_zoo.workflows.playing import frames
from rl_zoo.workflows.playing.loading import Agent, load_agent, locate_model
from rl_zoo.workflows.playing.model_series import titled_models
from rl_zoo.workflows.playing.scoring import play
from rl_zoo.workflows.playing.sessions import is_deterministic, play_session
from rl_zoo.workflows.playing.video import VideoEncoder, video_file


class _FilmedStep(NamedTuple):
    """What an env looks like after one step."""

    frame: np.ndarray  # (height, width, 3)
    fps: float
    score: float  # Of the episode so far, averaged over the envs.


class _VideoFiles(ExitStack):
    """Writes the same frames to several files in one folder, and finishes them when its `with` block ends.

    The files are opened at the first frame, so that an env which cannot draw leaves no folder behind.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__()
        self._paths = paths
        self._encoders: list[VideoEncoder] = []

    def add(self, frame: np.ndarray, fps: float) -> None:
        if not self._encoders:
            with blame("--output-folder"):
                self._paths[0].parent.mkdir(parents=True, exist_ok=True)
                self._encoders = [self.enter_context(video_file(path, fps)) for path in self._paths]
        for encoder in self._encoders:
            encoder.add(frame)


def record_video(agent: Agent, spec: PlaySpec) -> Path:
    """Save a video of `agent` in its run's folder or in `--output-folder`, and return the path of the mp4."""
    folder = _output_folder(agent._saved.folder, spec)
    paths = _with_gif_if_asked(folder / _video_name(agent, spec), spec)
    record(agent, spec, paths)
    make_printer(spec.verbose)(_saved_message(paths))
    return paths[0]


def record(agent: Agent, spec: PlaySpec, paths: Sequence[Path]) -> None:
    """Film a loaded agent for as long as `spec` says, into each of `paths`."""
    with _VideoFiles(paths) as videos, closing(_film(agent, spec)) as steps:
        for step in steps:
            videos.add(step.frame, step.fps)


def record_training(spec: PlaySpec) -> None:
    """Film each model of a run from the same seed, into a video of its own and into one that joins them all."""
    echo = make_printer(spec.verbose)
    frames.prepare_to_render()
    if spec.load_best or spec.load_last_checkpoint or spec.load_checkpoint is not None:
        raise InputError("record_training plays all of a run's models; record_video plays one")
    located = locate_model(spec)
    run = RunFolder.holding(located)
    is_cleanrls = located.suffix == CLEANRL_SUFFIX  # CleanRL saves only a run's last model.
    titles = {located: "Final"} if is_cleanrls else titled_models(run, spec)

    folder = _output_folder(run, spec)
    joined_paths = _with_gif_if_asked(folder / "training.mp4", spec)
    with _VideoFiles(joined_paths) as joined_videos:
        for model, title in titles.items():
            model_spec = replace(spec, path=str(model), verbose=0)
            agent = load_agent(model_spec)
            path = folder / _video_name(agent, spec)
            _record_with_captions(agent, model_spec, title, path, joined_videos)
            echo(_saved_message([path]))
    echo(_saved_message(joined_paths))


def _record_with_captions(agent: Agent, spec: PlaySpec, title: str, path: Path, joined_videos: _VideoFiles) -> None:
    """Film one model under its title and running score, both into `path` and onto the end of `joined_videos`."""
    score_label = "Mean score" if spec.n_envs > 1 else "Score"
    with _VideoFiles([path]) as video, closing(_film(agent, spec)) as steps:
        for step in steps:
            frame = frames.add_caption(step.frame, title, f"{score_label} {step.score:z,.0f}")
            video.add(frame, step.fps)
            joined_videos.add(frame, step.fps)


def _film(agent: Agent, spec: PlaySpec) -> Generator[_FilmedStep, None, None]:
    """Play for as long as `spec` says, and yield each frame. Closing the generator closes the env."""
    _check_recordable(agent._env_spec)
    with play_session(agent, spec, spec.n_envs, render_mode="rgb_array") as env:
        fps = frames.frames_per_second(env, agent._env_spec)
        film = _film_steps if spec.video_episodes is None else _film_episodes
        for frame, score in film(agent, spec, env):
            yield _FilmedStep(frames.with_width(frame, spec.width), fps, score)


def _film_steps(agent: Agent, spec: PlaySpec, env: VecEnv) -> Iterator[tuple[np.ndarray, float]]:
    for _ in islice(play(agent.model, env, is_deterministic(agent, spec)), spec.n_timesteps):
        yield _present_state(env)


def _film_episodes(agent: Agent, spec: PlaySpec, env: VecEnv) -> Iterator[tuple[np.ndarray, float]]:
    """Each episode is shown from its first state, and to its last where there is a single env to draw that."""
    observations = env.reset()
    yield _present_state(env)
    shows_last_states = env.num_envs == 1 and env.has_attr(LAST_FRAME)
    n_episodes = 0
    for finished_episodes in play(agent.model, env, is_deterministic(agent, spec), observations):
        if finished_episodes and shows_last_states:
            yield frames.frame_of(env.get_attr(LAST_FRAME)), finished_episodes[0].score
        n_episodes += len(finished_episodes)
        if n_episodes >= (spec.video_episodes or 0):
            return
        yield _present_state(env)


def _present_state(env: VecEnv) -> tuple[np.ndarray, float]:
    return frames.render_frame(env), float(np.mean(env.get_attr("running_score")))


def _check_recordable(env_spec: EnvSpec) -> None:
    if "rgb_array" not in render_modes(env_spec.id, env_spec.packages):
        raise InputError(f"{env_spec.id} has no render mode rgb_array, so it cannot be recorded")
    is_mujoco = "mujoco" in str(find_env(env_spec.id, env_spec.packages).entry_point)
    if is_mujoco and not frames.can_draw_3d():
        raise InputError("with no display, MuJoCo draws through OSMesa or EGL; on Debian, run: apt install libosmesa6")


def _output_folder(run: RunFolder, spec: PlaySpec) -> Path:
    if spec.output_folder:
        return Path(spec.output_folder).expanduser()
    return run.videos


def _with_gif_if_asked(video: Path, spec: PlaySpec) -> list[Path]:
    if spec.gif:
        return [video, video.with_suffix(".gif")]
    return [video]


def _video_name(agent: Agent, spec: PlaySpec) -> str:
    """The name of an agent's video, such as `best-model-ppo-CartPole-v1-step-0-to-step-1000.mp4`."""
    steps = checkpoint_step(agent.path)
    if steps:
        kind = f"checkpoint-{steps}"
    elif _is_best_model(agent):
        kind = "best-model"
    else:
        kind = "final-model"
    algo, env_id = agent._saved.trained_as
    length = f"episodes-{spec.video_episodes}" if spec.video_episodes else f"step-0-to-step-{spec.n_timesteps}"
    return folder_name(f"{kind}-{algo}-{env_id}-{length}.mp4")


def _is_best_model(agent: Agent) -> bool:
    return agent.path == agent._saved.folder.best_model


def _saved_message(paths: Sequence[Path]) -> str:
    return "Saved " + " and ".join(str(path) for path in paths)
