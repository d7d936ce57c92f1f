"""Features for networks whose extractor has no weights, and only lays an observation's numbers out in a row."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import Tensor, nn

from rl_zoo.compute.batches import ArrayBatch, TensorBatch

# A batch of observations -> float32 features, (batch, features)
FeatureFunction = Callable[[ArrayBatch | TensorBatch], np.ndarray]


def only_flattens(extractor: nn.Module | None) -> bool:
    """Types are matched exactly, since a subclass may compute anything."""
    if extractor is None or type(extractor) not in (FlattenExtractor, CombinedExtractor):
        return False
    return not list(extractor.parameters())


def are_features_already(space: spaces.Space) -> bool:
    """Whether SB3 feeds such observations to a network as they are, with no scaling and no one-hot encoding."""
    return isinstance(space, spaces.Box | spaces.MultiBinary) and not is_image_space(space)


def feature_function(network: BaseModel) -> FeatureFunction:
    """What `network.extract_features` does, for an extractor that `only_flattens`."""
    if are_features_already(network.observation_space):
        return _as_rows
    return partial(_through_extractor, network)


def _as_rows(observations: ArrayBatch | TensorBatch) -> np.ndarray:
    return np.ascontiguousarray(observations, np.float32).reshape(len(observations), -1)


def _through_extractor(network: BaseModel, observations: ArrayBatch | TensorBatch) -> np.ndarray:
    """One-hot encoding, scaling pixels and joining the keys of a dict are left to SB3."""
    tensors: TensorBatch
    if isinstance(observations, Mapping):
        tensors = {key: torch.as_tensor(value) for key, value in observations.items()}
    else:
        tensors = torch.as_tensor(observations)
    preprocessed = preprocess_obs(tensors, network.observation_space, network.normalize_images)
    assert network.features_extractor is not None
    features: Tensor = network.features_extractor(preprocessed)
    return features.contiguous().numpy()
