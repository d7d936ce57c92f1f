"""Which policies the kernels cover. This module imports no numba.

Types are matched exactly, since a subclass may compute anything.
"""

from collections.abc import Iterable

import torch
from sb3_contrib.common.maskable.policies import (
    MaskableActorCriticCnnPolicy,
    MaskableActorCriticPolicy,
    MaskableMultiInputActorCriticPolicy,
)
from stable_baselines3.common.distributions import (
    CategoricalDistribution,
    DiagGaussianDistribution,
    MultiCategoricalDistribution,
    StateDependentNoiseDistribution,
)
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor, NatureCNN
from torch import nn

from rl_zoo.algorithms.on_policy.masked_distributions import OneMaskedChoice, SeveralMaskedChoices
from rl_zoo.compute.flat_features import only_flattens
from rl_zoo.compute.module_watch import ModuleWatch
from rl_zoo.compute.optimizers import PlainOptimizer, as_plain
from rl_zoo.compute.plain_cnn import plain_nature_cnn

_POLICIES = (
    ActorCriticPolicy,
    ActorCriticCnnPolicy,
    MultiInputActorCriticPolicy,
    MaskableActorCriticPolicy,
    MaskableActorCriticCnnPolicy,
    MaskableMultiInputActorCriticPolicy,
)
_DISTRIBUTIONS = (
    CategoricalDistribution,
    MultiCategoricalDistribution,
    DiagGaussianDistribution,
    OneMaskedChoice,
    SeveralMaskedChoices,
)


def kernel_obstacle(policy: ActorCriticPolicy) -> str | None:
    """Why the kernels would not compute what torch does for `policy`, or None if they would."""
    if policy.device.type != "cpu":
        return "they run on a CPU"
    if type(policy) not in _POLICIES:
        return f"they do not cover {type(policy).__name__}"
    if not (nature_cnn_of(policy) or only_flattens(policy.features_extractor)):
        return f"they do not cover this {type(policy.features_extractor).__name__}"
    if not _is_plain_mlp(policy):
        return "they cover only linear layers with tanh or ReLU"
    if not _has_plain_distribution(policy):
        return "they cover only categorical and Gaussian actions, and gSDE with its default options"
    if not steppable_optimizer(policy):
        return "they cover only plain Adam or RMSprop on all weights"
    # The kernels never call torch's modules, so a hook on one would be skipped in silence.
    if ModuleWatch(policy, policy.optimizer).has_hooks():
        return "the policy or its optimiser has hooks"
    return None


def steppable_optimizer(policy: ActorCriticPolicy) -> PlainOptimizer | None:
    """The policy's optimiser, if the kernels can take its steps: it follows a plain rule, and no weight is frozen."""
    optimizer = as_plain(policy.optimizer)
    if optimizer and all(weight.requires_grad for weight in optimizer.group["params"]):
        return optimizer
    return None


def nature_cnn_of(policy: ActorCriticPolicy) -> NatureCNN | None:
    """The policy's feature extractor, if it is SB3's Nature CNN on pixels, unchanged and shared by both networks."""
    return plain_nature_cnn(policy) if policy.share_features_extractor else None


def _types(layers: Iterable[nn.Module]) -> list[type]:
    return [type(layer) for layer in layers]


def _is_plain_mlp(policy: ActorCriticPolicy) -> bool:
    extractor = policy.mlp_extractor
    if type(extractor) is not MlpExtractor or policy.activation_fn not in (nn.Tanh, nn.ReLU):
        return False
    hidden_layers = [*extractor.policy_net, *extractor.value_net]
    weights = list(policy.parameters())
    return (
        _types(hidden_layers) == [nn.Linear, policy.activation_fn] * (len(hidden_layers) // 2)
        and _types([policy.action_net, policy.value_net]) == [nn.Linear, nn.Linear]
        and all(weight.dtype is torch.float32 and weight.is_contiguous() for weight in weights)
        and len(weights) == len(policy.optimizer.param_groups[0]["params"])
    )


def _has_plain_distribution(policy: ActorCriticPolicy) -> bool:
    distribution = policy.action_dist
    if type(distribution) is StateDependentNoiseDistribution:
        return distribution.full_std and not (distribution.use_expln or distribution.bijector)
    return type(distribution) in _DISTRIBUTIONS
