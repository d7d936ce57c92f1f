"""Checking and choosing a device."""

import torch
from torch import nn

from rl_zoo.errors import InputError

# Below this, launching a GPU's kernels takes longer than the arithmetic does on a CPU.
_SMALL = 500_000


def check_device(name: str, flag: str = "--device") -> None:
    """SB3 would quietly take the CPU instead of a GPU that is not there."""
    if name == "auto":
        return
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"{flag}: unknown device {name}; use auto, cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"{flag} {name}: torch sees {torch.cuda.device_count()} CUDA devices; use auto or cpu")


def is_better_on_cpu(policy: nn.Module) -> bool:
    """Whether it is a small MLP."""
    layers = [module for module in policy.modules() if module is not policy and list(module.parameters(recurse=False))]
    return all(isinstance(layer, nn.Linear) for layer in layers) and sum(map(torch.numel, policy.parameters())) < _SMALL
