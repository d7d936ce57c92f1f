"""The two schedules of an actor and a learner."""

import copy
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from rl_zoo.ppo.actor import Actor, ActorSettings, Step
from rl_zoo.ppo.learner import Learner, Update, UpdateSettings
from rl_zoo.ppo.optimizers import portable_optimizer_state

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


def run_synchronously(actor: Actor, learner: Learner, host: Host) -> None:
    """Collect a rollout, learn from it, repeat."""
    while host.wants_more() and actor.collect(host.before_rollout(), host.on_step):
        host.after_update(learner.update(host.before_update()))


def run_sebulba(actor: Actor, learner: Learner, host: Host) -> None:
    """The learner, with a policy and a rollout of its own, learns in a thread while the next rollout is collected.

    The two meet after each rollout and trade data for weights, so from the second update on the data is exactly one
    update old. The actor keeps the calling thread, and with it callbacks, signals and the weights that get saved.
    """
    device = learner.rollout.device
    # On the actor's stream, each decision would queue behind a whole update.
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None
    pending: Future[tuple[Update, float]] | None = None

    def learn(settings: UpdateSettings) -> tuple[Update, float]:
        with _on_stream(stream):
            update = learner.update(settings)
        return update, time.perf_counter()

    def on_step(step: Step) -> bool:
        if pending and pending.done():
            pending.result()  # Raises the learner's error now, not a rollout later.
        return host.on_step(step)

    def take_weights() -> None:
        if pending:
            arrived = time.perf_counter()
            update, finished = pending.result()
            host.record_waits(max(finished - arrived, 0.0), max(arrived - finished, 0.0))
            if update.has_finite_weights:
                _publish(learner.policy, actor.acting.policy)
            host.after_update(update)

    with ThreadPoolExecutor(1, "learner") as thread:
        try:
            while host.wants_more() and actor.collect(host.before_rollout(), on_step):
                settings = host.before_update()
                take_weights()
                learner.rollout.copy_from(actor.rollout)
                # The global generator belongs to the envs and callbacks, which run at the same time.
                learner.shuffle = np.random.default_rng(np.random.randint(2**31)).permutation
                learner.prepare(settings)
                for side in {device, actor.rollout.device}:
                    if side.type == "cuda":
                        torch.cuda.synchronize(side)
                pending = thread.submit(learn, settings)
            take_weights()
        finally:
            learner.cancelled = True


def twin(policy: ActorCriticPolicy, device: torch.device) -> ActorCriticPolicy:
    """A copy for the learner, optimiser included."""
    # What the distribution keeps from its last use may hang on an autograd graph, and then cannot be copied.
    kept = {name: value for name, value in vars(policy.action_dist).items() if name in _LAST_USE}
    copied = copy.deepcopy(policy, {id(value): None for value in kept.values()}).to(device)
    copied.optimizer.load_state_dict(portable_optimizer_state(copied.optimizer.state_dict()))
    return copied


def _publish(source: ActorCriticPolicy, target: ActorCriticPolicy) -> None:
    target.load_state_dict(source.state_dict())
    target.optimizer.load_state_dict(copy.deepcopy(portable_optimizer_state(source.optimizer.state_dict())))


@contextmanager
def _on_stream(stream: torch.cuda.Stream | None) -> Iterator[None]:
    if stream is None:
        yield
        return
    with torch.cuda.stream(stream):
        yield
    stream.synchronize()
