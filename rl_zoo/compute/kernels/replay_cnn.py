"""The Nature CNN for algorithms that take a gradient step on a small replay batch after every few env steps.

The convolutions have 5% of the weights, and work on a copy in the layout of the shared-patch kernels. The linear layer
has the rest, and works on torch's own memory. Threads divide the convolutions by windows, and that layer by units.
"""

from collections.abc import Callable

import numpy as np
from stable_baselines3.common.preprocessing import maybe_transpose
from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor

from rl_zoo.compute.batches import ArrayBatch, TensorBatch
from rl_zoo.compute.kernels import wide_layer
from rl_zoo.compute.kernels.batch_convolutions import BatchConvolutions
from rl_zoo.compute.kernels.convolution_layer import GrowingBuffer
from rl_zoo.compute.kernels.layer_products import padded_width
from rl_zoo.compute.kernels.optimizers import squared_norm
from rl_zoo.compute.kernels.parameters import GRADIENT, aligned_zeros
from rl_zoo.compute.kernels.thread_pool import ThreadPool, split_evenly


class ActingCnn:
    """The features of a few images, from the weights that `extractor` has at each call."""

    def __init__(self, extractor: NatureCNN, pool: ThreadPool) -> None:
        self._extractor = extractor
        self._pool = pool
        self._unit_slices = split_evenly(extractor.features_dim, pool.count)
        self._weights, self._bias = _linear_layer(extractor, Tensor.detach)
        self._make_room(n_images=1)

    def features(self, observations: ArrayBatch | TensorBatch) -> np.ndarray:
        """Returns (n_images, features_dim). As in SB3's `predict`, the channels may come first or last."""
        space = self._extractor._observation_space
        images = maybe_transpose(np.asarray(observations, np.uint8), space)
        if images.shape[1:] != space.shape:  # Kernels check no bounds.
            raise ValueError(f"the policy takes images of shape {space.shape}, not {images.shape[1:]}")
        if len(images) != len(self._inputs):
            self._make_room(len(images))
        self._convolutions.forward(images)
        self._convolutions.flatten_into(self._inputs)

        def forward_units(thread: int) -> None:
            units = self._unit_slices[thread]
            wide_layer.forward_few(self._outputs[units], self._weights[units], self._bias[units], self._inputs)

        self._pool.run(forward_units)
        return self._outputs.T.copy()

    def _make_room(self, n_images: int) -> None:
        self._convolutions = BatchConvolutions(self._extractor, n_images, ThreadPool(1))
        self._inputs = aligned_zeros(n_images, self._convolutions.n_outputs)
        self._outputs = np.empty((len(self._weights), n_images), np.float32)


class ReplayCnn:
    """One network's passes over batches of `batch_size` images.

    Each pass has its own pool, since a network and its target go forward side by side. A target has no `backward_pool`.
    A network that has one must have a `grad` on each weight.
    """

    def __init__(
        self, extractor: NatureCNN, batch_size: int, forward_pool: ThreadPool, backward_pool: ThreadPool | None = None
    ) -> None:
        self._batch_size = batch_size
        self._forward_pool = forward_pool
        self._backward_pool = backward_pool
        self._convolutions = BatchConvolutions(extractor, batch_size, forward_pool, backward_pool)
        self._weights, self._bias = _linear_layer(extractor, Tensor.detach)
        n_units, n_inputs = self._weights.shape
        self._transposed_inputs = aligned_zeros(n_inputs, padded_width(batch_size))
        self._outputs = aligned_zeros(n_units, padded_width(batch_size))
        if backward_pool:
            # These stay the ones to fill, even if a callback takes them off the weights.
            self._grads: dict[Tensor, Tensor] = {weight: _grad_of(weight) for weight in extractor.parameters()}
            self._d_weights, self._d_bias = _linear_layer(extractor, self._grads.__getitem__)
            self._inputs = aligned_zeros(batch_size, n_inputs)
            self._grad_stack = GrowingBuffer()
            self._d_inputs_by_thread = [aligned_zeros(batch_size, n_inputs) for _ in range(backward_pool.count)]
            self._scratch_by_thread = [
                aligned_zeros(wide_layer.UNITS_AT_ONCE, n_inputs) for _ in range(backward_pool.count)
            ]

    def forward(self, images: np.ndarray, features: np.ndarray) -> None:
        """Fills `features` (batch_size, features_dim) for `images` (batch_size, channels, height, width)."""
        self._convolutions.forward(images)
        self._convolutions.flatten_into(self._transposed_inputs[:, : self._batch_size].T)
        if self._backward_pool:
            self._convolutions.flatten_into(self._inputs)
        unit_slices = split_evenly(len(self._weights), self._forward_pool.count)

        def forward_units(thread: int) -> None:
            units = unit_slices[thread]
            wide_layer.forward_batch(
                self._outputs[units], self._weights[units], self._bias[units], self._transposed_inputs, self._batch_size
            )

        self._forward_pool.run(forward_units)
        features[...] = self._outputs[:, : self._batch_size].T

    def backward(self, feature_grads: np.ndarray) -> float:
        """Sets each `grad`, given the loss's grads (features_dim, batch_size). Returns the sum of their squares."""
        pool = self._backward_pool
        assert pool is not None
        # dZ = dA where A > 0, and 0 elsewhere. db = dZ, summed over the batch.
        d_outputs = np.where(self._outputs[:, : self._batch_size] > 0, feature_grads, np.float32(0))
        d_outputs.sum(axis=1, keepdims=True, out=self._d_bias)

        unit_slices = split_evenly(len(self._weights), pool.count)
        squared_norms = np.zeros(pool.count)
        grad_stack = self._grad_stack.view(pool.count, *self._convolutions.activations.shape)

        def backward_units(thread: int) -> None:
            units = unit_slices[thread]
            squared_norms[thread] = wide_layer.backward(
                d_weights=self._d_weights[units],
                d_inputs=self._d_inputs_by_thread[thread],
                d_outputs=d_outputs[units],
                weights=self._weights[units],
                inputs=self._inputs,
                rows=self._scratch_by_thread[thread],
            )
            self._convolutions.flatten_backward(self._d_inputs_by_thread[thread], grad_stack[thread])

        pool.run(backward_units)
        self._convolutions.backward(grad_stack)
        flat = self._convolutions.flat
        flat.write(GRADIENT, self._grads.__getitem__)
        return float(squared_norms.sum()) + squared_norm(self._d_bias.ravel()) + squared_norm(flat.state[GRADIENT])


def _grad_of(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    return weight.grad


def _linear_layer(extractor: NatureCNN, tensor_of: Callable[[Tensor], Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """Views of the linear layer's W (units, n_inputs) and b (units, 1), or of their grads."""
    weights, bias = (tensor_of(parameter).numpy() for parameter in extractor.linear.parameters())
    return weights, bias.reshape(-1, 1)
