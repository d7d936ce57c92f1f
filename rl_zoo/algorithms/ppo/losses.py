"""PPO's objective, as a pure function of tensors. By default it means what SB3's means, term for term."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class Objective:
    clip_range: float
    clip_range_vf: float | None
    ent_coef: float
    vf_coef: float
    normalize_advantage: bool
    pessimistic_value_clip: bool = False
    ent_coef_continuous: float | None = None


class Targets(NamedTuple):
    """What the rollout knew of a minibatch."""

    log_probs: Tensor
    values: Tensor
    advantages: Tensor
    returns: Tensor


class Losses(NamedTuple):
    """Scalars, named as SB3 logs them. Only `loss` is differentiated."""

    loss: Tensor
    policy_gradient_loss: Tensor
    value_loss: Tensor
    entropy_loss: Tensor
    approx_kl: Tensor
    clip_fraction: Tensor


def normalized(advantages: Tensor) -> Tensor:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8) if len(advantages) > 1 else advantages


def ppo_losses(values: Tensor, log_probs: Tensor, entropy: Tensor | None, old: Targets, objective: Objective) -> Losses:
    """`entropy` may have two columns, for the discrete and the continuous parts of an action."""
    advantages = normalized(old.advantages) if objective.normalize_advantage else old.advantages
    log_ratio = log_probs - old.log_probs
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - objective.clip_range, 1 + objective.clip_range)
    policy_loss = -torch.minimum(advantages * ratio, advantages * clipped).mean()

    errors = (values - old.returns).square()
    if objective.clip_range_vf is not None:
        held = old.values + (values - old.values).clamp(-objective.clip_range_vf, objective.clip_range_vf)
        held_errors = (held - old.returns).square()
        errors = torch.maximum(errors, held_errors) if objective.pessimistic_value_clip else held_errors
    value_loss = errors.mean()

    # A squashed Gaussian has no closed-form entropy, so it is estimated from the samples.
    entropy_loss = log_probs.mean() if entropy is None else -entropy.sum() / len(entropy)
    loss = policy_loss + objective.ent_coef * entropy_loss + objective.vf_coef * value_loss
    if entropy is not None and entropy.dim() == 2 and objective.ent_coef_continuous is not None:
        loss = loss - (objective.ent_coef_continuous - objective.ent_coef) * entropy[:, 1].mean()

    with torch.no_grad():
        change = ratio - 1
        approx_kl = (change - log_ratio).mean()
        clip_fraction = (change.abs() > objective.clip_range).float().mean()
    return Losses(loss, policy_loss, value_loss, entropy_loss, approx_kl, clip_fraction)
