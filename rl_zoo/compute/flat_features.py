"""Features for networks whose extractor has no weights, and only lays an observation's numbers out in a row."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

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
    space = network.observation_space
    if isinstance(space, spaces.Dict):
        encoders = {key: _encoder(part) for key, part in space.items()}
        if all(encoders.values()):
            return partial(_joined, encoders)
    return _encoder(space) or partial(_through_extractor, network)


def _encoder(space: spaces.Space) -> FeatureFunction | None:
    """SB3's encoding in NumPy, which takes a fraction of torch's time for the few observations of one step."""
    if are_features_already(space):
        return _as_rows
    if isinstance(space, spaces.Discrete):
        return partial(_one_hot, np.array([space.n]))
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        return partial(_one_hot, space.nvec.astype(np.int64))
    return None


def _joined(encoders: Mapping[str, Any], observations: Any) -> np.ndarray:
    return np.concatenate([encode(observations[key]) for key, encode in encoders.items()], axis=1)


def _one_hot(sizes: np.ndarray, observations: ArrayBatch | TensorBatch) -> np.ndarray:
    """One vector for each category of `sizes`, laid end to end."""
    values = np.asarray(observations, np.int64).reshape(len(observations), len(sizes))
    if ((values < 0) | (values >= sizes)).any():
        raise ValueError(f"a discrete observation is outside its space, whose sizes are {sizes.tolist()}")
    ends = sizes.cumsum()
    features = np.zeros((len(values), ends[-1]), np.float32)
    features[np.arange(len(values))[:, None], values + (ends - sizes)] = 1
    return features


def _as_rows(observations: ArrayBatch | TensorBatch) -> np.ndarray:
    return np.ascontiguousarray(observations, np.float32).reshape(len(observations), -1)


def _through_extractor(network: BaseModel, observations: ArrayBatch | TensorBatch) -> np.ndarray:
    """Scaling pixels is left to SB3."""
    tensors: TensorBatch
    if isinstance(observations, Mapping):
        tensors = {key: torch.as_tensor(value) for key, value in observations.items()}
    else:
        tensors = torch.as_tensor(observations)
    preprocessed = preprocess_obs(tensors, network.observation_space, network.normalize_images)
    assert network.features_extractor is not None
    features: Tensor = network.features_extractor(preprocessed)
    return features.contiguous().numpy()
