"""The Core protocol: all that the workflows ask of whatever trains a model, beyond SB3's own interface.

`OnPolicyCore` and `OffPolicyCore` answer for our models, and `Sb3Core` for any class that runs on SB3's own loop.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.config.spec import RunSpec
from rl_zoo.envs.action_masks import MaskReader
from rl_zoo.runs.state_file import Bulk
from rl_zoo.snapshot import Snapshot

CoreName = Literal["fast", "sb3"]
# (observations, episode_starts) -> actions, for a batch of envs. It keeps any recurrent state itself.
Predictor = Callable[[Any, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class CoreOptions:
    """How one of our cores runs. Each field is the option of `RunSpec` that has its name."""

    loop: str = RunSpec.loop
    learner_device: str | None = RunSpec.learner_device
    kernels: bool = RunSpec.kernels
    cuda_graphs: bool = RunSpec.cuda_graphs
    compile: bool = RunSpec.compile
    bfloat16: bool = RunSpec.bfloat16

    @classmethod
    def of(cls, spec: RunSpec) -> Self:
        return cls(**{field.name: getattr(spec, field.name) for field in fields(cls)})


class CoreState(NamedTuple):
    """A model's state at a boundary between two updates. The keys of both parts are a stored format."""

    shared: dict[str, Snapshot]  # The same on every rank: weights and optimisers.
    local: dict[str, Snapshot]  # This rank's: counters, the last observations, exploration noise.


class Core(Protocol):
    @property
    def name(self) -> CoreName:
        """What `run.json` records as the core."""

    @property
    def model(self) -> BaseAlgorithm:
        """The model that it trains. Training is started by that model's `learn`."""

    def configure(self, options: CoreOptions, ranks: ProcessGroup) -> None:
        """Choose how `learn` will run, and with which other processes."""

    def describe(self) -> list[str]:
        """Short phrases that tell a user how training will be computed. Empty if there is nothing to choose."""

    def call_between_updates(self, hook: Callable[[], None]) -> None:
        """Call `hook` before each round of collecting and learning, before that round has drawn any random number."""

    def state_dict(self) -> CoreState:
        """The model's state, without the transitions of a replay buffer. Every rank has to ask at the same boundary."""

    def load_state_dict(self, state: CoreState) -> None:
        """Take back what `state_dict` gave. Call this from a callback, as training starts."""

    def replay_arrays(self) -> Bulk:
        """Views of the filled part of the replay buffer, which is too large to copy. Empty if there is none."""

    def start_fresh_episodes(self, observations: Any) -> None:
        """Go on from `observations`, which come from a reset, instead of from where the episodes had stood."""

    def predictor(self, n_envs: int, deterministic: bool, read_masks: MaskReader | None = None) -> Predictor:
        """The fastest way to play `n_envs` envs with the present weights. Only a model that takes masks gets any."""
