"""Checks a device that was asked for, and says when a GPU would not pay."""

import torch
from torch import nn

from rl_zoo.errors import InputError

# Below this, launching a GPU's kernels takes longer than the arithmetic does on a CPU.
_MIN_WEIGHTS_FOR_A_GPU = 500_000


def check_device(name: str, flag: str = "--device") -> None:
    """Refuse a device that is not there. SB3 would quietly take the CPU instead."""
    if name == "auto":
        return
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"{flag}: unknown device {name}; use auto, cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"{flag} {name}: torch sees {torch.cuda.device_count()} CUDA devices; use auto or cpu")


def is_better_on_cpu(policy: nn.Module) -> bool:
    """Whether `policy` is a small MLP, which trains faster on a CPU than on a GPU."""
    # The policy itself holds only `log_std`, which is no layer.
    inner_modules = [module for module in policy.modules() if module is not policy]
    layers = [module for module in inner_modules if list(module.parameters(recurse=False))]
    is_mlp = all(isinstance(layer, nn.Linear) for layer in layers)
    n_weights = sum(parameter.numel() for parameter in policy.parameters())
    return is_mlp and n_weights < _MIN_WEIGHTS_FOR_A_GPU
