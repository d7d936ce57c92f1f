"""The synchronous schedule: collect a rollout, learn from it, repeat."""

from typing import Protocol

from rl_zoo.ppo.actor import Actor, ActorSettings, Step
from rl_zoo.ppo.learner import Learner, Update, UpdateSettings
from rl_zoo.ppo.rollout import Rollout


class Host(Protocol):
    """Whoever owns the step count, the schedules, the callbacks and the logs."""

    def wants_more(self) -> bool: ...

    def before_rollout(self) -> ActorSettings: ...

    def on_step(self, step: Step) -> bool: ...

    def before_update(self) -> UpdateSettings: ...

    def after_update(self, update: Update) -> None: ...


def run_synchronously(actor: Actor, learner: Learner, rollout: Rollout, host: Host) -> None:
    while host.wants_more() and actor.collect(rollout, host.before_rollout(), host.on_step):
        host.after_update(learner.update(rollout, host.before_update()))
