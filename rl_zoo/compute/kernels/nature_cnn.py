"""The Nature CNN, computing what repeats between and within frames only once. The result is exact.

An image is cut into cells of 4x4 pixels, and equal cells get equal numbers. A window of the first convolution is then
2x2 numbers and gets a number itself, and so on upwards. The linear layer is one more convolution, with a single window.
"""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.torch_layers import NatureCNN

from rl_zoo.compute.kernels.convolution import BLOCK, add_bias_and_relu, convolve, convolve_back, through_relu
from rl_zoo.compute.kernels.parameters import GRADIENT, WEIGHTS, Flat, aligned_zeros
from rl_zoo.compute.kernels.thread_pool import ThreadPool, split_evenly
from rl_zoo.compute.kernels.windows import Shape, Windows, renumber

_CELL = 4
_CONVOLUTIONS = (Shape(2, 2, 1, 1), Shape(4, 4, 2, 2), Shape(3, 3, 1, 1))
_PRODUCTS_PER_WORKER = 4_000_000  # Fewer are done before a thread has woken.
_CACHED_FRAMES = 1024


class FrameIndex:
    """The distinct cells of up to `capacity` images, and the distinct windows of each convolution."""

    def __init__(self, image_shape: tuple[int, ...], capacity: int) -> None:
        channels, height, width = image_shape
        self._width, self.capacity, self.frames = width // _CELL * _CELL, capacity, 0
        # Pixels are read four bytes at a time, so a row of a cell is one number per channel.
        self.cells = Windows(Shape(_CELL, channels, _CELL, channels), (height, width // _CELL * channels), capacity)
        self.windows: list[Windows] = []
        for shape in _CONVOLUTIONS:
            self.windows.append(Windows(shape, [self.cells, *self.windows][-1].grid, capacity))

    def clear(self) -> None:
        self.frames = 0
        for table in (self.cells, *self.windows):
            table.clear()

    def pixels(self) -> np.ndarray:
        """A row of bytes for each cell."""
        return self.cells.contents[: self.cells.count].view(np.uint8)

    def number(self, images: np.ndarray) -> np.ndarray:
        """For each image, channels first, the numbers of the last convolution's windows."""
        self.frames += len(images)
        pixels = np.array(images.transpose(0, 2, 3, 1)[:, :, : self._width], np.uint8, order="C")
        grids = pixels.reshape(*pixels.shape[:2], -1).view(np.int32)
        for table in (self.cells, *self.windows):
            grids = table.number(grids)
        return grids.reshape(len(grids), -1)


class _Buffer:
    """Reused, since fresh memory costs a page fault per 4 KB."""

    def __init__(self) -> None:
        self._memory = aligned_zeros(1, 0)[0]

    def __call__(self, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        if size > len(self._memory):
            self._memory = aligned_zeros(1, size * 5 // 4)[0]
        return self._memory[:size].reshape(shape)


class _Layer:
    """Workers share out the windows, or the offsets where the weights are too large for a gradient each."""

    def __init__(self, flat: Flat, index: int, offsets: int, workers: ThreadPool) -> None:
        self._biases = flat.views(2 * index + 1)
        self.width = len(self._biases[WEIGHTS])
        self._weights = [view.reshape(offsets, -1, self.width) for view in flat.views(2 * index)]
        self._offsets, self._workers = offsets, workers
        self._by_offset = offsets > 16
        self._partial, self._input_slopes = _Buffer(), _Buffer()
        self._scratches: dict[int, tuple[np.ndarray, ...]] = {}

    def forward(self, inputs: np.ndarray, windows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        weights, bias, parts = self._weights[WEIGHTS], self._biases[WEIGHTS], self._parts(len(windows))
        sums = self._partial(len(parts), *outputs.shape) if self._by_offset else None

        def job(worker: int) -> None:
            rows, offsets = parts[worker]
            own = outputs[rows] if sums is None else sums[worker]
            convolve(inputs, windows[rows], offsets, weights, own, self._scratch(worker, len(inputs)))
            if sums is None:
                add_bias_and_relu(outputs[rows], bias)

        self._workers.run(job, len(parts))
        if sums is not None:
            add_bias_and_relu(sums.sum(0, out=outputs), bias)
        return outputs

    def backward(self, inputs: np.ndarray, windows: np.ndarray, outputs: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Sets the gradient. `slopes` and the result are stacks of shares, which add up to the slopes."""
        weights, gradient, parts = self._weights[WEIGHTS], self._weights[GRADIENT], self._parts(len(windows))
        input_slopes = self._input_slopes(len(parts), 0 if inputs.dtype == np.uint8 else len(inputs), inputs.shape[1])
        bias_gradients = np.zeros((len(parts), self.width), np.float32)
        gradients = None if self._by_offset else self._partial(len(parts), *gradient.shape)
        if gradients is None:
            through_relu(slopes, 0, outputs, bias_gradients[0])

        def job(worker: int) -> None:
            rows, offsets = parts[worker]
            if gradients is not None:
                through_relu(slopes, rows.start, outputs[rows], bias_gradients[worker])
            own = gradient if gradients is None else gradients[worker]
            scratch = self._scratch(worker, len(inputs))
            convolve_back(inputs, windows[rows], offsets, weights, slopes[0, rows], own, input_slopes[worker], scratch)

        self._workers.run(job, len(parts))
        bias_gradients.sum(0, out=self._biases[GRADIENT])
        if gradients is not None:
            gradients.sum(0, out=gradient)
        return input_slopes

    def _scratch(self, worker: int, n_inputs: int) -> tuple[np.ndarray, ...]:
        if worker not in self._scratches or len(self._scratches[worker][0]) < n_inputs:
            depth = self._weights[WEIGHTS].shape[1]
            lists = np.full(2 * n_inputs, -1, np.int32), np.empty((3, BLOCK), np.int32)
            rows = self._scratches[worker][2:] if worker in self._scratches else None
            self._scratches[worker] = (
                *lists,
                *(
                    rows
                    or (aligned_zeros(BLOCK, depth), aligned_zeros(BLOCK, self.width), aligned_zeros(self.width, depth))
                ),
            )
        return self._scratches[worker]

    def _parts(self, n_windows: int) -> list[tuple[slice, tuple[int, int]]]:
        worth = max(n_windows * self._weights[WEIGHTS].size // _PRODUCTS_PER_WORKER, 1)
        total = self._offsets if self._by_offset else n_windows
        parts = split_evenly(total, max(min(self._workers.count, worth, total), 1))
        if self._by_offset:
            return [(slice(0, n_windows), (part.start, part.stop)) for part in parts]
        return [(part, (0, self._offsets)) for part in parts]


class _Cnn:
    def __init__(self, extractor: NatureCNN, capacity: int, workers: ThreadPool, learns: bool) -> None:
        assert extractor._observation_space.shape is not None
        self._index = FrameIndex(extractor._observation_space.shape, capacity)
        positions = math.prod(self._index.windows[-1].grid)
        # Each weight as (offset, input, output), with the inputs of the first in the order of a cell's bytes.
        arrangements = [
            lambda weight: weight.reshape(len(weight), -1, 2, _CELL, 2, _CELL).transpose(2, 4, 3, 5, 1, 0),
            *[lambda weight: weight.transpose(2, 3, 1, 0)] * 2,
            lambda weight: weight.reshape(len(weight), -1, positions).transpose(2, 1, 0),
        ]
        modules: Any = zip([*list(extractor.cnn)[:6:2], extractor.linear[0]], arrangements, strict=True)
        parts = [part for module, arrange in modules for part in ((module.weight, arrange), (module.bias, np.asarray))]
        self.flat = Flat(parts, learns)
        offsets = [*(shape.height * shape.width for shape in _CONVOLUTIONS), positions]
        self._layers = [_Layer(self.flat, index, count, workers) for index, count in enumerate(offsets)]


class InferenceCnn(_Cnn):
    """Keeps each window's outputs for as long as the weights stand still."""

    def __init__(self, extractor: NatureCNN, n_envs: int, workers: ThreadPool) -> None:
        super().__init__(extractor, max(_CACHED_FRAMES, n_envs), workers, learns=False)
        self._kept = [
            np.empty((len(table.contents), layer.width), np.float32)
            for table, layer in zip(self._index.windows, self._layers, strict=False)
        ]

    def forget(self) -> None:
        self._index.clear()

    def features(self, images: np.ndarray) -> np.ndarray:
        index = self._index
        if index.frames + len(images) > index.capacity:
            index.clear()
        known = [table.count for table in index.windows]
        numbers, inputs = index.number(images), index.pixels()
        for layer, table, kept, start in zip(self._layers, index.windows, self._kept, known, strict=False):
            if table.count > start:
                layer.forward(inputs, table.contents[start : table.count], kept[start : table.count])
            inputs = kept[: table.count]
        linear = self._layers[-1]
        return linear.forward(inputs, numbers, np.empty((len(images), linear.width), np.float32))


class TrainingCnn(_Cnn):
    def __init__(self, extractor: NatureCNN, n_images: int, workers: ThreadPool) -> None:
        super().__init__(extractor, n_images, workers, learns=True)
        self._buffers = [_Buffer() for _ in self._layers]
        self._passes: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def take(self, images: np.ndarray) -> None:
        """`images` are indexed by step and env, and `forward`'s rows count through both."""
        self._index.clear()
        self._numbers = np.concatenate([self._index.number(step) for step in images])
        self._places = np.full(max(table.count for table in self._index.windows), -1, np.int32)

    def forward(self, rows: np.ndarray) -> np.ndarray:
        """The features of the images at `rows`."""
        inputs, self._passes = self._index.pixels(), []
        for layer, windows, buffer in zip(self._layers, self._windows(rows), self._buffers, strict=True):
            outputs = layer.forward(inputs, windows, buffer(len(windows), layer.width))
            self._passes.append((inputs, windows, outputs))
            inputs = outputs
        return inputs

    def backward(self, slopes: np.ndarray) -> None:
        """`slopes` is a stack of shares, which add up to the slopes of the last features."""
        for layer, arguments in zip(self._layers[::-1], self._passes[::-1], strict=True):
            slopes = layer.backward(*arguments, slopes)

    def _windows(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each layer, the windows that these images need, in terms of those that the layer below computes."""
        # Position by position, so that windows which share inputs fall into the same block.
        local, needed = self._renumber(self._numbers[rows].T)
        layers = [np.ascontiguousarray(local.T)]
        for table in self._index.windows[:0:-1]:
            local, needed = self._renumber(table.contents.take(needed, axis=0))
            layers.insert(0, local)
        return [self._index.windows[0].contents.take(needed, axis=0), *layers]

    def _renumber(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        local, distinct = np.empty((2, numbers.size), np.int32)
        count = renumber(numbers.ravel(), self._places, local, distinct)
        return local.reshape(numbers.shape), distinct[:count]
