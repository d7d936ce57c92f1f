"""Which policies the kernels cover. This module imports no numba."""

import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import (
    CategoricalDistribution,
    DiagGaussianDistribution,
    MultiCategoricalDistribution,
    StateDependentNoiseDistribution,
)
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, MlpExtractor, NatureCNN
from torch import nn

from rl_zoo.compute.optimizers import is_plain_adam

_POLICIES = (ActorCriticPolicy, ActorCriticCnnPolicy, MultiInputActorCriticPolicy)
_DISTRIBUTIONS = (CategoricalDistribution, MultiCategoricalDistribution, DiagGaussianDistribution)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_NATURE_CONVOLUTIONS = [((8, 8), (4, 4)), ((4, 4), (2, 2)), ((3, 3), (1, 1))]


def kernel_obstacle(policy: ActorCriticPolicy) -> str | None:
    """Why the kernels would not compute what torch does, if they would not. Types are matched exactly."""
    if policy.device.type != "cpu":
        return "they run on a CPU"
    if type(policy) not in _POLICIES:
        return f"they do not cover {type(policy).__name__}"
    if not (has_nature_cnn(policy) or _only_flattens(policy.features_extractor)):
        return f"they do not cover this {type(policy.features_extractor).__name__}"
    if not _is_plain_mlp(policy):
        return "they cover only linear layers with tanh or ReLU"
    if not _has_plain_distribution(policy):
        return "they cover only categorical and Gaussian actions, and gSDE with its default options"
    if not can_step(policy):
        return "they cover only plain Adam on all weights"
    if _has_hooks(policy):
        return "the policy or its optimiser has hooks"
    return None


def can_step(policy: ActorCriticPolicy) -> bool:
    weights = policy.optimizer.param_groups[0]["params"]
    return is_plain_adam(policy.optimizer) and all(weight.requires_grad for weight in weights)


def has_nature_cnn(policy: ActorCriticPolicy) -> bool:
    extractor = policy.features_extractor
    if type(extractor) is not NatureCNN or not (policy.share_features_extractor and policy.normalize_images):
        return False
    return (
        is_image_space(policy.observation_space)
        and extractor.features_dim % 32 == 0  # The width of the products' tiles.
        and _types(extractor.cnn) == [nn.Conv2d, nn.ReLU] * 3 + [nn.Flatten]
        and _types(extractor.linear) == [nn.Linear, nn.ReLU]
        and [(layer.kernel_size, layer.stride) for layer in list(extractor.cnn)[:6:2]] == _NATURE_CONVOLUTIONS
    )


def reads_observations_as_they_are(policy: ActorCriticPolicy) -> bool:
    space = policy.observation_space
    return isinstance(space, spaces.Box | spaces.MultiBinary) and not is_image_space(space)


def _types(layers: nn.Sequential) -> list[type]:
    return [type(layer) for layer in layers]


def _only_flattens(extractor: nn.Module) -> bool:
    return type(extractor) in (FlattenExtractor, CombinedExtractor) and not list(extractor.parameters())


def _is_plain_mlp(policy: ActorCriticPolicy) -> bool:
    extractor = policy.mlp_extractor
    if type(extractor) is not MlpExtractor or policy.activation_fn not in (nn.Tanh, nn.ReLU):
        return False
    hidden = [*extractor.policy_net, *extractor.value_net]
    weights = list(policy.parameters())
    return (
        _types(nn.Sequential(*hidden)) == [nn.Linear, policy.activation_fn] * (len(hidden) // 2)
        and type(policy.action_net) is type(policy.value_net) is nn.Linear
        and all(weight.dtype is torch.float32 and weight.is_contiguous() for weight in weights)
        and len(weights) == len(policy.optimizer.param_groups[0]["params"])
    )


def _has_plain_distribution(policy: ActorCriticPolicy) -> bool:
    distribution = policy.action_dist
    if type(distribution) is StateDependentNoiseDistribution:
        return distribution.full_std and not (distribution.use_expln or distribution.bijector)
    return type(distribution) in _DISTRIBUTIONS


def _has_hooks(policy: ActorCriticPolicy) -> bool:
    optimizer = policy.optimizer
    return (
        any(getattr(module, hooks) for module in policy.modules() for hooks in _HOOKS)
        or any(weight._backward_hooks for weight in policy.parameters())
        or bool(optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
    )
