"""Deals out GPUs to the processes of a pool, and tells when a process can no longer use CUDA."""

from functools import partial

import torch

from rl_zoo.config.spec import RunSpec

_DEVICES_WITHOUT_INDEX = ("auto", "cuda")


def take_share_of_gpus(spec: RunSpec, worker_index: int) -> None:
    """Make `cuda` mean the GPU that falls to this worker. All GPUs stay visible, so `cuda:N` keeps its meaning."""
    leaves_the_choice = spec.device in _DEVICES_WITHOUT_INDEX or spec.learner_device in _DEVICES_WITHOUT_INDEX
    n_gpus = torch.cuda.device_count()
    if leaves_the_choice and n_gpus > 1:
        # Put off until CUDA is first used. It opens a context on the GPU, and `auto` may well stay on the CPU.
        torch.cuda._lazy_call(partial(torch.cuda.set_device, worker_index % n_gpus))


def is_cuda_broken(spec: RunSpec) -> bool:
    """Tell whether an earlier error, such as a device-side assert, would fail every CUDA call of a run of `spec`."""
    if not torch.cuda.is_initialized():
        return False
    try:
        for name in (spec.device, spec.learner_device):
            if name == "auto":
                torch.cuda.synchronize()
            elif name and name.startswith("cuda"):
                torch.cuda.synchronize(name)
    except RuntimeError:
        return True
    return False
