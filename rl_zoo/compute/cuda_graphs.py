"""Records work as a CUDA graph, and trusts a recording only once it has done what the eager work does."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

from rl_zoo.errors import describe

Work = Callable[[], None]
Recorder = Callable[[Work], Work]

_WARM_UPS = 3
# Wide enough for TF32, bfloat16 and cuDNN's atomics. A graph that reads the wrong memory is off by far more.
_TOLERANCE = 0.02


def cuda_graph(device: torch.device, work: Work) -> Work:
    with torch.cuda.device(device):
        torch.cuda.synchronize()
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        try:
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UPS):
                    work()
                # A wait for the host breaks a capture halfway. Here it is an ordinary error.
                with _refusing_to_wait():
                    work()
                _capture(graph, stream, work)
        finally:
            torch.cuda.synchronize()
    return graph.replay


def _capture(graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream, work: Work) -> None:
    try:
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            work()
    except RuntimeError:
        # A broken capture leaves the random generator in capture mode, until another one ends.
        with suppress(RuntimeError), torch.cuda.graph(torch.cuda.CUDAGraph(), stream=stream):
            torch.zeros(1, device=stream.device)
        raise


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # That the mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def preserved(tensors: Sequence[Tensor], device: torch.device) -> Iterator[None]:
    """Put the values of `tensors` and the random generators back afterwards."""
    before = _copies(tensors)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        for tensor, value in zip(tensors, before, strict=True):
            tensor.detach().copy_(value)


def checked(name: str, eager: Work, make_faster: Callable[[], Work], written: Sequence[Tensor]) -> Work:
    """The faster work if it changes `written` as `eager` does, and otherwise `eager`. Nothing is left changed."""
    device, before = written[0].device, _copies(written)

    def outcome(work: Work) -> list[Tensor]:
        with preserved(written, device):
            work()
            return _copies(written)

    expected = outcome(eager)
    try:
        with preserved(written, device):
            faster = make_faster()
        if all(map(_agree, outcome(faster), expected, before)):
            return faster
        reason = "its recording gave other results"
    except Exception as error:
        reason = f"it could not be recorded: {describe(error)}"
    warnings.warn(f"{name} runs eagerly, because {reason}", stacklevel=2)
    return eager


def _agree(actual: Tensor, expected: Tensor, before: Tensor) -> bool:
    """Measured against the change, since one step moves the weights very little."""
    error, change = ((expected.double() - other.double()).norm() for other in (actual, before))
    return bool(error <= _TOLERANCE * change + 1e-6)


def _copies(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]
