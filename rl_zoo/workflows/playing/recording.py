"""Videos of one agent, and of a run's progress."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from rl_zoo.config.spec import PlaySpec
from rl_zoo.console import make_printer
from rl_zoo.envs.catalog import find_env, render_modes
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import RunFolder, checkpoint_step, folder_name
from rl_zoo.workflows.playing import frames
from rl_zoo.workflows.playing.loading import Agent, load_agent, locate_model
from rl_zoo.workflows.playing.scoring import play
from rl_zoo.workflows.playing.sessions import is_deterministic, session
from rl_zoo.workflows.playing.video import video_file


def record_video(choice: PlaySpec) -> None:
    frames.prepare_to_render()
    agent = load_agent(choice)
    path = _output_folder(agent._saved.folder, choice) / _file_name(agent, choice)
    paths = _formats(path, choice)
    record(agent, choice, paths)
    make_printer(choice.verbose)(f"Saved {' and '.join(map(str, paths))}")


def record(agent: Agent, choice: PlaySpec, paths: list[Path]) -> None:
    with ExitStack() as stack:
        files = _Files(paths, stack)
        for frame, rate, _ in stack.enter_context(closing(_film(agent, choice))):
            files.add(frame, rate)


def record_training(choice: PlaySpec) -> None:
    """Each checkpoint, then the final and the best model, from the same seed."""
    frames.prepare_to_render()
    if choice.load_best or choice.load_last_checkpoint or choice.load_checkpoint is not None:
        raise InputError("record_training plays all of a run's models; record_video plays one")
    run, say = RunFolder.holding(locate_model(choice)), make_printer(choice.verbose)
    models = [*map(run.checkpoint, run.checkpoint_steps()), run.final_model, run.best_model]
    choices = [replace(choice, path=str(model), verbose=0) for model in models if model.is_file()]
    if not choices:
        raise InputError(f"{run.path} is not a run folder")
    folder = _output_folder(run, choice)
    joined = _formats(folder / "training.mp4", choice)
    with ExitStack() as whole:
        all_parts = _Files(joined, whole)
        for own in choices:
            agent = load_agent(own)
            with ExitStack() as stack:
                part = _Files([path := folder / _file_name(agent, choice)], stack)
                for frame, rate, score in stack.enter_context(closing(_film(agent, own))):
                    frame = frames.captioned(
                        frame, _title(agent), f"{'Mean score' if own.n_envs > 1 else 'Score'} {score:z,.0f}"
                    )
                    part.add(frame, rate)
                    all_parts.add(frame, rate)
            say(f"Saved {path}")
    say(f"Saved {' and '.join(map(str, joined))}")


class _Files:
    """Opened at the first frame, so that an env which cannot draw leaves no folder behind."""

    def __init__(self, paths: list[Path], stack: ExitStack) -> None:
        self._paths, self._stack = paths, stack
        self._writers: list[Callable[[np.ndarray], None]] = []

    def add(self, frame: np.ndarray, rate: float) -> None:
        if not self._writers:
            with blame("--output-folder"):
                self._paths[0].parent.mkdir(parents=True, exist_ok=True)
                self._writers = [self._stack.enter_context(video_file(path, rate)) for path in self._paths]
        for write in self._writers:
            write(frame)


def _film(agent: Agent, choice: PlaySpec) -> Generator[tuple[np.ndarray, float, float], None, None]:
    """After each step: the picture, the frame rate, and the score of the episode so far."""
    spec = agent._env_spec
    if "rgb_array" not in render_modes(spec.id, spec.packages):
        raise InputError(f"{spec.id} has no render mode rgb_array, so it cannot be recorded")
    if "mujoco" in str(find_env(spec.id, spec.packages).entry_point) and not frames.can_draw_3d():
        raise InputError("with no display, MuJoCo draws through OSMesa or EGL; on Debian, run: apt install libosmesa6")
    with session(agent, choice, choice.n_envs, "rgb_array") as env:
        rate = frames.frames_per_second(env, spec)
        for _ in islice(play(agent.model, env, is_deterministic(agent, choice)), choice.n_timesteps):
            yield frames.picture(env), rate, float(np.mean(env.get_attr("running_score")))


def _formats(video: Path, choice: PlaySpec) -> list[Path]:
    return [video, video.with_suffix(".gif")] if choice.gif else [video]


def _output_folder(run: RunFolder, choice: PlaySpec) -> Path:
    return Path(choice.output_folder).expanduser() if choice.output_folder else run.videos


def _file_name(agent: Agent, choice: PlaySpec) -> str:
    steps, (algo, env_id) = checkpoint_step(agent.path), agent._saved.trained_as
    kind = f"checkpoint-{steps}" if steps else "best-model" if _is_best(agent) else "final-model"
    return folder_name(f"{kind}-{algo}-{env_id}-step-0-to-step-{choice.n_timesteps}.mp4")


def _title(agent: Agent) -> str:
    if steps := checkpoint_step(agent.path):
        return f"Step {steps:,}"
    return f"{'Best' if _is_best(agent) else 'Final'}, step {agent.timesteps:,}"


def _is_best(agent: Agent) -> bool:
    return agent.path == agent._saved.folder.best_model
