"""A network in the form that the kernels take: for learning on the memory that torch uses too, and for acting."""

from collections.abc import Callable

import numpy as np

from rl_zoo.algorithms.off_policy.kernels.coverage import Layout
from rl_zoo.compute.batches import ArrayBatch
from rl_zoo.compute.flat_features import FeatureFunction, feature_function
from rl_zoo.compute.kernels.ensembles import new_ensemble, outputs_for
from rl_zoo.compute.kernels.shared_parameters import SharedParameters
from rl_zoo.compute.module_watch import ModuleWatch
from rl_zoo.compute.optimizers import as_plain

# (the acting network's outputs as (envs, outputs), the number of actions or their size, deterministic) -> actions
ChooseActions = Callable[[np.ndarray, int, bool], np.ndarray]


class SharedNetwork:
    """Moves a network's weights into an `ensemble`, with room for batches that are cut at `part_bounds`."""

    def __init__(self, layout: Layout, part_bounds: np.ndarray) -> None:
        module, target, optimizer = layout.network
        plain_optimizer = as_plain(optimizer)
        assert plain_optimizer is not None
        self.parameters = SharedParameters(layout.parameters(), layout.target_parameters(), plain_optimizer)
        self._watch = ModuleWatch(module, optimizer)
        self._target_watch = ModuleWatch(target) if target else None

        self.ensemble = new_ensemble(
            sizes=layout.members[0].sizes,
            uses_relu=layout.members[0].uses_relu,
            n_members=len(layout.members),
            state=self.parameters.state,
            optimizer=self.parameters.optimizer_cell,
            n_parts=len(part_bounds) - 1,
            part_size=int(np.diff(part_bounds).max()),
        )

    def can_act(self) -> bool:
        """Whether the kernels' forward pass is still the module's."""
        return self._watch.is_unchanged() and self.parameters.has_the_weights()

    def can_learn(self) -> bool:
        """Whether the same holds for the target network and for the optimiser's step."""
        if self._target_watch and not self._target_watch.is_unchanged():
            return False
        return self._watch.is_unchanged() and self.parameters.can_be_stepped()


class KernelPolicy:
    """Acts with `weights`, which are the flat weights of the network that `layout` describes."""

    def __init__(
        self,
        layout: Layout,
        weights: np.ndarray,
        choose_actions: ChooseActions,
        features_of: FeatureFunction | None = None,
    ) -> None:
        module = layout.network.module
        self._weights = weights
        self._sizes = np.array(layout.members[0].sizes)
        self._uses_relu = layout.members[0].uses_relu
        self._features_of = features_of or feature_function(module)
        self._choose_actions = choose_actions
        self._action_shape = (-1, *(module.action_space.shape or ()))
        self._n_actions = int(getattr(module.action_space, "n", np.prod(self._action_shape[1:])))

    def act(self, observations: ArrayBatch, deterministic: bool) -> np.ndarray:
        """The actions, (envs, *action shape), in [-1, 1] where they are continuous."""
        outputs = outputs_for(self._weights, self._sizes, self._uses_relu, self._features_of(observations))
        return self._choose_actions(outputs, self._n_actions, deterministic).reshape(self._action_shape)
