"""The two schedules by which a collector and a learner take turns."""

import copy
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypedDict

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor

from rl_zoo.algorithms.on_policy.collector import CollectSettings, RolloutCollector, Step
from rl_zoo.algorithms.on_policy.learner import Learner, UpdateResult, UpdateSettings
from rl_zoo.algorithms.on_policy.policy_edits import PolicyEdits
from rl_zoo.compute.devices import on_device
from rl_zoo.compute.optimizers import fuse_adam, portable_optimizer_state

# What SB3's distributions keep from their last use. It may hang on an autograd graph, and then cannot be copied.
_LEFT_OVER_IN_DISTRIBUTIONS = (
    "distribution",
    "distributions",
    "weights_dist",
    "exploration_mat",
    "exploration_matrices",
    "_latent_sde",
    "gaussian_actions",
)


class Bookkeeper(Protocol):
    """Owns the step count, the schedules, the callbacks and the logs. It is called from the collector's thread only."""

    def has_steps_left(self) -> bool: ...

    def before_rollout(self) -> CollectSettings: ...

    def on_step(self, step: Step) -> bool: ...

    def before_update(self) -> UpdateSettings: ...

    def after_update(self, result: UpdateResult) -> None: ...

    def record_waits(self, collector_seconds: float, learner_seconds: float) -> None: ...


class PendingUpdate(TypedDict):
    """An update that the learner has finished, but the collector has not seen. The keys are a stored format."""

    weights: dict[str, Tensor]
    optimizer: dict[str, Any]
    losses: Tensor
    per_epoch: int


class SynchronousLoop:
    """Collect a rollout, learn from it, repeat."""

    def __init__(self, collector: RolloutCollector, learner: Learner, bookkeeper: Bookkeeper) -> None:
        self._collector = collector
        self._learner = learner
        self._bookkeeper = bookkeeper

    def run(self) -> None:
        """Train until the budget is spent or a callback says to stop."""
        bookkeeper = self._bookkeeper
        while bookkeeper.has_steps_left():
            if not self._collector.collect(bookkeeper.before_rollout(), bookkeeper.on_step):
                break
            result = self._learner.update(bookkeeper.before_update())
            bookkeeper.after_update(result)

    def pending_update(self) -> PendingUpdate | None:
        """What the loop holds between two rollouts that the model's policy does not. Here, nothing."""
        return None

    def resume_with(self, pending: PendingUpdate) -> None:
        """Before `run`, take back what `pending_update` gave."""
        raise ValueError("only the sebulba loop has updates pending")


class _FinishedUpdate(NamedTuple):
    result: UpdateResult
    finished_at: float


class SebulbaLoop(SynchronousLoop):
    """The learner works in a thread while the next rollout is collected (Hessel et al., 2021, arXiv:2104.06272).

    It has a policy and a rollout of its own. The two sides meet after each rollout and trade data for weights, so from
    the second update on the data is exactly one update old. The collector keeps the calling thread, and with it the
    callbacks, the signals and the weights that get saved.
    """

    def __init__(self, collector: RolloutCollector, learner: Learner, bookkeeper: Bookkeeper) -> None:
        super().__init__(collector, learner, bookkeeper)
        self._update: Future[_FinishedUpdate] | None = None
        self._edits = PolicyEdits(collector.runner.policy)

    def run(self) -> None:
        bookkeeper = self._bookkeeper
        device = self._learner.rollout.device
        # On the collector's stream, each decision would queue behind a whole update.
        stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        with ThreadPoolExecutor(1, "learner") as learner_thread:
            try:
                while bookkeeper.has_steps_left():
                    if not self._collector.collect(bookkeeper.before_rollout(), self._on_step):
                        break
                    settings = bookkeeper.before_update()
                    self._exchange_weights()
                    self._give_rollout_to_learner(settings)
                    self._update = learner_thread.submit(self._learn, settings, stream)
                self._exchange_weights()
            finally:
                self._learner.cancelled = True

    def pending_update(self) -> PendingUpdate | None:
        """Waits for the update under way, but leaves the collector its older weights."""
        if self._update is None:
            return None
        result = self._update.result().result
        if not result.has_finite_weights:
            self._exchange_weights()  # The bookkeeper raises.
        policy = self._learner.policy
        return PendingUpdate(
            weights=policy.state_dict(),
            optimizer=portable_optimizer_state(policy.optimizer.state_dict()),
            losses=result.losses,
            per_epoch=result.minibatches_per_epoch,
        )

    def resume_with(self, pending: PendingUpdate) -> None:
        policy = self._learner.policy
        _load_into(policy, pending["weights"], pending["optimizer"])
        fuse_adam(policy.optimizer, self._learner.rollout.device)
        result = UpdateResult(pending["losses"], pending["per_epoch"], has_finite_weights=True)
        self._update = Future()
        self._update.set_result(_FinishedUpdate(result, time.perf_counter()))

    def _on_step(self, step: Step) -> bool:
        if self._update is not None and self._update.done():
            self._update.result()  # Raises the learner's error now, not a rollout later.
        return self._bookkeeper.on_step(step)

    def _give_rollout_to_learner(self, settings: UpdateSettings) -> None:
        learner = self._learner
        learner.rollout.copy_from(self._collector.rollout)
        # The global generator belongs to the envs and callbacks, which run at the same time.
        learner.shuffle = np.random.default_rng(np.random.randint(2**31)).permutation
        learner.prepare(settings)
        for device in {learner.rollout.device, self._collector.rollout.device}:
            if device.type == "cuda":
                torch.cuda.synchronize(device)  # The learner's stream must not start before the copy has ended.

    def _learn(self, settings: UpdateSettings, stream: torch.cuda.Stream | None) -> _FinishedUpdate:
        with on_device(self._learner.rollout.device), _on_stream(stream):
            result = self._learner.update(settings)
        return _FinishedUpdate(result, time.perf_counter())

    def _exchange_weights(self) -> None:
        """Wait for the update under way. Both policies then get its weights, with what callbacks changed meanwhile."""
        result = self._wait_for_update()
        acting_policy = self._collector.runner.policy
        learning_policy = self._learner.policy
        if result is None or result.has_finite_weights:
            self._edits.apply_to(learning_policy)
            if result is not None:
                optimizer_state = portable_optimizer_state(learning_policy.optimizer.state_dict())
                _load_into(acting_policy, learning_policy.state_dict(), optimizer_state)
            self._edits = PolicyEdits(acting_policy)
        if result is not None:
            self._bookkeeper.after_update(result)

    def _wait_for_update(self) -> UpdateResult | None:
        if self._update is None:
            return None
        arrived_at = time.perf_counter()
        result, finished_at = self._update.result()
        self._update = None
        self._bookkeeper.record_waits(
            collector_seconds=max(finished_at - arrived_at, 0.0), learner_seconds=max(arrived_at - finished_at, 0.0)
        )
        return result


def clone_policy(policy: ActorCriticPolicy, device: torch.device) -> ActorCriticPolicy:
    """An independent copy of `policy` on `device`, optimiser included."""
    attributes = vars(policy.action_dist)
    left_overs = [attributes[name] for name in _LEFT_OVER_IN_DISTRIBUTIONS if name in attributes]
    # deepcopy takes what its memo lists for copied already, so these become None.
    memo = {id(value): None for value in left_overs}
    clone = copy.deepcopy(policy, memo).to(device)
    # Loading moves the optimiser's state to the device of the weights.
    clone.optimizer.load_state_dict(portable_optimizer_state(clone.optimizer.state_dict()))
    return clone


def _load_into(policy: ActorCriticPolicy, weights: dict[str, Tensor], optimizer_state: dict[str, Any]) -> None:
    policy.load_state_dict(weights)
    # An optimiser keeps the very tensors that it is given, and the other side goes on changing those.
    policy.optimizer.load_state_dict(copy.deepcopy(optimizer_state))


@contextmanager
def _on_stream(stream: torch.cuda.Stream | None) -> Iterator[None]:
    """Queue the GPU's work on `stream`, if there is one, and wait for it at the end."""
    if stream is None:
        yield
        return
    with torch.cuda.stream(stream):
        yield
    stream.synchronize()
