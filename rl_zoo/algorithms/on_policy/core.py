"""The `Core` of every on-policy model of ours: it sets up a loop, runs it, and answers for it meanwhile."""

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import get_device

from rl_zoo.algorithms.base_core import BaseCore
from rl_zoo.algorithms.core import CoreName, CoreState, Predictor
from rl_zoo.algorithms.late_kernels import with_late_kernels
from rl_zoo.algorithms.on_policy.backends import BackendChooser, why_no_kernels
from rl_zoo.algorithms.on_policy.bookkeeping import Sb3Bookkeeper
from rl_zoo.algorithms.on_policy.loops import PendingUpdate, SebulbaLoop, SynchronousLoop, clone_policy
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.batches import ArrayBatch
from rl_zoo.compute.devices import on_device
from rl_zoo.compute.distribution_checks import no_distribution_checks
from rl_zoo.compute.torch_threads import usable_threads
from rl_zoo.envs.action_masks import MaskReader
from rl_zoo.snapshot import capture, restore

if TYPE_CHECKING:
    from rl_zoo.algorithms.on_policy.model import OnPolicyModel


class OnPolicyCore(BaseCore):
    """The model keeps SB3's attributes, so the adapter for stock SB3 already answers for most of its state."""

    name: CoreName = "fast"
    model: "OnPolicyModel"

    def __init__(self, model: "OnPolicyModel") -> None:
        super().__init__(model)
        self._running_loop: SynchronousLoop | None = None
        self._resumed_update: PendingUpdate | None = None
        self._has_used_kernels = False

    def train(self, rollout: Rollout, callback: BaseCallback, log_interval: int | None) -> None:
        """Collect and learn until the model's budget is spent, or a callback says to stop."""
        bookkeeper = Sb3Bookkeeper(
            self.model,
            rollout,
            callback,
            log_interval=log_interval,
            ranks=self.ranks,
            between_updates=self.between_updates,
        )
        self._has_used_kernels = not why_no_kernels(self.options, self.model.policy)
        with ExitStack() as stack:
            stack.enter_context(on_device(self.model.device))
            stack.enter_context(no_distribution_checks())
            loop = self._make_loop(rollout, bookkeeper, BackendChooser(self.options, self.ranks, stack))
            if self._resumed_update:
                loop.resume_with(self._resumed_update)
                self._resumed_update = None
            self._running_loop = loop
            try:
                loop.run()
            finally:
                self._running_loop = None

    def describe(self) -> list[str]:
        model = self.model
        options = self.options
        phrases = []
        if options.loop == "sebulba":
            learner_device = options.learner_device or model.device
            phrases.append(f"Sebulba loop, learning on {learner_device} from data one update old")
        if self.ranks.size > 1:
            phrases.append(f"{self.ranks.size} ranks with {model.n_envs} envs each")
        device_types = {model.device.type, get_device(options.learner_device or model.device).type}
        if model.device.type == "cpu":
            obstacle = why_no_kernels(options, model.policy)
            phrases.append(f"no CPU kernels, since {obstacle}" if obstacle else "CPU kernels")
        if options.cuda_graphs and "cuda" in device_types:
            acts_on_graphs = model.device.type == "cuda" and not model.use_sde
            phrases.append("CUDA graphs" if acts_on_graphs else "CUDA graphs for the update")
        if options.compile:
            phrases.append("torch.compile")
        if options.bfloat16:
            phrases.append("bfloat16")
        return phrases or ["plain torch"]

    def state_dict(self) -> CoreState:
        # First, since it waits for an update that needs all ranks.
        pending_update = self._running_loop.pending_update() if self._running_loop else None
        state = super().state_dict()
        state.shared["pending_update"] = capture(pending_update)
        return state

    def load_state_dict(self, state: CoreState) -> None:
        super().load_state_dict(state)
        self._resumed_update = restore(state.shared.get("pending_update"))

    def predictor(self, n_envs: int, deterministic: bool, read_masks: MaskReader | None = None) -> Predictor:
        """Through the kernels, at once if training has loaded them anyway."""
        # SB3 plays with the gSDE noise that it drew last, which the kernels do not have.
        needs_sb3s_noise = self.model.use_sde and not deterministic
        plain = super().predictor(n_envs, deterministic, read_masks)
        if needs_sb3s_noise or why_no_kernels(self.options, self.model.policy):
            return plain
        make_kernel_predictor = partial(self._kernel_predictor, n_envs, deterministic, read_masks)
        if self._has_used_kernels:
            return make_kernel_predictor()
        return with_late_kernels(self.model, deterministic, plain, make_kernel_predictor)

    def _kernel_predictor(self, n_envs: int, deterministic: bool, read_masks: MaskReader | None) -> Predictor:
        from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelPolicy
        from rl_zoo.compute.kernels.thread_pool import ThreadPool

        policy = KernelPolicy(self.model.policy, n_envs, ThreadPool(usable_threads()))
        policy.refresh()

        def predict(observations: ArrayBatch, episode_starts: np.ndarray) -> np.ndarray:
            return policy.predict(observations, deterministic, read_masks() if read_masks else None)

        return predict

    def _make_loop(self, rollout: Rollout, bookkeeper: Sb3Bookkeeper, chooser: BackendChooser) -> SynchronousLoop:
        model = self.model
        loop_class = SynchronousLoop
        if self.options.loop == "sebulba":
            loop_class = SebulbaLoop
            learner_policy = clone_policy(model.policy, get_device(self.options.learner_device or rollout.device))
            chooser.apply_precision(learner_policy)
            has_masks = rollout.action_masks is not None
            learner_rollout = Rollout(learner_policy, rollout.n_steps, rollout.n_envs, has_masks)
            learner = chooser.learner(learner_policy, learner_rollout)
        else:
            learner = chooser.learner(model.policy, rollout)

        chooser.apply_precision(model.policy)
        assert model.env is not None
        collector = chooser.collector(model.policy, rollout, model.env)
        return loop_class(collector, learner, bookkeeper)
