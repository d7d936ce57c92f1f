"""A stand-in for a CUDA graph that works on a CPU: it replays recorded operations, and runs none of the Python."""

from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rl_zoo.compute.cuda_graphs import cuda_recorder

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


def recorder_for(device):
    """Real graphs on a GPU, and the stand-in on a CPU."""
    return cuda_recorder(torch.device(device)) if device == "cuda" else record_on_cpu


def record_on_cpu(work):
    """A real capture refuses a wait for the host. This cannot, since on a CPU torch's own `one_hot` has one."""
    work()  # The real recorder warms up too.
    with _Recording() as recording:
        work()
    return partial(_replay, recording.calls)


def crashing_recorder(work):
    work()
    raise RuntimeError("operation not permitted when stream is capturing")


def idle_recorder(work):
    work()
    return lambda: None


bad_recorders = pytest.mark.parametrize(
    ("record", "reason"), [(crashing_recorder, "could not be recorded"), (idle_recorder, "gave other results")]
)


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA would: operands on two devices, other than in a copy or as a scalar."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor) and leaf.dim()]
        if function is not torch.ops.aten.copy_.default and len({tensor.device for tensor in tensors}) > 1:
            raise RuntimeError(f"{function} mixes devices")
        return function(*arguments, **keywords or {})


class _Recording(TorchDispatchMode):
    """Notes each operation with its scalars, and with the memory that its tensors had at that moment."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        inputs = _same_memory((args, kwargs or {}))
        outputs = operation(*args, **kwargs or {})
        launches_nothing = operation.is_view or torch.Tag.inplace_view in operation.tags
        if not launches_nothing and operation.namespace == "aten":
            self.calls.append((operation, *inputs, _same_memory(outputs)))
        return outputs


def _same_memory(tree):
    """Aliases keep pointing at today's memory, even if the program gives its tensors other memory later."""
    return tree_map_only(torch.Tensor, torch.Tensor.detach, tree)


@torch.no_grad()
def _replay(calls):
    for operation, args, kwargs, recorded_outputs in calls:
        outputs = operation(*args, **kwargs)
        for recorded, fresh in zip(tree_leaves(recorded_outputs), tree_leaves(outputs), strict=True):
            if isinstance(recorded, torch.Tensor) and recorded.data_ptr() != fresh.data_ptr():
                recorded.copy_(fresh)
