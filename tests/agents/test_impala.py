"""The IMPALA network against CleanRL's, and as a policy that users name."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn import functional

from rl_zoo import api
from rl_zoo.agents.impala import ImpalaCnn, ImpalaPolicy


def test_it_has_as_many_parameters_as_cleanrls():
    frames = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    policy = ImpalaPolicy(frames, spaces.Discrete(18), lr_schedule=lambda _: 0.0)
    assert sum(weight.numel() for weight in policy.parameters()) == 1_094_115


def same_padding(size, window=3, stride=2):
    """Return what TensorFlow's "SAME" adds before and after a side of this size."""
    n_outputs = math.ceil(size / stride)
    total = (n_outputs - 1) * stride + window - size
    return total // 2, total - total // 2


@pytest.mark.parametrize(("height", "width"), [(84, 84), (21, 42), (11, 7)])
def test_its_pool_pads_as_tensorflows_same(height, width):
    pool = ImpalaCnn(spaces.Box(0, 255, (1, height, width), np.uint8)).cnn[1]
    images = torch.randn(2, 1, height, width)
    padded = functional.pad(images, [*same_padding(width), *same_padding(height)], value=-torch.inf)
    assert torch.equal(pool(images), functional.max_pool2d(padded, kernel_size=3, stride=2))


@pytest.mark.parametrize("core", ["fast", "sb3"])
def test_an_agent_that_was_trained_by_its_alias_loads(core):
    hyperparams = {"policy": "ImpalaPolicy", "n_steps": 8, "batch_size": 8, "n_epochs": 1}
    images = {"observations": "image"}
    run = api.train("ppo", "Noise-v0", n_timesteps=8, hyperparams=hyperparams, env_kwargs=images, core=core, verbose=0)
    assert isinstance(api.load_agent(run).model.policy.features_extractor, ImpalaCnn)
