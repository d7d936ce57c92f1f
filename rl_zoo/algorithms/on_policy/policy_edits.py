"""Carries what callbacks do to the model's policy over to the copy that Sebulba's learner works on."""

import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from rl_zoo.compute.module_watch import ModuleWatch, is_plain_constant
from rl_zoo.errors import TrainingError

# The learner sets the rate, and chooses how its own device computes a step.
_OPTIMIZER_KEYS_OF_THE_LEARNER = ("params", "lr", "fused", "foreach", "capturable")


class PolicyEdits:
    """The changes to `policy` from now on. The collector only reads it, so they are all the work of users' code."""

    def __init__(self, policy: ActorCriticPolicy) -> None:
        self._policy = policy
        self._watch = ModuleWatch(policy, policy.optimizer)
        self._tensors_before = {name: tensor.clone() for name, tensor in policy.state_dict().items()}

    @torch.no_grad()
    def apply_to(self, clone: ActorCriticPolicy) -> None:
        """Make the same changes to `clone`. Each weight that was left alone keeps the value that it has there."""
        policy = self._policy
        if self._watch.was_rebuilt():
            raise TrainingError("a callback replaced a layer or a parameter, which needs --loop sync")

        clones_tensors = clone.state_dict()
        for name, tensor in policy.state_dict().items():
            target = clones_tensors[name]
            was_edited = (tensor != self._tensors_before[name]).to(target.device)
            target.copy_(torch.where(was_edited, tensor.to(target.device), target))

        for parameter, clones_parameter in zip(policy.parameters(), clone.parameters(), strict=True):
            clones_parameter.requires_grad_(parameter.requires_grad)
        for module, clones_module in zip(policy.modules(), clone.modules(), strict=True):
            for name, value in vars(module).items():
                if is_plain_constant(name, value):
                    vars(clones_module)[name] = value
        for group, clones_group in zip(policy.optimizer.param_groups, clone.optimizer.param_groups, strict=True):
            clones_group.update({key: group[key] for key in group if key not in _OPTIMIZER_KEYS_OF_THE_LEARNER})
