"""A policy for `Dict` and `Tuple` action spaces: one linear head, and an independent distribution for each part.

Saved agents name the policy by this module's path, so it must stay importable.
"""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import DiagGaussianDistribution, Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, distributions, nn

_PARTS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def is_composite(space: spaces.Space | None) -> bool:
    return isinstance(space, spaces.Dict | spaces.Tuple)


def parts_of(space: Any) -> Iterator[Any]:
    if isinstance(space, _PARTS):
        yield space
    elif is_composite(space) and len(space):
        for inner in space.values() if isinstance(space, spaces.Dict) else space:
            yield from parts_of(inner)
    else:
        raise ValueError(f"an action's parts must be Box, Discrete, MultiDiscrete or MultiBinary, not {space}")


def flat_space(space: spaces.Space) -> spaces.Box:
    """How actions are stored: the numbers of all parts in a row, with choices counted from 0."""
    return spaces.Box(-1e30, 1e30, (sum(int(np.prod(part.shape)) for part in parts_of(space)),))


class CompositeDistribution(Distribution):
    def __init__(self, space: spaces.Space) -> None:
        super().__init__()
        # For each piece of the head: its kind, its outputs, and the numbers of the action that it gives.
        self.pieces: list[tuple[type, int, int]] = []
        for part in parts_of(space):
            if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
                counts = np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec).tolist()
                self.pieces += [(distributions.Categorical, count, 1) for count in counts]
            else:
                kind = distributions.Normal if isinstance(part, spaces.Box) else distributions.Bernoulli
                self.pieces.append((kind, size := int(np.prod(part.shape)), size))

    def proba_distribution_net(self, latent_dim: int, log_std_init: float) -> tuple[nn.Module, nn.Parameter]:
        n_continuous = sum(size for kind, size, _ in self.pieces if kind is distributions.Normal)
        log_std = nn.Parameter(torch.full((n_continuous,), float(log_std_init)))
        return nn.Linear(latent_dim, sum(size for _, size, _ in self.pieces)), log_std

    def proba_distribution(self, outputs: Tensor, log_std: Tensor) -> Self:
        stds = iter(log_std.exp().split([size for kind, size, _ in self.pieces if kind is distributions.Normal]))
        made: list[Any] = []
        for (kind, _, _), own in zip(self.pieces, outputs.split([size for _, size, _ in self.pieces], 1), strict=True):
            if kind is distributions.Normal:
                made.append(kind(own, next(stds)))
            else:  # Each then gives a column, or several.
                made.append(kind(logits=own[:, None] if kind is distributions.Categorical else own))
        self.distribution = made
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        columns = actions.split([width for _, _, width in self.pieces], 1)
        return torch.cat([own.log_prob(part) for own, part in zip(self._made, columns, strict=True)], 1).sum(1)

    def entropy(self) -> Tensor:
        """Two columns: that of the discrete parts, and that of the continuous ones."""
        each = [(own.entropy().sum(1), isinstance(own, distributions.Normal)) for own in self._made]
        zero = torch.zeros_like(each[0][0])
        return torch.stack([sum((own for own, kind in each if kind == wanted), zero) for wanted in (False, True)], 1)

    def sample(self) -> Tensor:
        # torch's own `sample` of a Normal waits for the device.
        draws = (own.rsample() if own.has_rsample else own.sample() for own in self._made)
        return torch.cat([draw.float() for draw in draws], 1)

    def mode(self) -> Tensor:
        modes = (own.logits > 0 if isinstance(own, distributions.Bernoulli) else own.mode for own in self._made)
        return torch.cat([mode.float() for mode in modes], 1)

    def actions_from_params(self, outputs: Tensor, log_std: Tensor, deterministic: bool = False) -> Tensor:
        return self.proba_distribution(outputs, log_std).get_actions(deterministic)

    def log_prob_from_params(self, outputs: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(outputs, log_std)
        return actions, self.log_prob(actions)

    @property
    def _made(self) -> Any:
        return self.distribution


class _Head(DiagGaussianDistribution):
    """SB3 builds only heads of kinds that it knows. This has the form of a Gaussian's: a layer and a `log_std`."""

    def __init__(self, composite: CompositeDistribution) -> None:
        self.proba_distribution_net = composite.proba_distribution_net  # type: ignore[method-assign, assignment]


class CompositePolicy(ActorCriticPolicy):
    """Its own `action_space` is the flat one. `predict` and `to_env` give actions of `env_action_space`."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, lr_schedule: Schedule, **kwargs: Any
    ) -> None:
        if kwargs.get("use_sde"):
            raise ValueError("gSDE needs Box actions")
        vars(self)["env_action_space"] = action_space
        super().__init__(observation_space, flat_space(action_space), lr_schedule, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        composite = CompositeDistribution(vars(self)["env_action_space"])
        self.action_dist = _Head(composite)
        super()._build(lr_schedule)
        self.action_dist = composite

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> Distribution:
        return self.action_dist.proba_distribution(self.action_net(latent_pi), self.log_std)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"action_space": self.env_action_space}

    def predict(self, *arguments: Any, **keywords: Any) -> Any:
        """One action, or for a batch an array of them, which a vector env takes as it is."""
        actions, state = super().predict(*arguments, **keywords)
        return self.to_env(actions) if actions.ndim > 1 else self.to_env(actions[None])[0], state

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        return np.fromiter((_decode(self.env_action_space, iter(row)) for row in actions), object, len(actions))


def _decode(space: Any, numbers: Iterator[float]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _decode(inner, numbers) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_decode(inner, numbers) for inner in space)
    values = np.fromiter(numbers, float, int(np.prod(space.shape))).reshape(space.shape)
    if isinstance(space, spaces.Box):
        return np.array(
            (values if space.dtype.kind == "f" else values.round()).clip(space.low, space.high), space.dtype
        )
    return (values.astype(np.int64) + getattr(space, "start", 0)).astype(space.dtype)[()]
