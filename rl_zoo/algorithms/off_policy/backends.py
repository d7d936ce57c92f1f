"""Chooses how acting and learning are computed, and chooses again whenever a callback has changed the model."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from rl_zoo.algorithms.core import CoreOptions
from rl_zoo.algorithms.off_policy.graph_backend import GraphBackend
from rl_zoo.algorithms.off_policy.kernels.coverage import Layout, NotCoveredError, check_covered
from rl_zoo.algorithms.off_policy.torch_backend import Backend, TorchBackend
from rl_zoo.compute.batches import ArrayBatch
from rl_zoo.compute.cuda_graphs import Recorder, cuda_recorder

if TYPE_CHECKING:
    from rl_zoo.algorithms.off_policy.kernels.backend import KernelBackend
    from rl_zoo.algorithms.off_policy.model import OffPolicyModel


def kernel_layouts(model: "OffPolicyModel", options: CoreOptions) -> list[Layout]:
    """The model's networks as the kernels see them. Raises `NotCoveredError`, which says why, if it gets no kernels."""
    if not options.kernels:
        raise NotCoveredError("they are turned off")
    check_covered(model._make_update())
    return model._kernel_layouts()


def why_no_kernels(model: "OffPolicyModel", options: CoreOptions) -> str | None:
    """Why `model` is not run through the CPU kernels, or None if it is."""
    try:
        kernel_layouts(model, options)
    except NotCoveredError as reason:
        return str(reason)
    return None


def graph_recorder(model: "OffPolicyModel", options: CoreOptions) -> Recorder | None:
    """What records the model's work as graphs, or None if it gets none."""
    if options.cuda_graphs and model.device.type == "cuda":
        return cuda_recorder(model.device)
    return None


class FastestBackend(Backend):
    """Hands each call to the CPU kernels where they apply, and otherwise to torch, which on a GPU replays graphs."""

    def __init__(self, model: "OffPolicyModel", options: CoreOptions) -> None:
        self._model = model
        self._options = options
        self.update = model._make_update()
        record = graph_recorder(model, options)
        self._torch = GraphBackend(self.update, record) if record else TorchBackend(self.update)
        self._kernels: KernelBackend | None = None
        self.uses_kernels = why_no_kernels(model, options) is None

    def act(self, observations: ArrayBatch) -> np.ndarray:
        if self.uses_kernels and not (self._kernels and self._kernels.can_act()):
            self._rebuild_kernels(self._model.batch_size)
        return (self._kernels or self._torch).act(observations)

    def learn(self, gradient_steps: int, batch_size: int) -> dict[str, float]:
        if self.uses_kernels and not (self._kernels and self._kernels.can_learn(batch_size)):
            self._rebuild_kernels(batch_size)
        return (self._kernels or self._torch).learn(gradient_steps, batch_size)

    def close(self) -> None:
        if self._kernels:
            self._kernels.close()
            self._kernels = None

    def _rebuild_kernels(self, batch_size: int) -> None:
        """For the model as it now is: a callback may have loaded other weights, or built new networks."""
        self.close()
        try:
            layouts = kernel_layouts(self._model, self._options)
        except NotCoveredError as reason:
            self.uses_kernels = False
            warnings.warn(f"going on without the CPU kernels, since {reason}", stacklevel=2)
            return
        self._kernels = self._model._kernel_backend_class()(self.update, layouts, batch_size)
