"""The two schedules of an actor and a learner."""

import copy
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from rl_zoo.algorithms.on_policy.collector import Actor, ActorSettings, Step
from rl_zoo.algorithms.on_policy.learner import Learner, Update, UpdateSettings
from rl_zoo.compute.optimizers import fuse, portable_optimizer_state

_LAST_USE = (
    "distribution",
    "weights_dist",
    "exploration_mat",
    "exploration_matrices",
    "_latent_sde",
    "gaussian_actions",
)


class Host(Protocol):
    """Whoever owns the step count, the schedules, the callbacks and the logs. Called from the actor's thread only."""

    def wants_more(self) -> bool: ...

    def before_rollout(self) -> ActorSettings: ...

    def on_step(self, step: Step) -> bool: ...

    def before_update(self) -> UpdateSettings: ...

    def after_update(self, update: Update) -> None: ...

    def record_waits(self, actor_seconds: float, learner_seconds: float) -> None: ...


class Synchronous:
    """Collect a rollout, learn from it, repeat."""

    def __init__(self, actor: Actor, learner: Learner, host: Host) -> None:
        self._actor, self._learner, self._host = actor, learner, host

    def run(self) -> None:
        host = self._host
        while host.wants_more() and self._actor.collect(host.before_rollout(), host.on_step):
            host.after_update(self._learner.update(host.before_update()))

    def state_dict(self) -> dict[str, Any]:
        """What the loop holds between two rollouts that the actor's policy does not."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        pass


class Sebulba(Synchronous):
    """The learner, with a policy and a rollout of its own, learns in a thread while the next rollout is collected.

    The two meet after each rollout and trade data for weights, so from the second update on the data is exactly one
    update old. The actor keeps the calling thread, and with it callbacks, signals and the weights that get saved.
    """

    _pending: Future[tuple[Update, float]] | None = None

    def run(self) -> None:
        actor, learner, host = self._actor, self._learner, self._host
        device = learner.rollout.device
        # On the actor's stream, each decision would queue behind a whole update.
        stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        with ThreadPoolExecutor(1, "learner") as thread:
            try:
                while host.wants_more() and actor.collect(host.before_rollout(), self._on_step):
                    settings = host.before_update()
                    self._take_weights()
                    learner.rollout.copy_from(actor.rollout)
                    # The global generator belongs to the envs and callbacks, which run at the same time.
                    learner.shuffle = np.random.default_rng(np.random.randint(2**31)).permutation
                    learner.prepare(settings)
                    for side in {device, actor.rollout.device}:
                        if side.type == "cuda":
                            torch.cuda.synchronize(side)
                    self._pending = thread.submit(self._learn, settings, stream)
                self._take_weights()
            finally:
                learner.cancelled = True

    def state_dict(self) -> dict[str, Any]:
        """Waits for the update under way, but leaves the actor its older weights."""
        if not self._pending:
            return {}
        update, _ = self._pending.result()
        if not update.has_finite_weights:
            self._take_weights()  # The host raises.
        return _state_of(self._learner.policy) | {"losses": update.losses, "per_epoch": update.per_epoch}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state:
            _load(self._learner.policy, state)
            fuse(self._learner.policy.optimizer, self._learner.rollout.device)
            self._pending = Future()
            self._pending.set_result((Update(state["losses"], state["per_epoch"], True), time.perf_counter()))

    def _learn(self, settings: UpdateSettings, stream: torch.cuda.Stream | None) -> tuple[Update, float]:
        with _on_stream(stream):
            update = self._learner.update(settings)
        return update, time.perf_counter()

    def _on_step(self, step: Step) -> bool:
        if self._pending and self._pending.done():
            self._pending.result()  # Raises the learner's error now, not a rollout later.
        return self._host.on_step(step)

    def _take_weights(self) -> None:
        if self._pending:
            arrived = time.perf_counter()
            (update, finished), self._pending = self._pending.result(), None
            self._host.record_waits(max(finished - arrived, 0.0), max(arrived - finished, 0.0))
            if update.has_finite_weights:
                _load(self._actor.acting.policy, _state_of(self._learner.policy))
            self._host.after_update(update)


def clone_policy(policy: ActorCriticPolicy, device: torch.device) -> ActorCriticPolicy:
    """A copy for the learner, optimiser included."""
    # What the distribution keeps from its last use may hang on an autograd graph, and then cannot be copied.
    kept = {name: value for name, value in vars(policy.action_dist).items() if name in _LAST_USE}
    copied = copy.deepcopy(policy, {id(value): None for value in kept.values()}).to(device)
    copied.optimizer.load_state_dict(portable_optimizer_state(copied.optimizer.state_dict()))
    return copied


def _state_of(policy: ActorCriticPolicy) -> dict[str, Any]:
    return {"weights": policy.state_dict(), "optimizer": portable_optimizer_state(policy.optimizer.state_dict())}


def _load(policy: ActorCriticPolicy, state: Mapping[str, Any]) -> None:
    policy.load_state_dict(state["weights"])
    policy.optimizer.load_state_dict(copy.deepcopy(state["optimizer"]))


@contextmanager
def _on_stream(stream: torch.cuda.Stream | None) -> Iterator[None]:
    if stream is None:
        yield
        return
    with torch.cuda.stream(stream):
        yield
    stream.synchronize()
