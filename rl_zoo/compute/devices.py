"""Checks a device that was asked for, and says when a GPU would not pay."""

import warnings
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import nn

from rl_zoo.errors import InputError

# Below this, launching a GPU's kernels takes longer than the arithmetic does on a CPU.
_MIN_WEIGHTS_FOR_A_GPU = 500_000


def check_device_name(name: str, flag: str = "--device") -> None:
    """Refuse a name that is no device's. This much can be checked on a machine other than the one that will train."""
    if name == "auto":
        return
    try:
        torch.device(name)
    except RuntimeError:
        raise InputError(f"{flag}: unknown device {name}; use auto, cpu, cuda or cuda:N") from None


def check_device(name: str, flag: str = "--device") -> None:
    """Refuse a device that this machine cannot use. SB3 would quietly take the CPU instead."""
    check_device_name(name, flag)
    if name == "auto" or torch.device(name).type != "cuda":
        return
    if (torch.device(name).index or 0) >= torch.cuda.device_count():
        raise InputError(f"{flag} {name}: torch sees {torch.cuda.device_count()} CUDA devices; use auto or cpu")
    problem = driver_problem()
    if problem:
        raise InputError(f"{flag} {name}: {problem}")


def on_device(device: torch.device) -> AbstractContextManager[object]:
    """Make `device` this thread's current GPU, if it is one.

    A thread starts out on GPU 0. Pinning memory or switching streams would open a context there, using its memory.
    """
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def driver_problem() -> str | None:
    """Why torch cannot use the GPUs that this machine has. None if it can, or if there are none."""
    with warnings.catch_warnings(action="ignore"):  # torch's own words for this fill half a screen.
        if torch.cuda.device_count() == 0 or torch.cuda.is_available():
            return None
    return (
        f"there is a GPU, but its NVIDIA driver cannot start this torch, which needs CUDA {torch.version.cuda}; "
        "update the driver, or install a torch for the CUDA version that nvidia-smi shows"
    )


def is_better_on_cpu(policy: nn.Module) -> bool:
    """Whether `policy` is a small MLP, which trains faster on a CPU than on a GPU."""
    # The policy itself holds only `log_std`, which is no layer.
    inner_modules = [module for module in policy.modules() if module is not policy]
    layers = [module for module in inner_modules if list(module.parameters(recurse=False))]
    is_mlp = all(isinstance(layer, nn.Linear) for layer in layers)
    n_weights = sum(parameter.numel() for parameter in policy.parameters())
    return is_mlp and n_weights < _MIN_WEIGHTS_FOR_A_GPU
