"""Recognises the CNN that the kernels cover. This module imports no numba."""

from collections.abc import Iterable

from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn

_NATURE_KERNELS_AND_STRIDES = [((8, 8), (4, 4)), ((4, 4), (2, 2)), ((3, 3), (1, 1))]
_TILE_WIDTH = 32


def plain_nature_cnn(network: BaseModel) -> NatureCNN | None:
    """The network's feature extractor, if it is SB3's Nature CNN on pixels, unchanged."""
    extractor = network.features_extractor
    if type(extractor) is not NatureCNN or not network.normalize_images:
        return None
    convolutions = [layer for layer in extractor.cnn if isinstance(layer, nn.Conv2d)]
    is_covered = (
        is_image_space(network.observation_space)
        and extractor.features_dim % _TILE_WIDTH == 0
        and _types(extractor.cnn) == [nn.Conv2d, nn.ReLU] * 3 + [nn.Flatten]
        and _types(extractor.linear) == [nn.Linear, nn.ReLU]
        and [(layer.kernel_size, layer.stride) for layer in convolutions] == _NATURE_KERNELS_AND_STRIDES
        and all(layer.padding == (0, 0) and layer.dilation == (1, 1) and layer.groups == 1 for layer in convolutions)
    )
    return extractor if is_covered else None


def _types(layers: Iterable[nn.Module]) -> list[type]:
    return [type(layer) for layer in layers]
