"""The one way to train: resolved settings in, a run folder out."""

import shlex
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cloudpickle
import torch
from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.algorithms.registry import registered_class_name
from rl_zoo.compute.torch_threads import torch_threads
from rl_zoo.config.export import export_spec
from rl_zoo.config.resolve import ResolvedRun, with_policy
from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.console import can_show_bar, make_printer, progress_bar
from rl_zoo.envs.atari_protocol import atari_protocol
from rl_zoo.envs.episodes import log_episodes, unseen_metrics
from rl_zoo.envs.stalls import reporting_stalls
from rl_zoo.errors import HubError, blame, describe
from rl_zoo.runs.copies import note_place
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import locked
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.scores import NO_EPISODES, Scores, read_evaluations
from rl_zoo.workflows.training.assembly import Assembly, assemble
from rl_zoo.workflows.training.backend_choice import hint_at_workers
from rl_zoo.workflows.training.early_stopping import score_listeners
from rl_zoo.workflows.training.ending import learn_and_finish
from rl_zoo.workflows.training.evaluator import Evaluator
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.introduction import introduction
from rl_zoo.workflows.training.logs import ConsoleWriter, RunLogger, open_writers
from rl_zoo.workflows.training.model_files import ModelFiles
from rl_zoo.workflows.training.planning import check_devices
from rl_zoo.workflows.training.resume_callback import SaveStateCallback
from rl_zoo.workflows.training.resuming import Resumption
from rl_zoo.workflows.training.run_callback import RunCallback
from rl_zoo.workflows.training.signals import deferred_signals
from rl_zoo.workflows.training.sync_ranks import SyncRanksCallback


@dataclass(frozen=True)
class Run:
    """A finished run. `evaluations` maps timesteps to scores, and the last is that of the final weights."""

    path: Path
    seed: int
    timesteps: int
    steps_per_second: float
    best_mean_reward: float | None
    evaluations: Mapping[int, Scores]


def train(resolved: ResolvedRun, hooks: RunHooks | None = None) -> Run:
    """Train a new run, or go on with the one that `resolved.resume` names."""
    spec = resolved.spec
    if resolved.resume:
        folder = RunFolder.of(resolved.resume, spec.env)
        record = RunRecord.read(folder.record)
        if record.has_finished(spec.hp.n_timesteps):
            advice = "" if spec.name else "; a larger -n extends it"
            make_printer(verbose=1)(f"{folder.path} has finished already, at {record.timesteps:,} steps{advice}")
            return _outcome(spec, folder, record)

    check_devices(spec)
    with ExitStack() as stack:
        stack.enter_context(torch_threads(spec.num_threads))
        stack.enter_context(reporting_stalls())
        folder, record = _train_in_folder(resolved, hooks or RunHooks(), stack)
    speed = f"{record.steps_per_second:,.0f} steps/s"
    make_printer(spec.verbose)(f"Finished {record.timesteps:,} steps at {speed}. Saved in {folder.path}")
    if spec.upload_to:
        _upload(spec, folder)
    return _outcome(spec, folder, record)


def _train_in_folder(resolved: ResolvedRun, hooks: RunHooks, stack: ExitStack) -> tuple[RunFolder, RunRecord]:
    spec = resolved.spec
    ranks = hooks.ranks
    resumption = Resumption.open(RunFolder.of(resolved.resume, spec.env), stack) if resolved.resume else None
    saved = resumption.state if resumption else None
    if resumption:
        spec = resumption.with_recorded_backend(spec)

    # Whatever bad input can break is built first, so that it leaves no folder behind.
    assembly = assemble(spec, stack, warm_start=saved is None, ranks=ranks)
    policy = str(assembly.spec.hp.policy)
    spec = with_policy(spec, policy)
    record = _new_record(replace(resolved, spec=with_policy(resolved.spec, policy)), assembly)
    earlier_tensorboard = None
    if resumption:
        record = resumption.add_past_to(record)
        earlier_tensorboard = resumption.record.tensorboard
    writers = open_writers(spec, record, type(assembly.model).__name__, earlier_tensorboard, stack)

    stop = stack.enter_context(deferred_signals())
    folder = resumption.folder if resumption else _claim_folder(spec, stack)
    note_place(folder, record)
    record.write(folder.record)
    folder.write_settings(record.settings, shlex.join(sys.orig_argv))
    episodes_so_far = saved.data["monitors"] if saved else NO_EPISODES
    monitors = log_episodes(assembly.env, folder.path, spec.training_env, episodes_so_far, ranks.size)
    if ranks.size > 1:
        settled_spec = replace(spec, vec_env=assembly.spec.vec_env)
        ranks.broadcast(cloudpickle.dumps((settled_spec, saved)))  # See `launching/distributed.py` for the other end.
        hooks.has_briefed_ranks = True

    show = make_printer(spec.verbose)
    for line in introduction(resolved, assembly, folder):
        show(line)
    if resumption:
        show(resumption.describe(spec))
    if spec.vec_env == "auto" and assembly.spec.vec_env == "dummy":
        hint_at_workers(assembly.spec, assembly.env, show)
    if _shows_tables(spec):
        writers.append(ConsoleWriter())
    assembly.model.set_logger(RunLogger(folder.path, writers, assembly.model, unseen_metrics(assembly.env)))

    with progress_bar(spec.hp.n_timesteps, _shows_bar(spec), done=record.timesteps) as show_progress:
        files = ModelFiles(assembly.model, spec, folder, record)
        evaluator = Evaluator(files, assembly.env, assembly.evaluation_env, score_listeners(assembly.user_callbacks))
        run_callback = RunCallback(files, evaluator, show_progress, stop, hooks)
        state_callback = SaveStateCallback(assembly, run_callback, monitors, saved)
        callbacks: list[BaseCallback] = [state_callback]
        if ranks.size > 1:
            callbacks.append(SyncRanksCallback(ranks, monitors, is_warm_start=bool(spec.trained_agent) and not saved))
        callbacks.append(run_callback)
        learn_and_finish(partial(assembly.learn, callbacks), run_callback, state_callback)
    stop.check()  # A signal came too late to stop this run, but whatever would follow must not start.
    return folder, record


def _claim_folder(spec: RunSpec, stack: ExitStack) -> RunFolder:
    with blame("--log-folder"):
        folder = RunFolder.claim(spec)
    stack.enter_context(locked(folder, is_new=True))
    return folder


def _new_record(resolved: ResolvedRun, assembly: Assembly) -> RunRecord:
    spec = resolved.spec
    protocol = atari_protocol(spec.training_env)
    return RunRecord(
        algo=spec.algo,
        env=spec.env,
        seed=spec.seed,
        core=assembly.core.name,
        vec_env=assembly.spec.vec_env,
        registered_class=registered_class_name(spec.algo),
        name=spec.name,
        ranks=assembly.ranks.size,
        overridden=resolved.overridden,
        requested=dict(resolved.requested),
        device=str(assembly.model.device),
        num_threads=torch.get_num_threads(),
        atari=protocol.summary() if protocol else None,
        total_timesteps=spec.hp.n_timesteps,
        parent_run=str(Path(spec.trained_agent).parent) if spec.trained_agent else None,
        settings=export_spec(spec),
    )


def _shows_bar(spec: RunSpec) -> bool:
    return spec.progress or (spec.verbose > 0 and can_show_bar())


def _shows_tables(spec: RunSpec) -> bool:
    """SB3's tables would scroll the progress bar away, so beside it they have to be asked for."""
    if spec.verbose == 0:
        return False
    was_asked_for = spec.verbose > 1 or spec.log_interval > 0
    return was_asked_for or not can_show_bar()


def _upload(spec: RunSpec, folder: RunFolder) -> None:
    from rl_zoo.workflows.sharing.pushing import push

    try:
        # Trusted, since this very process wrote it.
        push(PlaySpec(path=str(folder.path), organization=spec.upload_to, verbose=spec.verbose, trust_code=True))
    except Exception as error:
        command = shlex.join(["python", "-m", "rl_zoo.push_to_hub", str(folder.path), "-orga", str(spec.upload_to)])
        raise HubError(f"the run is saved, but not pushed: {describe(error)}. To try again: {command}") from error


def _outcome(spec: RunSpec, folder: RunFolder, record: RunRecord) -> Run:
    return Run(
        path=folder.path,
        seed=spec.seed,
        timesteps=record.timesteps,
        steps_per_second=record.steps_per_second,
        best_mean_reward=record.best_mean_reward,
        evaluations=read_evaluations(folder.evaluations),
    )
