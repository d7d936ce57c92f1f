"""One run under `torchrun`. Rank 0 plans it and writes all files, so the others need no shared file system."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import timedelta

import cloudpickle
import torch
from stable_baselines3.common.logger import Logger
from torch import distributed

from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.compute.torch_threads import torch_threads
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.catalog import find_env
from rl_zoo.errors import TrainingError
from rl_zoo.workflows.training.assembly import assemble
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.resume_callback import ResumeCallback
from rl_zoo.workflows.training.run import train
from rl_zoo.workflows.training.signals import deferred_signals
from rl_zoo.workflows.training.sync_ranks import SyncRanksCallback

# This long, since the others wait while rank 0 evaluates. A dead rank is noticed at once.
_TIMEOUT = timedelta(hours=2)


def is_distributed() -> bool:
    """Whether torchrun started this process as one of several."""
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def train_together(plan: Callable[[], ResolvedRun]) -> None:
    """Take this process's part in the run. Only rank 0 calls `plan`, so that bad input is reported once."""
    ranks = _join_ranks()
    if ranks.rank == 0:
        _lead(plan, ranks)
    else:
        _follow(ranks)
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _ranks_on_this_machine() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _join_ranks() -> ProcessGroup:
    n_gpus = torch.cuda.device_count()
    if n_gpus:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % n_gpus)
    # NCCL cannot put two ranks on one GPU, and gloo takes CUDA tensors too.
    has_a_gpu_each = n_gpus >= _ranks_on_this_machine()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_a_gpu_each else "gloo", timeout=_TIMEOUT)
    object_group = distributed.new_group(backend="gloo", timeout=_TIMEOUT)
    return ProcessGroup(distributed.get_rank(), distributed.get_world_size(), object_group)


def _lead(plan: Callable[[], ResolvedRun], ranks: ProcessGroup) -> None:
    hooks = RunHooks(ranks=ranks)
    try:
        resolved = plan()
        if resolved.spec.num_threads <= 0:
            share_of_cores = max(usable_cores() // _ranks_on_this_machine(), 1)
            resolved = replace(resolved, spec=replace(resolved.spec, num_threads=share_of_cores))
        train(resolved, hooks)
    finally:
        if not hooks.has_briefed_ranks:  # Bad input, or a run that has finished already. The others still wait.
            with suppress(TrainingError):
                ranks.broadcast(None)
            distributed.destroy_process_group()  # Left to the interpreter's exit, gloo's threads may abort it.


def _follow(ranks: ProcessGroup) -> None:
    """Train on this rank's share of the envs, with no evaluation, no logs and no files."""
    briefing: bytes | None = ranks.broadcast(None)
    if briefing is None:
        return
    spec, saved = cloudpickle.loads(briefing)
    find_env(spec.env, spec.gym_packages)  # This imports the packages that register it.
    with ExitStack() as stack:
        stack.enter_context(torch_threads(spec.num_threads))
        assembly = assemble(replace(spec, eval_freq=-1), stack, warm_start=False, ranks=ranks)
        assembly.model.set_logger(Logger(None, []))
        resume_callback = ResumeCallback(assembly, stack.enter_context(deferred_signals()), saved)
        assembly.learn([resume_callback, SyncRanksCallback(ranks, monitors=None)])
        resume_callback.save_last_state()
