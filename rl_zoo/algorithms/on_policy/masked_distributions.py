"""sb3-contrib's masked distributions, in a form that a CUDA graph can record.

Theirs make a tensor from a Python number at each call, which is a copy from the host. These compute the same.
"""

from typing import Self

import torch
from sb3_contrib.common.maskable.distributions import (
    MaskableBernoulliDistribution,
    MaskableCategorical,
    MaskableCategoricalDistribution,
    MaskableMultiCategoricalDistribution,
    MaybeMasks,
)
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor
from torch.distributions import Categorical

from rl_zoo.compute.kernels.masking import FORBIDDEN_LOGIT


class _Categorical(MaskableCategorical):
    def apply_masking(self, masks: MaybeMasks) -> None:
        logits = self._original_logits
        self.masks = None
        if masks is not None:
            self.masks = torch.as_tensor(masks, dtype=torch.bool, device=logits.device).reshape(logits.shape)
            logits = logits.masked_fill(~self.masks, FORBIDDEN_LOGIT)
        vars(self).pop("probs", None)  # torch computes them from the logits once, and keeps them.
        Categorical.__init__(self, logits=logits, validate_args=self._validate_args)

    def entropy(self) -> Tensor:
        # H = -sum of p log p. A forbidden action has p = 0 and a finite log p, so it adds nothing.
        return -(self.probs * self.logits).sum(-1)


class OneMaskedChoice(MaskableCategoricalDistribution):
    def proba_distribution(self, action_logits: Tensor) -> Self:
        self.distribution = _Categorical(logits=action_logits.view(-1, self.action_dim))
        return self


class SeveralMaskedChoices(MaskableMultiCategoricalDistribution):
    def proba_distribution(self, action_logits: Tensor) -> Self:
        logits = action_logits.view(-1, sum(self.action_dims))
        self.distributions = [_Categorical(logits=piece) for piece in logits.split(list(self.action_dims), dim=1)]
        return self


def make_recordable(policy: MaskableActorCriticPolicy) -> None:
    """Replace the policy's distribution, unless it is a user's own. It has no weights, and is not saved."""
    distribution = policy.action_dist
    if type(distribution) is MaskableCategoricalDistribution:
        policy.action_dist = OneMaskedChoice(distribution.action_dim)
    elif type(distribution) in (MaskableMultiCategoricalDistribution, MaskableBernoulliDistribution):
        assert isinstance(distribution, MaskableMultiCategoricalDistribution)
        policy.action_dist = SeveralMaskedChoices(distribution.action_dims)
