"""The one way to train: resolved settings in, a run folder out."""

import shlex
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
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
from rl_zoo.console import can_show_bar, listening, make_printer, progress_bar, warn
from rl_zoo.envs.atari_protocol import atari_protocol
from rl_zoo.envs.backends.reporting import log_episodes, unseen_metrics
from rl_zoo.envs.stalls import reporting_stalls
from rl_zoo.errors import HubError, InputError, TrainingError, blame, describe, without_passwords
from rl_zoo.runs.annotations import annotate, save_record
from rl_zoo.runs.copies import note_place
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import locked
from rl_zoo.runs.message_log import MessageLog
from rl_zoo.runs.progress import ProgressFile
from rl_zoo.runs.reading import read_run
from rl_zoo.runs.record import RunRecord, git_state
from rl_zoo.runs.run import Run, run_of
from rl_zoo.runs.scores import NO_EPISODES
from rl_zoo.runs.source import hashes_of, latest_hashes, write_copies
from rl_zoo.source.files import SourceFile
from rl_zoo.workflows.training.assembly import Assembly, assemble
from rl_zoo.workflows.training.backend_choice import hint_at_workers
from rl_zoo.workflows.training.early_stopping import score_listeners
from rl_zoo.workflows.training.ending import learn_and_finish
from rl_zoo.workflows.training.evaluator import Evaluator
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.introduction import introduction
from rl_zoo.workflows.training.logs import ConsoleWriter, ProgressWriter, RunLogger, open_writers
from rl_zoo.workflows.training.model_files import ModelFiles
from rl_zoo.workflows.training.original import Original
from rl_zoo.workflows.training.planning import check_devices
from rl_zoo.workflows.training.resume_callback import SaveStateCallback
from rl_zoo.workflows.training.resuming import Resumption
from rl_zoo.workflows.training.run_callback import RunCallback
from rl_zoo.workflows.training.signals import deferred_signals
from rl_zoo.workflows.training.sync_ranks import SyncRanksCallback
from rl_zoo.workflows.training.users_code import source_of


def train(resolved: ResolvedRun, hooks: RunHooks | None = None) -> Run:
    """Train a new run, or go on with the one that `resolved.resume` names."""
    spec = resolved.spec
    if resolved.resume:
        folder = RunFolder.of(resolved.resume, spec.env)
        record = RunRecord.read(folder.record)
        if record.has_finished(spec.hp.n_timesteps):
            advice = "" if spec.name else "; a larger -n extends it"
            make_printer(verbose=1)(f"{folder.path} has finished already, at {record.timesteps:,} steps{advice}")
            return run_of(read_run(folder))

    check_devices(spec)
    log = MessageLog()
    with _keeping_messages(log):
        with ExitStack() as stack:
            stack.enter_context(torch_threads(spec.num_threads))
            stack.enter_context(reporting_stalls())
            folder, record = _train_in_folder(resolved, hooks or RunHooks(), log, stack)
        speed = f"{record.steps_per_second:,.0f} steps/s"
        make_printer(spec.verbose)(f"Finished {record.timesteps:,} steps at {speed}. Saved in {folder.path}")
    if spec.upload_to:
        _upload(spec, folder)
    return run_of(read_run(folder))


@contextmanager
def _keeping_messages(log: MessageLog) -> Iterator[None]:
    """Give `log` the messages of the block, and whatever ends it early. Of a surprise, that is the whole traceback."""
    try:
        with listening(log.add):
            yield
    except (InputError, TrainingError, KeyboardInterrupt) as error:
        log.add("\n".join([describe(error), *getattr(error, "__notes__", ())]))
        raise
    except Exception as error:
        log.add(without_passwords("".join(traceback.format_exception(error))))
        raise


def _train_in_folder(
    resolved: ResolvedRun, hooks: RunHooks, log: MessageLog, stack: ExitStack
) -> tuple[RunFolder, RunRecord]:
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
    source = source_of(resolved)
    record = _new_record(replace(resolved, spec=with_policy(resolved.spec, policy)), assembly, source)
    if resolved.like and not resumption:
        original = Original.open(resolved.like)
        record.overridden = original.overridden_with(resolved.merged)
        for obstacle in original.obstacles(record):
            warn(f"the weights may differ from those of {resolved.like}: {obstacle}")
    earlier_tensorboard = None
    if resumption:
        record = resumption.add_past_to(record, resolved.command)
        earlier_tensorboard = resumption.record.tensorboard
    writers = open_writers(spec, record, type(assembly.model).__name__, earlier_tensorboard, stack)

    stop = stack.enter_context(deferred_signals())
    folder = resumption.folder if resumption else _claim_folder(spec, stack)
    _describe_in_folder(folder, record, resolved, source)
    log.open(folder.log, record.timesteps, lambda: assembly.model.num_timesteps)
    progress = ProgressWriter(ProgressFile(folder.progress, spec.hp.n_timesteps, record.timesteps), assembly.model)
    writers.append(stack.enter_context(closing(progress)))
    hooks.on_start(folder.path)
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


def _describe_in_folder(folder: RunFolder, record: RunRecord, resolved: ResolvedRun, source: list[SourceFile]) -> None:
    """Write what the run is: its record, its settings and its code."""
    note_place(folder, record)
    save_record(folder, record)
    if resolved.resume and (resolved.tags or resolved.note is not None):
        annotate(folder, add=resolved.tags, note=resolved.note)
    folder.write_settings(record.settings, resolved.command)
    if latest_hashes(record) == hashes_of(source):  # A run that release 0.1 began has none.
        write_copies(folder, record, source)


def _new_record(resolved: ResolvedRun, assembly: Assembly, source: list[SourceFile]) -> RunRecord:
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
        tags=list(resolved.tags),
        note=resolved.note or None,
        source=hashes_of(source),
        like=str(resolved.like) if resolved.like else None,
        ranks=assembly.ranks.size,
        overridden=resolved.overridden,
        requested=dict(resolved.requested),
        device=str(assembly.model.device),
        num_threads=torch.get_num_threads(),
        atari=protocol.summary() if protocol else None,
        total_timesteps=spec.hp.n_timesteps,
        parent_run=str(Path(spec.trained_agent).parent) if spec.trained_agent else None,
        settings=export_spec(spec),
        **git_state(),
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
