"""The global random generators that training and playing draw from."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor


class GeneratorStates(TypedDict):
    """The state of each generator, in its library's own form. The keys are stored in resume state."""

    python: tuple[Any, ...]
    numpy: Any
    torch: Tensor
    cuda: Tensor | None
    actions: Mapping[str, Any]  # Of the action space, which off-policy algorithms sample in order to explore.


def derived_seed(*numbers: int) -> int:
    """A seed that follows from `numbers` alone, and is unrelated to the seed for any other numbers."""
    return int(np.random.default_rng(numbers).integers(2**31))


def get_generator_states(model: BaseAlgorithm) -> GeneratorStates:
    """The present state of every generator that `model` may draw from."""
    cuda_state = None
    if model.device.type == "cuda":
        cuda_state = torch.cuda.get_rng_state(model.device)
    return GeneratorStates(
        python=random.getstate(),
        numpy=np.random.get_state(),
        torch=torch.get_rng_state(),
        cuda=cuda_state,
        actions=model.action_space.np_random.bit_generator.state,
    )


def set_generator_states(model: BaseAlgorithm, states: GeneratorStates) -> None:
    """Put the generators back to `states`, which may have been taken on another kind of device."""
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None and model.device.type == "cuda":
        torch.cuda.set_rng_state(states["cuda"], model.device)
    model.action_space.np_random.bit_generator.state = states["actions"]


@contextmanager
def own_randomness(model: BaseAlgorithm, seed: int) -> Iterator[None]:
    """Seed every generator for the work inside, and put them all back afterwards.

    An evaluation thus repeats, and leaves no trace in the training around it.
    """
    states = get_generator_states(model)
    try:
        random.seed(seed)
        np.random.seed(seed)
        # Not `torch.manual_seed`, which would also seed the GPUs of other runs in this process.
        torch.default_generator.manual_seed(seed)
        if model.device.type == "cuda":
            with torch.cuda.device(model.device):
                torch.cuda.manual_seed(seed)
        model.action_space.np_random.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        yield
    finally:
        set_generator_states(model, states)
