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
from rl_zoo.config.spec import RunSpec
from rl_zoo.cpu_count import usable_cores
from rl_zoo.envs.catalog import find_env
from rl_zoo.errors import TrainingError
from rl_zoo.workflows.training.assembly import assemble
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.resume_callback import ResumeCallback
from rl_zoo.workflows.training.run import train
from rl_zoo.workflows.training.signals import deferred_signals
from rl_zoo.workflows.training.sync_ranks import SyncRanksCallback

# The others wait for a message while rank 0 evaluates. gloo notices a dead rank at once, so this may be long.
_OBJECT_TIMEOUT = timedelta(hours=2)
# All ranks start an update together, and NCCL notices a dead one only when this runs out.
_GRADIENT_TIMEOUT = timedelta(minutes=10)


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
    """Each rank takes a GPU by its index on this machine, which is then what `--device cuda` means."""
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    distributed.init_process_group("gloo", timeout=_OBJECT_TIMEOUT)
    return ProcessGroup(distributed.get_rank(), distributed.get_world_size())


def _with_tensor_group(ranks: ProcessGroup, spec: RunSpec | None) -> ProcessGroup:
    """Add the group that averages gradients. Only rank 0 gives a `spec`, and only if its input was good."""
    learning_device = ranks.broadcast((spec.learner_device or spec.device) if spec else None)
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    backend = gradient_backend(learning_device or "cpu", n_gpus, _ranks_on_this_machine())
    if "gloo" in ranks.all_gather(backend):  # The machines may differ.
        backend = "gloo"
    return replace(ranks, tensor_group=distributed.new_group(backend=backend, timeout=_GRADIENT_TIMEOUT))


def gradient_backend(device: str, n_gpus: int, n_local_ranks: int) -> str:
    """NCCL if each rank learns on a GPU of its own. It cannot put two ranks on one, and gloo takes CUDA tensors too."""
    names_one_gpu = device.startswith("cuda:")
    n_usable_gpus = min(n_gpus, 1) if names_one_gpu else n_gpus
    if device == "cpu" or n_usable_gpus < n_local_ranks:
        return "gloo"
    return "cpu:gloo,cuda:nccl"  # With `auto`, a small MLP stays on the CPU.


def _lead(plan: Callable[[], ResolvedRun], ranks: ProcessGroup) -> None:
    hooks = RunHooks(ranks=ranks)
    try:
        resolved = None
        try:
            resolved = plan()
        finally:  # The others are waiting for this, whatever has come of the plan.
            hooks.ranks = _with_tensor_group(ranks, resolved.spec if resolved else None)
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
    ranks = _with_tensor_group(ranks, spec=None)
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
