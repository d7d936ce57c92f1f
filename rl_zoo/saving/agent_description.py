"""These types describe a saved agent in one form, whether it is ours or an importer has read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gymnasium import spaces

from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.normalization import Statistics


class TrainedAs(NamedTuple):
    """The names under which an agent was trained and is published.

    They may differ from those that it is loaded under: RL Zoo's "her" is now "sac", and LunarLander-v2 is now v3.
    """

    algo: str
    env_id: str


@dataclass(frozen=True)
class AgentDescription:
    """This is all that is saved of an agent besides its model. It says which env the model expects."""

    settings: Mapping[str, Any]  # In the form that `export_spec` gives. Nothing in them has been checked yet.
    statistics: Statistics  # Those of `VecNormalize`; empty if the agent is not normalised.
    timesteps: int
    trained_as: TrainedAs
    mean_reward: float | None = None  # The score that made this the best model of its run, if it is that.


@dataclass(frozen=True)
class PlaySetup:
    """This is the env that an agent plays in, and what an importer has to replace in the model for it to fit."""

    env_spec: EnvSpec
    # None keeps what the model file holds.
    observation_space: spaces.Space | None = None
    policy_kwargs: Mapping[str, object] | None = None
