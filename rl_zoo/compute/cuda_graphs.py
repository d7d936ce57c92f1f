"""Records a piece of work as a CUDA graph, and trusts the recording only once it has done what the eager work does.

A replay runs no Python. It launches the recorded GPU kernels on the very addresses that they had when they were
recorded. So inputs have to be copied into static tensors, and results have to be written in place.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import torch
from torch import Tensor

from rl_zoo.compute.batches import TensorBatch, copy_batch
from rl_zoo.compute.module_watch import ModuleWatch
from rl_zoo.errors import describe

Work = Callable[[], None]
# Takes work, and returns a function that replays it. Tests put a stand-in here, since they have no GPU.
Recorder = Callable[[Work], Work]

_WARM_UP_RUNS = 3
# Wide enough for TF32, bfloat16 and cuDNN's atomics. A graph that reads the wrong memory is off by far more.
_TOLERANCE = 0.02


class Graph:
    """One call of `step(*inputs)`, recorded once and replayed for new values of the inputs.

    `step` returns nothing, and `written` lists every tensor that it changes. Recording leaves those as they were.
    If it fails, or if the replay gives other results than `step` does, a warning says so and `step` runs eagerly.
    `compiled_step` is a faster form of `step`, which is tried first. If that fails, `step` itself is recorded.
    """

    def __init__(
        self,
        name: str,
        step: Callable[..., None],
        inputs: Sequence[TensorBatch],
        written: Sequence[Tensor],
        record: Recorder,
        compiled_step: Callable[..., None] | None = None,
    ) -> None:
        self._static_inputs = inputs
        self._written = written
        self._device = written[0].device
        eager = partial(step, *inputs)
        if compiled_step:
            try:
                self._run = self._record_and_check(eager, partial(compiled_step, *inputs), record)
                return
            except _BadRecordingError as reason:
                warnings.warn(f"{name} runs without torch.compile, because {reason}", stacklevel=2)
        try:
            self._run = self._record_and_check(eager, eager, record)
        except _BadRecordingError as reason:
            warnings.warn(f"{name} runs eagerly, because {reason}", stacklevel=2)
            self._run = eager

    def replay(self, *inputs: TensorBatch) -> None:
        """Do the step on `inputs`, which have the shapes of those that it was recorded with."""
        for static_input, new_input in zip(self._static_inputs, inputs, strict=True):
            copy_batch(static_input, new_input)
        self._run()

    def _record_and_check(self, eager: Work, to_record: Work, record: Recorder) -> Work:
        before = _clones(self._written)
        expected = self._result_of(eager)
        try:
            with preserved(self._written, self._device):
                replay = record(to_record)
            actual = self._result_of(replay)
        except Exception as error:
            raise _BadRecordingError(f"it could not be recorded: {describe(error)}") from error
        if not all(map(_agree, actual, expected, before)):
            raise _BadRecordingError("its recording gave other results")
        return replay

    def _result_of(self, work: Work) -> list[Tensor]:
        """What `work` would leave in the written tensors."""
        with preserved(self._written, self._device):
            work()
            return _clones(self._written)


class GraphGuard:
    """Says whether graphs of a module still compute what the module does. Make it before recording them."""

    def __init__(self, name: str, watch: ModuleWatch) -> None:
        self._name = name
        self._watch = watch
        self._constants = watch.constants()
        self._is_outdated = False

    def allows_replay(self) -> bool:
        """False from the first change on, of which a warning tells once."""
        if self._is_outdated:
            return False
        if self._watch.has_hooks():
            self.retire("the policy has a hook, which a graph would not call")
        elif self._watch.was_rebuilt() or self._watch.constants() != self._constants:
            self.retire("a layer, an attribute or the memory of the policy changed")
        return not self._is_outdated

    def retire(self, reason: str) -> None:
        """Stop the use of the graphs for good. What has changed once is likely to change at every step."""
        self._is_outdated = True
        warnings.warn(f"{self._name} runs eagerly from here, because {reason}", stacklevel=2)


class _BadRecordingError(Exception):
    pass


def cuda_recorder(device: torch.device) -> Recorder:
    """The recorder that makes real CUDA graphs on `device`."""
    return partial(_record_on_cuda, device)


def no_recording(work: Work) -> Work:
    """The recorder that records nothing, for work that is compiled but is not to be a graph."""
    return work


@contextmanager
def preserved(tensors: Sequence[Tensor], device: torch.device) -> Iterator[None]:
    """Put the values of `tensors`, and the state of torch's random generators, back afterwards."""
    before = _clones(tensors)
    gpus = [device] if device.type == "cuda" else []
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        for tensor, value in zip(tensors, before, strict=True):
            tensor.detach().copy_(value)


def _record_on_cuda(device: torch.device, work: Work) -> Work:
    with torch.cuda.device(device):
        torch.cuda.synchronize()
        side_stream = torch.cuda.Stream()
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.stream(side_stream):
                # Libraries allocate their workspaces at the first calls, which a capture does not allow.
                for _ in range(_WARM_UP_RUNS):
                    work()
                # A wait for the host would break a capture halfway. Here it is an ordinary error.
                with _host_waits_as_errors():
                    work()
                _capture(graph, side_stream, work)
        finally:
            torch.cuda.synchronize()
    return graph.replay


def _capture(graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream, work: Work) -> None:
    try:
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            work()
    except RuntimeError:
        # A broken capture leaves the random generator in capture mode, until another capture ends.
        with suppress(RuntimeError), torch.cuda.graph(torch.cuda.CUDAGraph(), stream=stream):
            torch.zeros(1, device=stream.device)
        raise


@contextmanager
def _host_waits_as_errors() -> Iterator[None]:
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)


def _agree(actual: Tensor, expected: Tensor, before: Tensor) -> bool:
    """Whether the error is small beside the change, since one step moves the weights very little."""
    error = (expected.double() - actual.double()).norm()
    change = (expected.double() - before.double()).norm()
    return bool(error <= _TOLERANCE * change + 1e-6)


def _clones(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]
