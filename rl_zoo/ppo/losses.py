"""PPO's objective, as a pure function of tensors. It means what SB3's means, term for term."""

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


def ppo_losses(values: Tensor, log_probs: Tensor, entropy: Tensor | None, old: Targets, objective: Objective) -> Losses:
    advantages = old.advantages
    if objective.normalize_advantage and len(advantages) > 1:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    log_ratio = log_probs - old.log_probs
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - objective.clip_range, 1 + objective.clip_range)
    policy_loss = -torch.minimum(advantages * ratio, advantages * clipped).mean()

    if objective.clip_range_vf is not None:
        values = old.values + (values - old.values).clamp(-objective.clip_range_vf, objective.clip_range_vf)
    value_loss = torch.nn.functional.mse_loss(values, old.returns)

    # A squashed Gaussian has no closed-form entropy, so it is estimated from the samples.
    entropy_loss = log_probs.mean() if entropy is None else -entropy.mean()
    loss = policy_loss + objective.ent_coef * entropy_loss + objective.vf_coef * value_loss

    with torch.no_grad():
        change = ratio - 1
        approx_kl = (change - log_ratio).mean()
        clip_fraction = (change.abs() > objective.clip_range).float().mean()
    return Losses(loss, policy_loss, value_loss, entropy_loss, approx_kl, clip_fraction)
