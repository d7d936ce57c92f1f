"""A layer of the shared-patch CNN: it holds the buffers of the convolution's kernels and divides them among threads.

The formulas and their symbols are those of `convolution.py`.

Grads pass between layers as a *stack*: an array (n_terms, n_rows, channels) whose sum over the first axis is the grad.
Each thread writes a term of its own, so no locks are needed, and the layer below adds them up as it reads them.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rl_zoo.compute.kernels.convolution import (
    Scratch,
    add_bias_and_relu,
    allocate_scratch,
    bias_and_relu_backward,
    convolve,
    convolve_backward,
)
from rl_zoo.compute.kernels.parameters import GRADIENT, WEIGHTS, aligned_zeros
from rl_zoo.compute.kernels.thread_pool import PRODUCTS_WORTH_A_THREAD, ThreadPool, split_evenly
from rl_zoo.compute.kernels.windows import unused_lookup

# The convolutions have at most this many offsets. The linear layer has more, unless the images are very small.
_MAX_OFFSETS_TO_SPLIT_BY_WINDOW = 16


class GrowingBuffer:
    """Memory for a float32 array whose shape varies. It is reused, since fresh memory costs a page fault per 4 KB."""

    def __init__(self) -> None:
        self._memory = aligned_zeros(1, 0)[0]

    def view(self, *shape: int) -> np.ndarray:
        """Returns an array with arbitrary contents, which is valid until the next call."""
        size = math.prod(shape)
        if size > len(self._memory):
            self._memory = aligned_zeros(1, size * 5 // 4)[0]  # With room to spare, so that it seldom grows again.
        return self._memory[:size].reshape(shape)


class ForwardPass(NamedTuple):
    """What a layer read and computed on the way forward, and needs again on the way back."""

    inputs: np.ndarray  # (n_inputs, in_channels)
    windows: np.ndarray  # (n_windows, n_offsets)
    activations: np.ndarray  # (n_windows, out_channels)


class ConvolutionLayer(ABC):
    """A convolution over numbered windows, with its bias and ReLU. Subclasses say how threads divide the work.

    `weight_views` and `bias_views` are a parameter's views in `FlatParameters`, indexed by `WEIGHTS` and `GRADIENT`.
    The weights must be in the order (offset, input channel, output channel).
    """

    def __init__(
        self, weight_views: Sequence[np.ndarray], bias_views: Sequence[np.ndarray], n_offsets: int, pool: ThreadPool
    ) -> None:
        self.out_channels = len(bias_views[WEIGHTS])
        self._n_offsets = n_offsets
        self._weight_views = [view.reshape(n_offsets, -1, self.out_channels) for view in weight_views]
        self._bias_views = bias_views
        self._weights = self._weight_views[WEIGHTS]  # (n_offsets, in_channels, out_channels)
        self._bias = bias_views[WEIGHTS]  # (out_channels,)
        self._pool = pool
        self._partial_sums = GrowingBuffer()
        self._input_grads = GrowingBuffer()
        self._scratch_by_thread: dict[int, Scratch] = {}

    @abstractmethod
    def forward(self, inputs: np.ndarray, windows: np.ndarray, activations: np.ndarray) -> None:
        """Fills `activations` with a row for each of the `windows`. `ForwardPass` lists the shapes."""

    @abstractmethod
    def backward(self, forward_pass: ForwardPass, grad_stack: np.ndarray) -> np.ndarray:
        """Sets dW and db from the stack of dA, which it overwrites, and returns the stack of dX."""

    def _split(self, n_items: int, n_windows: int) -> list[slice]:
        """Divides `n_items` windows or offsets among as many threads as a pass over `n_windows` is worth."""
        n_multiplications = n_windows * self._weights.size
        n_threads = min(self._pool.count, n_items, n_multiplications // PRODUCTS_WORTH_A_THREAD)
        return split_evenly(n_items, max(n_threads, 1))

    def _input_grad_stack(self, inputs: np.ndarray, n_threads: int) -> np.ndarray:
        """Returns room for each thread's term of dX. Pixels need no grads, so for them the terms have no rows."""
        n_inputs, in_channels = inputs.shape
        if inputs.dtype == np.uint8:
            n_inputs = 0
        return self._input_grads.view(n_threads, n_inputs, in_channels)

    def _scratch(self, thread: int, n_inputs: int) -> Scratch:
        """Returns a thread's working memory, with a lookup that is long enough for `n_inputs`."""
        scratch = self._scratch_by_thread.get(thread)
        if scratch is None:
            scratch = allocate_scratch(in_channels=self._weights.shape[1], out_channels=self.out_channels)
        if len(scratch.lookup) < n_inputs:
            scratch = scratch._replace(lookup=unused_lookup(2 * n_inputs))
        self._scratch_by_thread[thread] = scratch
        return scratch


class _SplitByWindow(ConvolutionLayer):
    """Each thread takes some of the windows at all offsets. It owns their activations, and adds a term to dW and db."""

    def forward(self, inputs: np.ndarray, windows: np.ndarray, activations: np.ndarray) -> None:
        window_slices = self._split(len(windows), n_windows=len(windows))
        all_offsets = (0, self._n_offsets)

        def forward_windows(thread: int) -> None:
            rows = window_slices[thread]
            outputs = activations[rows]
            convolve(inputs, windows[rows], all_offsets, self._weights, outputs, self._scratch(thread, len(inputs)))
            add_bias_and_relu(outputs, self._bias)

        self._pool.run(forward_windows, len(window_slices))

    def backward(self, forward_pass: ForwardPass, grad_stack: np.ndarray) -> np.ndarray:
        inputs, windows, activations = forward_pass
        window_slices = self._split(len(windows), n_windows=len(windows))
        n_threads = len(window_slices)
        weight_grad_stack = self._partial_sums.view(n_threads, *self._weights.shape)
        bias_grad_stack = np.zeros((n_threads, self.out_channels), np.float32)
        input_grad_stack = self._input_grad_stack(inputs, n_threads)

        def backward_windows(thread: int) -> None:
            rows = window_slices[thread]
            bias_and_relu_backward(grad_stack, rows.start, activations[rows], bias_grad_stack[thread])
            convolve_backward(
                inputs=inputs,
                windows=windows[rows],
                offset_range=(0, self._n_offsets),
                weights=self._weights,
                output_grads=grad_stack[0, rows],
                weight_grads=weight_grad_stack[thread],
                input_grads=input_grad_stack[thread],
                scratch=self._scratch(thread, len(inputs)),
            )

        self._pool.run(backward_windows, n_threads)
        bias_grad_stack.sum(axis=0, out=self._bias_views[GRADIENT])
        weight_grad_stack.sum(axis=0, out=self._weight_views[GRADIENT])
        return input_grad_stack


class _SplitByOffset(ConvolutionLayer):
    """Each thread takes all windows at some of the offsets. It owns dW at those offsets, and adds a term to Z.

    This suits the linear layer, which has few windows, and weights too large for each thread to have a copy of dW.
    """

    def forward(self, inputs: np.ndarray, windows: np.ndarray, activations: np.ndarray) -> None:
        offset_ranges = self._offset_ranges(len(windows))
        output_stack = self._partial_sums.view(len(offset_ranges), *activations.shape)

        def forward_offsets(thread: int) -> None:
            scratch = self._scratch(thread, len(inputs))
            convolve(inputs, windows, offset_ranges[thread], self._weights, output_stack[thread], scratch)

        self._pool.run(forward_offsets, len(offset_ranges))
        output_stack.sum(axis=0, out=activations)
        add_bias_and_relu(activations, self._bias)

    def backward(self, forward_pass: ForwardPass, grad_stack: np.ndarray) -> np.ndarray:
        inputs, windows, activations = forward_pass
        offset_ranges = self._offset_ranges(len(windows))
        input_grad_stack = self._input_grad_stack(inputs, len(offset_ranges))
        # Every thread reads all of dZ, so that is computed before they start.
        bias_and_relu_backward(grad_stack, 0, activations, self._bias_views[GRADIENT])

        def backward_offsets(thread: int) -> None:
            convolve_backward(
                inputs=inputs,
                windows=windows,
                offset_range=offset_ranges[thread],
                weights=self._weights,
                output_grads=grad_stack[0],
                weight_grads=self._weight_views[GRADIENT],
                input_grads=input_grad_stack[thread],
                scratch=self._scratch(thread, len(inputs)),
            )

        self._pool.run(backward_offsets, len(offset_ranges))
        return input_grad_stack

    def _offset_ranges(self, n_windows: int) -> list[tuple[int, int]]:
        """Returns the start and stop of each thread's offsets."""
        return [(offsets.start, offsets.stop) for offsets in self._split(self._n_offsets, n_windows)]


def make_layer(
    weight_views: Sequence[np.ndarray], bias_views: Sequence[np.ndarray], n_offsets: int, pool: ThreadPool
) -> ConvolutionLayer:
    """Returns a layer that divides its work among threads in the way that suits its number of offsets."""
    if n_offsets <= _MAX_OFFSETS_TO_SPLIT_BY_WINDOW:
        return _SplitByWindow(weight_views, bias_views, n_offsets, pool)
    return _SplitByOffset(weight_views, bias_views, n_offsets, pool)
