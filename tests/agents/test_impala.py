import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn import functional

from rl_zoo import api
from rl_zoo.agents.impala import ImpalaCnn, ImpalaPolicy

FRAMES = spaces.Box(0, 255, (4, 84, 84), np.uint8)


def test_it_has_as_many_parameters_as_cleanrls():
    assert sum(map(torch.numel, ImpalaPolicy(FRAMES, spaces.Discrete(18), lambda _: 0.0).parameters())) == 1_094_115


@pytest.mark.parametrize("shape", [(84, 84), (21, 42), (11, 7)])
def test_its_pool_pads_as_tensorflows_same(shape):
    pool, images = ImpalaCnn(spaces.Box(0, 255, (1, *shape), np.uint8)).cnn[1], torch.randn(2, 1, *shape)
    needed = [(-(-size // 2) - 1) * 2 + 3 - size for size in shape[::-1]]
    padded = functional.pad(images, [side for n in needed for side in (n // 2, n - n // 2)], value=-torch.inf)
    assert torch.equal(pool(images), functional.max_pool2d(padded, 3, 2))


@pytest.mark.parametrize("core", ["fast", "sb3"])
def test_it_trains_and_loads_by_its_alias(core):
    hyperparams = {"policy": "ImpalaPolicy", "n_steps": 8, "batch_size": 8, "n_epochs": 1}
    images = {"observations": "image"}
    run = api.train("ppo", "Noise-v0", n_timesteps=8, hyperparams=hyperparams, env_kwargs=images, core=core, verbose=0)
    assert isinstance(api.load_agent(run).model.policy.features_extractor, ImpalaCnn)
