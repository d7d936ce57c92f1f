"""The random generators that training and playing draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm


def derived_seed(*numbers: int) -> int:
    return int(np.random.default_rng(numbers).integers(2**31))


@contextmanager
def own_randomness(model: BaseAlgorithm, seed: int) -> Iterator[None]:
    """Seed every generator that playing draws from, and put them all back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    space = model.action_space  # DQN explores by sampling it.
    space_state = space.np_random.bit_generator.state
    devices = [model.device] if model.device.type == "cuda" else []
    try:
        with torch.random.fork_rng(devices):
            random.seed(seed)
            np.random.seed(seed)
            space.np_random.bit_generator.state = np.random.default_rng(seed).bit_generator.state
            torch.default_generator.manual_seed(seed)
            for device in devices:
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        space.np_random.bit_generator.state = space_state
