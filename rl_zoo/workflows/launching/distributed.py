"""One PPO run under `torchrun`. Rank 0 plans it and writes all files; the others need no shared file system."""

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
from rl_zoo.workflows.training.ranks import SyncRanksCallback
from rl_zoo.workflows.training.resume_callback import ResumeCallback
from rl_zoo.workflows.training.run import train
from rl_zoo.workflows.training.signals import deferred_signals

_PATIENCE = timedelta(hours=2)  # The others wait while rank 0 evaluates. A dead rank is noticed at once.


def is_distributed() -> bool:
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def train_together(plan: Callable[[], ResolvedRun]) -> None:
    team = _join()
    if team.rank:
        _follow(team)
    else:
        hooks = RunHooks(team=team)
        try:
            resolved = plan()
            if resolved.spec.num_threads <= 0:
                threads = max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
                resolved = replace(resolved, spec=replace(resolved.spec, num_threads=threads))
            train(resolved, hooks)
        finally:
            if not hooks.briefed:  # Bad input, or a run that has finished already.
                with suppress(TrainingError):
                    team.share(None)
                distributed.destroy_process_group()  # Left to the interpreter's exit, gloo's threads may abort it.
    if distributed.is_initialized():
        distributed.destroy_process_group()


def _join() -> ProcessGroup:
    # NCCL cannot put two ranks on one GPU, and gloo takes CUDA tensors too.
    gpus, ranks = torch.cuda.device_count(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if gpus:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % gpus)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if gpus >= ranks else "gloo", timeout=_PATIENCE)
    actors = distributed.new_group(backend="gloo", timeout=_PATIENCE)
    return ProcessGroup(distributed.get_rank(), distributed.get_world_size(), actors)


def _follow(team: ProcessGroup) -> None:
    if (briefing := team.share(None)[0]) is None:
        return
    spec, saved = cloudpickle.loads(briefing)
    find_env(spec.env, spec.gym_packages)
    with ExitStack() as stack:
        stack.enter_context(torch_threads(spec.num_threads))
        parts = assemble(replace(spec, eval_freq=-1), stack, warm_start=False, team=team)
        parts.model.set_logger(Logger(None, []))
        member = ResumeCallback(parts, stack.enter_context(deferred_signals()), team, saved)
        parts.learn([member, SyncRanksCallback(team, None)])
        member.save_last()
