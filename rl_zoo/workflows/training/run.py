"""The one way to train: a `RunSpec` in, a run folder out."""

import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cloudpickle
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import Logger

from rl_zoo.algorithms.build import choose_class
from rl_zoo.algorithms.ppo.model import describe_core
from rl_zoo.compute.torch_threads import torch_threads
from rl_zoo.config.export import export_spec
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.console import make_printer, on_terminal, progress_bar
from rl_zoo.envs.atari_protocol import atari_protocol, describe_protocol
from rl_zoo.envs.episodes import log_episodes
from rl_zoo.errors import CalledOffError, HubError, TrainingError, blame, describe
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import locked
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.scores import NO_EPISODES, Scores, read_evaluations
from rl_zoo.saving.model_file import check_weights
from rl_zoo.workflows.training.assembly import Assembly, assemble
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.metrics import Tables, open_writers
from rl_zoo.workflows.training.ranks import SyncRanksCallback
from rl_zoo.workflows.training.resume_callback import SaveStateCallback
from rl_zoo.workflows.training.resuming import Resumption
from rl_zoo.workflows.training.run_callback import RunCallback
from rl_zoo.workflows.training.signals import deferred_signals


@dataclass(frozen=True)
class Run:
    """A finished run. `evaluations` maps timesteps to scores; the last is that of the final weights."""

    path: Path
    seed: int
    timesteps: int
    steps_per_second: float
    best_mean_reward: float | None
    evaluations: Mapping[int, Scores]


def train(resolved: ResolvedRun, hooks: RunHooks | None = None) -> Run:
    spec, say = resolved.spec, make_printer(resolved.spec.verbose)
    folder = RunFolder.of(resolved.resume, spec.env) if resolved.resume else None
    if folder and (record := RunRecord.read(folder.record)).has_finished(spec.hp.n_timesteps):
        advice = "" if spec.name else "; a larger -n extends it"
        print(f"{folder.path} has finished already, at {record.timesteps:,} steps{advice}", flush=True)
    else:
        with ExitStack() as stack:
            stack.enter_context(torch_threads(spec.num_threads))
            folder, record = _run(
                resolved, Resumption.open(folder, stack) if folder else None, hooks or RunHooks(), stack
            )
        say(f"Finished {record.timesteps:,} steps at {record.steps_per_second:,.0f} steps/s. Saved in {folder.path}")
        if spec.upload_to:
            _upload(spec, folder)
    evaluations = read_evaluations(folder.evaluations)
    return Run(folder.path, spec.seed, record.timesteps, record.steps_per_second, record.best_mean_reward, evaluations)


def _run(
    resolved: ResolvedRun, resumption: Resumption | None, hooks: RunHooks, stack: ExitStack
) -> tuple[RunFolder, RunRecord]:
    """Whatever bad input can break is built first, so that it leaves no folder behind."""
    spec, saved = resolved.spec, resumption.state if resumption else None
    team = hooks.team
    parts = assemble(spec, stack, warm_start=not saved, team=team)
    record = _new_record(resolved, parts, team.size)
    if resumption:
        record = resumption.carry_on(record)
    writers = open_writers(spec, record, type(parts.model).__name__, stack)

    stop = stack.enter_context(deferred_signals())
    if resumption:
        folder = resumption.folder
    else:
        with blame("--log-folder"):
            folder = RunFolder.claim(spec)
        stack.enter_context(locked(folder, is_new=True))
    record.write(folder.record)
    folder.write_settings(record.settings, shlex.join(sys.orig_argv))
    kept = saved.data["monitors"] if saved else NO_EPISODES
    monitors = log_episodes(parts.env, folder.path, spec.training_env, kept, team.size)
    if team.size > 1:
        hooks.briefed = bool(team.share(cloudpickle.dumps((spec, saved))))
    _introduce(resolved, record, folder, parts.model)
    if resumption:
        make_printer(spec.verbose)(resumption.describe(spec))

    has_bar = spec.progress or (spec.verbose > 0 and on_terminal())
    # Tables would scroll the bar away, so with one they have to be asked for.
    if spec.verbose > 1 or (spec.verbose and (spec.log_interval > 0 or not (has_bar and on_terminal()))):
        writers.append(Tables())
    parts.model.set_logger(Logger(str(folder.path), writers))
    with progress_bar(spec.hp.n_timesteps, has_bar, done=record.timesteps) as show:
        supervisor = RunCallback(spec, folder, record, parts.model, parts.evaluation_env, show, stop, hooks)
        keeper = SaveStateCallback(parts, supervisor, monitors, team, saved)
        exchanges = [SyncRanksCallback(team, monitors)] if team.size > 1 else []
        _supervise(partial(parts.learn, [keeper, *exchanges, supervisor]), supervisor, keeper)
    stop.check()  # It came too late to stop this run, but whatever would follow must not start.
    return folder, record


def _upload(spec: RunSpec, folder: RunFolder) -> None:
    from rl_zoo.workflows.sharing.pushing import push

    try:
        # Trusted, since this very process wrote it.
        push(PlaySpec(path=str(folder.path), organization=spec.upload_to, verbose=spec.verbose, trust_code=True))
    except Exception as error:
        command = shlex.join(["python", "-m", "rl_zoo.push_to_hub", str(folder.path), "-orga", str(spec.upload_to)])
        raise HubError(f"the run is saved, but not pushed: {describe(error)}. To try again: {command}") from error


def _new_record(resolved: ResolvedRun, parts: Assembly, ranks: int) -> RunRecord:
    spec, model = resolved.spec, parts.model
    protocol = atari_protocol(spec.training_env)
    return RunRecord(
        algo=spec.algo,
        env=spec.env,
        seed=spec.seed,
        core="fast" if parts.uses_core else "sb3",
        name=spec.name,
        ranks=ranks,
        overridden=resolved.overridden,
        device=str(model.device),
        num_threads=torch.get_num_threads(),
        atari=protocol.summary() if protocol else None,
        total_timesteps=spec.hp.n_timesteps,
        parent_run=spec.trained_agent and str(Path(spec.trained_agent).parent),
        settings=export_spec(spec),
    )


def _introduce(resolved: ResolvedRun, record: RunRecord, folder: RunFolder, model: BaseAlgorithm) -> None:
    spec, say = resolved.spec, make_printer(resolved.spec.verbose)
    core = "the fast PPO core" if record.core == "fast" else "SB3"
    budget = f"{spec.hp.n_timesteps:,} steps"
    say(f"Training {spec.algo} on {spec.env} for {budget} with {core}: seed {spec.seed}, {record.device}")
    if "core" in resolved.automatic and (obstacle := choose_class(spec)[1]):
        say(f"Using SB3's loop, because {obstacle}")
    if spec.device == "auto" and torch.cuda.is_available() and record.device == "cpu":
        say("Staying on the CPU, where a small MLP trains faster; --device cuda takes the GPU")
    if record.core == "fast":
        say(describe_core(model, spec.training_env.groups))
    if spec.trained_agent and not resolved.resume:
        say(f"Starting from {spec.trained_agent}, with its settings")
    if resolved.entry:
        say(f"Hyperparameters: entry {resolved.entry.name} of {resolved.entry.source}")
    if protocol := describe_protocol(spec.training_env):
        say(protocol)
    say(f"Run folder: {folder.path}")


def _supervise(learn: Callable[[], None], supervisor: RunCallback, keeper: SaveStateCallback) -> None:
    """However learning ends, keep the weights if they are sound, and record how it ended."""
    folder, stop, model = supervisor.folder, supervisor.stop, supervisor.model
    last_model_step = max(keeper.saved_step, 0)
    try:
        try:
            learn()
        except Exception:
            stop.check()  # A signal to the whole process group may show up first as a dead simulator.
            check_weights(model)  # NaN there shows up first as an error in torch or in the env.
            raise
        stop.cancel_deadline()
        supervisor.save_final()
        last_model_step = model.num_timesteps
        keeper.save_last()
        supervisor.evaluate_final()
    except BaseException as error:
        stop.cancel_deadline()
        if model.num_timesteps > last_model_step and not stop.is_urgent:
            try:
                supervisor.save_final()
            except (TrainingError, OSError) as failure:
                if describe(failure) != describe(error):
                    error.add_note(f"No final model: {describe(failure)}")
        with suppress(OSError):
            supervisor.close_record(
                "interrupted" if isinstance(error, KeyboardInterrupt | CalledOffError) else "failed", describe(error)
            )
        if kept := folder.newest_model():
            error.add_note(f"The last good model is {kept}")
        if keeper.saved_step >= 0:
            ranks = supervisor.record.ranks
            starter = ["torchrun", "--standalone", f"--nproc-per-node={ranks}"] if ranks > 1 else ["python"]
            command = shlex.join([*starter, "-m", "rl_zoo.train", "--resume", str(folder.path)])
            error.add_note(f"To resume from step {keeper.saved_step:,}: {command}")
        raise
    supervisor.close_record("finished")
