"""The one way to train: a `RunSpec` in, a run folder out."""

import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.agents.archive import SavedAgent
from rl_zoo.agents.build import build_model, check_fits, choose_class, load_weights
from rl_zoo.agents.normalization import write_statistics
from rl_zoo.agents.ppo import PPO, describe_core
from rl_zoo.config.export import export_spec
from rl_zoo.config.resolve import Resolved
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import Component, thaw
from rl_zoo.envs.atari_protocol import atari_protocol, describe_protocol
from rl_zoo.envs.episodes import log_episodes
from rl_zoo.envs.factory import close_env, make_env
from rl_zoo.errors import InputError, TrainingError, blame, describe
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.scores import Scores
from rl_zoo.workflows.display import on_terminal, progress_bar, speaker
from rl_zoo.workflows.episodes import own_randomness
from rl_zoo.workflows.metrics import Tables, tensorboard_writer, wandb_writer
from rl_zoo.workflows.signals import deferred_signals
from rl_zoo.workflows.supervisor import Supervisor
from rl_zoo.workflows.threads import torch_threads


@dataclass(frozen=True)
class Run:
    """A finished run. `evaluations` maps timesteps to scores; the last is that of the final weights."""

    path: Path
    seed: int
    timesteps: int
    steps_per_second: float
    best_mean_reward: float | None
    evaluations: Mapping[int, Scores]


def train(resolved: Resolved) -> Run:
    """Whatever bad input can break is built first, so that it leaves no folder behind."""
    spec, say = resolved.spec, speaker(resolved.spec.verbose)
    settings = export_spec(spec)
    with ExitStack() as stack:
        stack.enter_context(torch_threads(spec.num_threads))
        model, evaluation_env = _build(spec, stack)
        callbacks = [_callback(component) for component in spec.hp.callback]
        writers = _writers(spec, settings, model, stack)
        record = _new_record(spec, model)

        check_signals = stack.enter_context(deferred_signals())
        with blame("--log-folder"):
            folder = RunFolder.claim(spec)
        record.write(folder.record)
        folder.write_settings(settings, shlex.join(sys.orig_argv))
        assert model.env is not None
        log_episodes(model.env, folder.path, spec.training_env)
        _introduce(resolved, record, folder, model)

        has_bar = spec.progress or (spec.verbose > 0 and on_terminal())
        # Tables would scroll the bar away, so with one they have to be asked for.
        if spec.verbose > 1 or (spec.verbose and (spec.log_interval > 0 or not (has_bar and on_terminal()))):
            writers.append(Tables())
        model.set_logger(Logger(str(folder.path), writers))
        with progress_bar(spec.hp.n_timesteps, has_bar) as show:
            supervisor = Supervisor(spec, settings, folder, record, model, evaluation_env, show, check_signals)
            _supervise(partial(_learn, spec, model, [supervisor, *callbacks]), supervisor, folder, check_signals)
    say(f"Finished {record.timesteps:,} steps at {record.steps_per_second:,.0f} steps/s. Saved in {folder.path}")
    return Run(
        folder.path, spec.seed, record.timesteps, record.steps_per_second, record.best_mean_reward, supervisor.history
    )


def _build(spec: RunSpec, stack: ExitStack) -> tuple[BaseAlgorithm, VecEnv | None]:
    # ARS plays one env at a time, and takes `n_envs` as its number of worker processes.
    env_spec = replace(spec.training_env, n_envs=1) if spec.algo == "ars" else spec.training_env
    set_random_seed(spec.seed)  # Some envs draw from the global generators as they are made.
    env = make_env(env_spec, spec.seed, spec.num_threads)
    stack.callback(close_env, env)
    model = build_model(spec, env)
    if spec.trained_agent:
        with blame(f"-i: {spec.trained_agent} does not fit this run"):
            _warm_start(model, env, Path(spec.trained_agent), spec.truncate_last_trajectory)
    if spec.eval_freq <= 0:
        return model, None
    with own_randomness(model, spec.seed):
        evaluation_env = make_env(spec.evaluation_env, spec.seed, spec.num_threads)
    stack.callback(close_env, evaluation_env)
    with blame("--eval-env-kwargs"):
        check_fits(model, evaluation_env)
    return model, evaluation_env


def _warm_start(model: BaseAlgorithm, env: VecEnv, path: Path, truncate_last_trajectory: bool) -> None:
    load_weights(model, path)
    if statistics := SavedAgent.read(path).statistics:
        write_statistics(env, statistics)
    buffer = RunFolder.at(path.parent).replay_buffer
    if buffer.is_file() and hasattr(model, "load_replay_buffer"):
        model.load_replay_buffer(buffer, truncate_last_trajectory)
        if (saved_envs := model.replay_buffer.n_envs) != env.num_envs:  # type: ignore[attr-defined]
            raise InputError(f"{buffer.name} needs n_envs: {saved_envs}")


def _callback(component: Component) -> BaseCallback:
    with blame(f"callback {component.target}"):
        target = component.target.load()
        callback = target if isinstance(target, BaseCallback) else target(**thaw(component.kwargs))
        if not isinstance(callback, BaseCallback):
            raise InputError("is not an SB3 callback; subclass BaseCallback")
        return callback


def _writers(spec: RunSpec, settings: Mapping[str, Any], model: BaseAlgorithm, stack: ExitStack) -> list[KVWriter]:
    writers = [stack.enter_context(wandb_writer(spec, settings))] if spec.track else []
    if spec.tensorboard_log:
        writers.append(tensorboard_writer(spec.tensorboard_log, spec.env, type(model).__name__))
        stack.callback(writers[-1].close)
    return writers


def _new_record(spec: RunSpec, model: BaseAlgorithm) -> RunRecord:
    protocol = atari_protocol(spec.training_env)
    return RunRecord(
        algo=spec.algo,
        env=spec.env,
        seed=spec.seed,
        core="fast" if isinstance(model, PPO) and not choose_class(spec)[1] else "sb3",
        device=str(model.device),
        num_threads=torch.get_num_threads(),
        atari=protocol.summary() if protocol else None,
        total_timesteps=spec.hp.n_timesteps,
        parent_run=spec.trained_agent and str(Path(spec.trained_agent).parent),
    )


def _introduce(resolved: Resolved, record: RunRecord, folder: RunFolder, model: BaseAlgorithm) -> None:
    spec, say = resolved.spec, speaker(resolved.spec.verbose)
    core = "the fast PPO core" if record.core == "fast" else "SB3"
    budget = f"{spec.hp.n_timesteps:,} steps"
    say(f"Training {spec.algo} on {spec.env} for {budget} with {core}: seed {spec.seed}, {record.device}")
    if obstacle := choose_class(spec)[1]:
        say(f"Using SB3's loop, because {obstacle}")
    if spec.device == "auto" and torch.cuda.is_available() and record.device == "cpu":
        say("Staying on the CPU, where a small MLP trains faster; --device cuda takes the GPU")
    if record.core == "fast":
        say(describe_core(model, spec.training_env.groups))
    if spec.trained_agent:
        say(f"Starting from {spec.trained_agent}, with its settings")
    if resolved.entry:
        say(f"Hyperparameters: entry {resolved.entry.name} of {resolved.entry.source}")
    if protocol := describe_protocol(spec.training_env):
        say(protocol)
    say(f"Run folder: {folder.path}")


def _learn(spec: RunSpec, model: BaseAlgorithm, callbacks: list[BaseCallback]) -> None:
    options: dict[str, Any] = {}
    if spec.log_interval != -1:
        options["log_interval"] = spec.log_interval if spec.log_interval > 0 else None
    with ExitStack() as stack:
        if spec.algo == "ars" and spec.hp.n_envs > 1:
            from sb3_contrib.common.vec_env import AsyncEval

            one_env = replace(spec.training_env, n_envs=1, backend="dummy")
            makers = [partial(make_env, one_env, spec.seed + index, 1) for index in range(spec.hp.n_envs)]
            options["async_eval"] = workers = AsyncEval(makers, model.policy)  # type: ignore[arg-type]
            stack.callback(close_env, workers)  # type: ignore[arg-type]
        model.learn(spec.hp.n_timesteps, callbacks, **options)


def _supervise(
    learn: Callable[[], None], supervisor: Supervisor, folder: RunFolder, check_signals: Callable[[], None]
) -> None:
    """However learning ends, keep the weights if they are sound, and record how it ended."""
    saved = False
    try:
        try:
            learn()
        except Exception:
            check_signals()  # A signal to the whole process group shows up first as a dead worker.
            raise
        supervisor.save_final()
        saved = True
        supervisor.evaluate_final()
    except BaseException as error:
        if not saved and supervisor.model.num_timesteps:
            try:
                supervisor.save_final()
            except (TrainingError, OSError) as failure:
                error.add_note(f"No final model: {describe(failure)}")
        stopped = isinstance(error, KeyboardInterrupt)
        with suppress(OSError):
            supervisor.close_record("interrupted" if stopped else "failed", describe(error))
        if kept := folder.newest_model():
            error.add_note(f"The last good model is {kept}")
        raise
    supervisor.close_record("finished")
