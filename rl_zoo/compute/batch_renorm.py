"""sb3-contrib's batch renormalisation (Ioffe, 2017, https://arxiv.org/abs/1702.03275), in a form that a graph can hold.

Its own forward pass reads its count of steps back from the device, to ask whether the warm-up is over.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from sb3_contrib.common.torch_layers import BatchRenorm1d
from torch import Tensor, nn


@contextmanager
def recordable_batch_renorm(root: nn.Module) -> Iterator[None]:
    """Inside, each `BatchRenorm1d` within `root` gives its usual results without waiting for the device."""
    with ExitStack() as stack:
        for module in root.modules():
            if type(module) is BatchRenorm1d and "forward" not in vars(module):
                # An attribute of the instance hides the method of its class, until it is deleted again.
                vars(module)["forward"] = partial(_forward, module)
                stack.callback(delattr, module, "forward")
        yield


def _forward(layer: BatchRenorm1d, inputs: Tensor) -> Tensor:
    """The warm-up is plain batch normalisation, which is what the corrections r = 1 and d = 0 come to."""
    if not layer.training:
        return BatchRenorm1d.forward(layer, inputs)
    running_mean = layer.get_buffer("ra_mean")
    running_variance = layer.get_buffer("ra_var")
    steps = layer.get_buffer("steps")
    mean = inputs.mean(dim=0)
    variance = inputs.var(dim=0)

    with torch.no_grad():
        is_warming_up = steps <= layer.warmup_steps
        running_std = (running_variance + layer.eps).sqrt()
        r = ((variance + layer.eps).sqrt() / running_std).clamp(1 / layer.rmax, layer.rmax)
        d = ((mean - running_mean) / running_std).clamp(-layer.dmax, layer.dmax)
        r.masked_fill_(is_warming_up, 1)
        d.masked_fill_(is_warming_up, 0)
        running_mean += layer.momentum * (mean - running_mean)
        running_variance += layer.momentum * (variance - running_variance)
        steps += 1

    # The root has no derivative at a variance of 0, and multiplying that NaN by d = 0 would not remove it.
    std = variance.masked_fill(is_warming_up, 1).sqrt()
    outputs = (inputs - (mean - d * std / r)) / (variance / r**2 + layer.eps).sqrt()
    if layer.affine:
        return layer.scale * outputs + layer.bias
    return outputs
