"""The Nature CNN (Mnih et al., 2015) on a CPU, computing each window that repeats within or between images only once.

Features and gradients equal those of SB3's `NatureCNN`, to rounding. docs/architecture.md explains the method.

The linear layer is treated as a fourth convolution. It has one window for each image, which covers the whole output of
the third, so that its offsets are the positions in that output.
"""

from functools import partial

import numpy as np
from stable_baselines3.common.torch_layers import NatureCNN
from torch import Tensor

from rl_zoo.compute.kernels.convolution_layer import ConvolutionLayer, ForwardPass, GrowingBuffer, make_layer
from rl_zoo.compute.kernels.frame_index import CELL_SIZE, CONVOLUTION_SHAPES, FrameIndex
from rl_zoo.compute.kernels.parameters import Arrange, FlatParameters
from rl_zoo.compute.kernels.thread_pool import ThreadPool
from rl_zoo.compute.kernels.windows import deduplicate, unused_lookup

# While acting, the cache starts afresh after this many images, which bounds its memory.
_MAX_CACHED_FRAMES = 1024


class _SharedPatchCnn:
    """The index and the four layers, on a copy of `extractor`'s parameters that the caller reads into `flat`."""

    def __init__(self, extractor: NatureCNN, max_frames: int, pool: ThreadPool, learns: bool) -> None:
        image_shape = extractor._observation_space.shape
        assert image_shape is not None
        self._index = FrameIndex(image_shape, max_frames)
        n_positions = self._index.n_positions

        parameters = convolution_parameters(extractor)
        linear_weight, linear_bias = extractor.linear.parameters()
        parameters += [(linear_weight, partial(_arrange_linear, n_positions=n_positions)), (linear_bias, np.asarray)]
        self.flat = FlatParameters(parameters, learns)

        offset_counts = [shape.n_offsets for shape in CONVOLUTION_SHAPES] + [n_positions]
        self._layers: list[ConvolutionLayer] = []
        for depth, n_offsets in enumerate(offset_counts):
            weight_views = self.flat.views(2 * depth)
            bias_views = self.flat.views(2 * depth + 1)
            self._layers.append(make_layer(weight_views, bias_views, n_offsets, pool))


class InferenceCnn(_SharedPatchCnn):
    """The CNN for acting. It caches each window's activations, so a step computes only windows that are new."""

    def __init__(self, extractor: NatureCNN, n_envs: int, pool: ThreadPool) -> None:
        super().__init__(extractor, max(_MAX_CACHED_FRAMES, n_envs), pool, learns=False)
        *self._convolutions, self._linear = self._layers
        # For each convolution (capacity, out_channels), with the activations of the window with id i in row i.
        self._caches = [
            np.empty((len(table.contents), layer.out_channels), np.float32)
            for table, layer in zip(self._index.tables, self._convolutions, strict=True)
        ]

    def clear_cache(self) -> None:
        """Empties the cache. This has to follow every change of the weights."""
        self._index.clear()

    def features(self, images: np.ndarray) -> np.ndarray:
        """Returns the features (n_envs, features_dim) of `images` (n_envs, channels, height, width)."""
        index = self._index
        if index.n_frames + len(images) > index.max_frames:
            index.clear()
        cached_counts = [table.count for table in index.tables]
        image_windows = index.add(images)

        inputs = index.cell_pixels()
        for depth, layer in enumerate(self._convolutions):
            table = index.tables[depth]
            cache = self._caches[depth]
            if table.count > cached_counts[depth]:
                new_ids = slice(cached_counts[depth], table.count)
                layer.forward(inputs, table.contents[new_ids], cache[new_ids])
            inputs = cache[: table.count]

        features = np.empty((len(images), self._linear.out_channels), np.float32)
        self._linear.forward(inputs, image_windows, features)
        return features


class TrainingCnn(_SharedPatchCnn):
    """The CNN for learning. It numbers a rollout once, and computes each window of a minibatch once per pass."""

    def __init__(self, extractor: NatureCNN, n_images: int, pool: ThreadPool) -> None:
        super().__init__(extractor, n_images, pool, learns=True)
        self._image_windows = np.empty((0, self._index.n_positions), np.int32)  # A row for each image that was taken.
        self._lookup = unused_lookup(0)
        self._activation_buffers = [GrowingBuffer() for _ in self._layers]
        self._forward_passes: list[ForwardPass] = []

    def index_rollout(self, images: np.ndarray) -> None:
        """Numbers a rollout's `images` (n_steps, n_envs, channels, height, width), in place of the previous one's."""
        self._index.clear()
        # Step by step, so that the index compares each image with the previous one of the same env.
        self._image_windows = np.concatenate([self._index.add(step_images) for step_images in images])
        self._lookup = unused_lookup(max(table.count for table in self._index.tables))

    def forward(self, rows: np.ndarray) -> np.ndarray:
        """Returns the features (batch_size, features_dim) of the images at `rows`, where row = step * n_envs + env.

        The result is valid until the next call, and `backward` needs it unchanged.
        """
        self._forward_passes = []
        inputs = self._index.cell_pixels()
        windows_by_layer = self._minibatch_windows(rows)
        for layer, windows, buffer in zip(self._layers, windows_by_layer, self._activation_buffers, strict=True):
            activations = buffer.view(len(windows), layer.out_channels)
            layer.forward(inputs, windows, activations)
            self._forward_passes.append(ForwardPass(inputs, windows, activations))
            inputs = activations
        return activations

    def backward(self, grad_stack: np.ndarray) -> None:
        """Sets the gradient in `flat`, given the loss's grads by the features that `forward` last returned.

        `grad_stack` (n_terms, batch_size, features_dim) has a term for each network that reads the features, such as
        the policy's and the value function's. The terms are added up, and the array is overwritten.
        """
        for layer, forward_pass in zip(reversed(self._layers), reversed(self._forward_passes), strict=True):
            grad_stack = layer.backward(forward_pass, grad_stack)

    def _minibatch_windows(self, rows: np.ndarray) -> list[np.ndarray]:
        """Returns for each layer, from the first, the windows (n_windows, n_offsets) that the images at `rows` need.

        The index's ids count through the whole rollout, but a layer computes only the windows that the layer above
        refers to. So this works from the top down, and replaces each id by the row in which it will be computed.
        """
        conv1_table, conv2_table, conv3_table = self._index.tables
        # Transposed, the ids are met position by position and not image by image. Windows at the same position in
        # different images tend to have inputs in common, and this order puts them into the same block of `convolve`.
        conv3_ids, transposed_windows = self._deduplicate(self._image_windows[rows].T)
        linear_windows = np.ascontiguousarray(transposed_windows.T)
        conv2_ids, conv3_windows = self._deduplicate(conv3_table.contents.take(conv3_ids, axis=0))
        conv1_ids, conv2_windows = self._deduplicate(conv2_table.contents.take(conv2_ids, axis=0))
        # The first layer reads the rollout's cells where they lie, so its windows keep the index's ids.
        conv1_windows = conv1_table.contents.take(conv1_ids, axis=0)
        return [conv1_windows, conv2_windows, conv3_windows, linear_windows]

    def _deduplicate(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the `distinct` ids, and an `inverse` of the shape of `ids` for which `distinct[inverse] == ids`."""
        inverse, distinct = np.empty((2, ids.size), np.int32)
        count = deduplicate(ids.ravel(), self._lookup, inverse, distinct)
        return distinct[:count], inverse.reshape(ids.shape)


def convolution_parameters(extractor: NatureCNN) -> list[tuple[Tensor, Arrange]]:
    """The weight and the bias of each convolution in turn, with their layouts for `FlatParameters`."""
    arrangements: list[Arrange] = []
    for arrange_weight in (_arrange_first_convolution, _arrange_convolution, _arrange_convolution):
        arrangements += [arrange_weight, np.asarray]
    return list(zip(extractor.cnn.parameters(), arrangements, strict=True))


# Each of these views one of torch's weights with its axes in the order (offset, input channel, output channel).


def _arrange_first_convolution(weight: np.ndarray) -> np.ndarray:
    """Views (out, channel, 8, 8) as (cell y, cell x, y in cell, x in cell, channel, out).

    An offset is one of a window's 2x2 cells, and the input channels are that cell's bytes.
    """
    out_channels, channels, _, _ = weight.shape
    by_cell = weight.reshape(out_channels, channels, 2, CELL_SIZE, 2, CELL_SIZE)
    return by_cell.transpose(2, 4, 3, 5, 1, 0)


def _arrange_convolution(weight: np.ndarray) -> np.ndarray:
    """Views (out, in, y, x) as (y, x, in, out)."""
    return weight.transpose(2, 3, 1, 0)


def _arrange_linear(weight: np.ndarray, n_positions: int) -> np.ndarray:
    """Views (out, in * n_positions), whose inputs torch flattens channel by channel, as (position, in, out)."""
    return weight.reshape(len(weight), -1, n_positions).transpose(2, 1, 0)
