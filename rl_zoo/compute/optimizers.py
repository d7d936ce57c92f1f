"""What the learners need to know of torch's optimisers."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


def fuse(optimizer: Optimizer, device: torch.device) -> None:
    """Use Adam's fused kernel, unless the user chose an implementation."""
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW) or device.type not in ("cpu", "cuda"):
        return
    for group in optimizer.param_groups:
        if group["fused"] is None and not (group["foreach"] or group["differentiable"]):
            group["fused"] = True
            for weight in group["params"]:
                # The kernel reads state on the weight's device, and in its memory order, without checking.
                for name, value in optimizer.state.get(weight, {}).items():
                    like = torch.zeros((), device=device) if name == "step" else torch.empty_like(weight)
                    optimizer.state[weight][name] = like.copy_(torch.as_tensor(value))


def is_plain_adam(optimizer: Optimizer) -> bool:
    """One group, and no option that changes the rule."""
    options = ("weight_decay", "amsgrad", "maximize", "differentiable")
    groups = optimizer.param_groups
    return type(optimizer) is torch.optim.Adam and len(groups) == 1 and not any(map(groups[0].get, options))


def adam_state(optimizer: Optimizer, weight: Tensor) -> dict[str, Tensor]:
    """Started as Adam would start it, if no step has been taken yet."""
    state = optimizer.state[weight]
    if not state:
        state.update(step=weight.new_zeros(()), exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
    return state


def portable_optimizer_state(state: dict[str, Any]) -> dict[str, Any]:
    """An optimiser's `state_dict` without our choice of kernel, so that stock SB3 continues it on any device."""
    groups = [
        group | {"fused": None, "capturable": False, "lr": float(group["lr"])} if group.get("fused") else group
        for group in state["param_groups"]
    ]
    return state | {"param_groups": groups}
