"""This policy acts in `Dict` and `Tuple` action spaces, which SB3 has no policy for.

Such a composite space is a tree whose leaves are Box, Discrete, MultiDiscrete and MultiBinary spaces. The policy has
one linear head, and an independent distribution for each leaf. Inside the algorithm an action is flat: one row of
floats with the numbers of all leaves, in which a discrete choice counts from 0. For example:

    Dict(gear=Discrete(3, start=-1), steer=Box(-1, 1, (2,)))
    the head's outputs     3 logits, 2 means
    a flat action          [0.0, 0.3, -1.2]
    the env's action       {"gear": -1, "steer": [0.3, -1.0]}

Saved agents name the policy by this module's path, so it must stay importable.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import DiagGaussianDistribution, Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn
from torch.distributions import Bernoulli, Categorical, Normal

LeafSpace: TypeAlias = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
FactorDistribution: TypeAlias = Normal | Categorical | Bernoulli


def is_composite(space: spaces.Space | None) -> bool:
    """Whether actions of this space need `CompositePolicy`."""
    return isinstance(space, spaces.Dict | spaces.Tuple)


def flat_space(space: spaces.Space) -> spaces.Box:
    """Return the space of flat actions. Its bounds are finite, as SB3 demands, but too wide to clip anything."""
    size = sum(_size_of(leaf) for leaf in _leaves(space))
    return spaces.Box(-1e30, 1e30, (size,))


def _leaves(space: spaces.Space) -> Iterator[LeafSpace]:
    """Yield the leaves of a space, depth first. Flat actions and the head's outputs are in this order."""
    if isinstance(space, LeafSpace):
        yield space
    elif isinstance(space, spaces.Dict) and len(space) > 0:
        for subspace in space.values():
            yield from _leaves(subspace)
    elif isinstance(space, spaces.Tuple) and len(space) > 0:
        for subspace in space:
            yield from _leaves(subspace)
    else:
        raise ValueError(f"an action's parts must be Box, Discrete, MultiDiscrete or MultiBinary, not {space}")


def _size_of(leaf: LeafSpace) -> int:
    """Return how many numbers of a flat action belong to a leaf."""
    return int(math.prod(leaf.shape or ()))


class _Factor(NamedTuple):
    """One of the independent distributions whose product is the distribution of an action."""

    family: type[FactorDistribution]
    n_outputs: int  # The columns of the head's outputs that are its means or logits.
    n_columns: int  # The columns of a flat action that it draws.


def _factors_of(leaf: LeafSpace) -> list[_Factor]:
    if isinstance(leaf, spaces.Discrete):
        return [_Factor(Categorical, n_outputs=int(leaf.n), n_columns=1)]
    if isinstance(leaf, spaces.MultiDiscrete):
        return [_Factor(Categorical, n_outputs=n_choices, n_columns=1) for n_choices in leaf.nvec.ravel().tolist()]
    family = Normal if isinstance(leaf, spaces.Box) else Bernoulli
    return [_Factor(family, n_outputs=_size_of(leaf), n_columns=_size_of(leaf))]


class CompositeDistribution(Distribution):
    """This is the distribution of flat actions, (batch, flat_size), as a product of independent factors."""

    distribution: list[FactorDistribution]  # type: ignore[assignment]  # One for each factor.

    def __init__(self, space: spaces.Space) -> None:
        super().__init__()
        self._factors = [factor for leaf in _leaves(space) for factor in _factors_of(leaf)]
        self._output_sizes = [factor.n_outputs for factor in self._factors]
        self._action_sizes = [factor.n_columns for factor in self._factors]
        self._std_sizes = [factor.n_outputs for factor in self._factors if factor.family is Normal]

    def proba_distribution_net(self, latent_dim: int, log_std_init: float) -> tuple[nn.Module, nn.Parameter]:
        """Build the head, and a log standard deviation for each continuous number of an action."""
        log_std = nn.Parameter(torch.full((sum(self._std_sizes),), float(log_std_init)))
        return nn.Linear(latent_dim, sum(self._output_sizes)), log_std

    def proba_distribution(self, outputs: Tensor, log_std: Tensor) -> Self:
        """Set the factors from the head's `outputs`, (batch, n_outputs), and from `log_std`, (n_continuous,)."""
        stds = iter(log_std.exp().split(self._std_sizes))
        distributions: list[FactorDistribution] = []
        for factor, factor_outputs in zip(self._factors, outputs.split(self._output_sizes, dim=1), strict=True):
            if factor.family is Normal:
                distributions.append(Normal(factor_outputs, next(stds)))
            elif factor.family is Bernoulli:
                distributions.append(Bernoulli(logits=factor_outputs))
            else:
                # With logits (batch, 1, n_choices), a sample is (batch, 1): columns, like those of the other families.
                distributions.append(Categorical(logits=factor_outputs[:, None]))
        self.distribution = distributions
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        """Return the log-probability of each flat action, (batch,), which is the sum of those of its columns."""
        columns = actions.split(self._action_sizes, dim=1)
        log_probs = [factor.log_prob(values) for factor, values in zip(self.distribution, columns, strict=True)]
        return torch.cat(log_probs, dim=1).sum(dim=1)

    def entropy(self) -> Tensor:
        """Return (batch, 2): the entropy of the discrete factors, and that of the continuous ones.

        They are kept apart so that PPO can weigh them by `ent_coef` and by `ent_coef_continuous`.
        """
        entropies = [factor.entropy().sum(dim=1) for factor in self.distribution]
        discrete = continuous = torch.zeros_like(entropies[0])
        for factor, entropy in zip(self.distribution, entropies, strict=True):
            if isinstance(factor, Normal):
                continuous = continuous + entropy
            else:
                discrete = discrete + entropy
        return torch.stack([discrete, continuous], dim=1)

    def sample(self) -> Tensor:
        columns = []
        for factor in self.distribution:
            # torch's `Normal.sample` waits for the device, and `rsample` does not.
            values = factor.rsample() if isinstance(factor, Normal) else factor.sample()
            columns.append(values.float())
        return torch.cat(columns, dim=1)

    def mode(self) -> Tensor:
        columns = []
        for factor in self.distribution:
            # torch's `Bernoulli.mode` is NaN where both outcomes are equally likely.
            values = factor.logits > 0 if isinstance(factor, Bernoulli) else factor.mode
            columns.append(values.float())
        return torch.cat(columns, dim=1)

    def actions_from_params(self, outputs: Tensor, log_std: Tensor, deterministic: bool = False) -> Tensor:
        return self.proba_distribution(outputs, log_std).get_actions(deterministic)

    def log_prob_from_params(self, outputs: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(outputs, log_std)
        return actions, self.log_prob(actions)


class _GaussianStandIn(DiagGaussianDistribution):
    """Gets SB3 to build the composite head.

    SB3 builds heads only for distributions that it knows. Ours has the form of a Gaussian's: a layer and a `log_std`.
    """

    def __init__(self, composite: CompositeDistribution) -> None:
        self._composite = composite

    def proba_distribution_net(self, latent_dim: int, log_std_init: float = 0.0) -> tuple[nn.Module, nn.Parameter]:
        return self._composite.proba_distribution_net(latent_dim, log_std_init)


class CompositePolicy(ActorCriticPolicy):
    """This is SB3's actor-critic policy with a `CompositeDistribution`.

    Its `action_space` is the flat one, in which `forward` and `evaluate_actions` work. `predict` and `to_env` give
    actions of `env_action_space`.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, lr_schedule: Schedule, **kwargs: Any
    ) -> None:
        if kwargs.get("use_sde"):
            raise ValueError("gSDE needs Box actions")
        self.env_action_space = action_space  # SB3's constructor calls `_build`, which needs it.
        super().__init__(observation_space, flat_space(action_space), lr_schedule, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        composite = CompositeDistribution(self.env_action_space)
        self.action_dist = _GaussianStandIn(composite)
        super()._build(lr_schedule)
        self.action_dist = composite

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> Distribution:
        return self.action_dist.proba_distribution(self.action_net(latent_pi), self.log_std)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"action_space": self.env_action_space}

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """Return one action of the env, or for a batch of observations an array of them, as `to_env` does."""
        flat_actions, state = super().predict(observation, state, episode_start, deterministic)
        is_batch = flat_actions.ndim > 1
        if is_batch:
            return self.to_env(flat_actions), state
        return self.to_env(flat_actions[None])[0], state

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Turn flat actions, (batch, flat_size), into the array (batch,) of dicts or tuples that a vector env takes."""
        env_actions = (_unflatten(self.env_action_space, iter(row)) for row in actions)
        return np.fromiter(env_actions, dtype=object, count=len(actions))


def _unflatten(space: spaces.Space, numbers: Iterator[float]) -> object:
    """Build a member of `space`, taking as many of a flat action's `numbers` as it needs."""
    if isinstance(space, spaces.Dict):
        return {key: _unflatten(subspace, numbers) for key, subspace in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_unflatten(subspace, numbers) for subspace in space)

    assert isinstance(space, LeafSpace)
    values = np.fromiter(numbers, dtype=float, count=_size_of(space)).reshape(space.shape or ())
    if isinstance(space, spaces.Box):
        if not np.issubdtype(space.dtype, np.floating):
            values = values.round()
        return np.array(values.clip(space.low, space.high), space.dtype)
    start = 0 if isinstance(space, spaces.MultiBinary) else space.start
    choices = (values.astype(np.int64) + start).astype(space.dtype)
    return choices[()]  # For a Discrete, this turns an array of shape () into a scalar.
