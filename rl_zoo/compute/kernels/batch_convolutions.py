"""The Nature CNN's three convolutions for one batch of unrelated images.

A replay batch is used once, so its images are numbered afresh for each pass, and every window in the index is needed.
"""

import numpy as np
from stable_baselines3.common.torch_layers import NatureCNN

from rl_zoo.compute.kernels.compiling import kernel
from rl_zoo.compute.kernels.convolution_layer import ConvolutionLayer, ForwardPass, GrowingBuffer, make_layer
from rl_zoo.compute.kernels.frame_index import CONVOLUTION_SHAPES, FrameIndex
from rl_zoo.compute.kernels.nature_cnn import convolution_parameters
from rl_zoo.compute.kernels.parameters import WEIGHTS, FlatParameters, values_of
from rl_zoo.compute.kernels.thread_pool import ThreadPool

_STACKED_FRAMES = 4


class BatchConvolutions:
    """Computes on `flat`, a copy of `extractor`'s weights in the kernels' layout, which follows them by itself.

    The forward pass runs on `forward_pool`. The backward pass runs on `backward_pool`, and needs one.

    Attributes:
        n_outputs: The numbers that the third convolution gives for an image.
    """

    def __init__(
        self, extractor: NatureCNN, max_images: int, forward_pool: ThreadPool, backward_pool: ThreadPool | None = None
    ) -> None:
        image_shape = extractor._observation_space.shape
        assert image_shape is not None
        self._index = FrameIndex(image_shape, max_images)
        channels, height, width = image_shape
        self._channels_last = np.empty((max_images, height, width, channels), np.uint8)

        self.flat = FlatParameters(convolution_parameters(extractor), learns=backward_pool is not None)
        self.flat.read(WEIGHTS, values_of)
        self._torch_weights = [weight.detach().numpy().ravel() for weight in extractor.cnn.parameters()]
        self._weights_as_read = [weight.copy() for weight in self._torch_weights]

        self._layers = self._make_layers(forward_pool)
        self._backward_layers = self._make_layers(backward_pool) if backward_pool else []
        self.n_outputs = self._layers[-1].out_channels * self._index.n_positions
        self._activation_buffers = [GrowingBuffer() for _ in self._layers]
        self._forward_passes: list[ForwardPass] = []
        self._image_windows = np.empty((0, self._index.n_positions), np.int32)

    def forward(self, images: np.ndarray) -> None:
        """Computes the activations for `images` (n_images, channels, height, width)."""
        self._follow_weights()
        self._index.clear()
        self._image_windows = self._index.add(self._with_channels_last(images), are_unrelated=True)

        self._forward_passes = []
        inputs = self._index.cell_pixels()
        for layer, table, buffer in zip(self._layers, self._index.tables, self._activation_buffers, strict=True):
            windows = table.contents[: table.count]
            activations = buffer.view(len(windows), layer.out_channels)
            layer.forward(inputs, windows, activations)
            self._forward_passes.append(ForwardPass(inputs, windows, activations))
            inputs = activations

    def flatten_into(self, outputs: np.ndarray) -> None:
        """Fills `outputs` (n_images, n_outputs), which may be transposed, with the result of the last `forward`."""
        _flatten(self.activations, self._image_windows, outputs)

    @property
    def activations(self) -> np.ndarray:
        """Those of the third convolution in the last `forward`, as (n_windows, channels)."""
        return self._forward_passes[-1].activations

    def flatten_backward(self, output_grads: np.ndarray, activation_grads: np.ndarray) -> None:
        """Turns the loss's grads by what `flatten_into` gave into those by `activations`."""
        _flatten_backward(output_grads, self._image_windows, activation_grads)

    def backward(self, grad_stack: np.ndarray) -> None:
        """Sets the gradient in `flat`. `grad_stack` holds terms of the grads by `activations`, and is overwritten."""
        for layer, forward_pass in zip(reversed(self._backward_layers), reversed(self._forward_passes), strict=True):
            grad_stack = layer.backward(forward_pass, grad_stack)

    def _make_layers(self, pool: ThreadPool) -> list[ConvolutionLayer]:
        return [
            make_layer(self.flat.views(2 * depth), self.flat.views(2 * depth + 1), shape.n_offsets, pool)
            for depth, shape in enumerate(CONVOLUTION_SHAPES)
        ]

    def _follow_weights(self) -> None:
        """Anything may have written to torch's weights. Looking is much quicker than rearranging them."""
        n_changed = sum(map(_copy_if_changed, self._torch_weights, self._weights_as_read))
        if n_changed:
            self.flat.read(WEIGHTS, values_of)

    def _with_channels_last(self, images: np.ndarray) -> np.ndarray:
        """The same `images`, with their bytes in the order that the index wants, where NumPy is slow to do that."""
        n_images, channels, _, _ = images.shape
        if channels != _STACKED_FRAMES or not images.flags.c_contiguous:
            return images
        channels_last = self._channels_last[:n_images]
        _interleave(images.reshape(n_images, channels, -1), channels_last.reshape(n_images, -1).view(np.uint32))
        return channels_last.transpose(0, 3, 1, 2)


@kernel
def _copy_if_changed(source: np.ndarray, target: np.ndarray) -> bool:
    """Makes `target` equal to `source`, and says whether it was not. Both are flat."""
    has_changed = False
    for i in range(len(source)):
        has_changed |= source[i] != target[i]
    if has_changed:
        for i in range(len(source)):
            target[i] = source[i]
    return has_changed


@kernel
def _interleave(frames: np.ndarray, words: np.ndarray) -> None:
    """Packs the bytes `frames[image, :, pixel]`, of which there are four, into `words[image, pixel]`."""
    for image in range(len(frames)):
        for pixel in range(frames.shape[2]):
            word = np.uint32(0)
            for channel in range(_STACKED_FRAMES):
                word = np.uint32(word | (np.uint32(frames[image, channel, pixel]) << np.uint32(8 * channel)))
            words[image, pixel] = word


@kernel
def _flatten(
    activations: np.ndarray,  # (n_windows, channels)
    image_windows: np.ndarray,  # (n_images, n_positions)
    outputs: np.ndarray,  # (n_images, channels * n_positions)
) -> None:
    """As torch flattens: channel by channel."""
    n_images, n_positions = image_windows.shape
    for position in range(n_positions):
        for image in range(n_images):
            window = np.uint64(image_windows[image, position])
            for channel in range(activations.shape[1]):
                outputs[image, np.uint64(channel * n_positions + position)] = activations[window, channel]


@kernel
def _flatten_backward(output_grads: np.ndarray, image_windows: np.ndarray, activation_grads: np.ndarray) -> None:
    """dA[w] is the sum of the grads at all positions, in all images, that have window w."""
    n_images, n_positions = image_windows.shape
    activation_grads.fill(0)
    for image in range(n_images):
        for position in range(n_positions):
            window = np.uint64(image_windows[image, position])
            for channel in range(activation_grads.shape[1]):
                activation_grads[window, channel] += output_grads[image, np.uint64(channel * n_positions + position)]
