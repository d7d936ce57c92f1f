"""Chooses how acting and learning are computed, and makes a loop of them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.on_policy.collector import Actor, GroupedActor
from rl_zoo.algorithms.on_policy.graphs import GraphActing, GraphLearner
from rl_zoo.algorithms.on_policy.kernels.coverage import kernel_obstacle
from rl_zoo.algorithms.on_policy.learner import Learner
from rl_zoo.algorithms.on_policy.loops import Host, Sebulba, Synchronous, clone_policy
from rl_zoo.algorithms.on_policy.policy_runner import Acting
from rl_zoo.algorithms.on_policy.rank_learner import TeamLearner
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.cuda_graphs import Recorder, cuda_graph
from rl_zoo.compute.distribution_checks import no_argument_checks
from rl_zoo.compute.process_group import ProcessGroup


@dataclass(frozen=True)
class CoreSettings:
    """Of these, only `loop` and `bfloat16` change more than rounding."""

    loop: str
    learner_device: str | None
    kernels: bool
    cuda_graphs: bool
    compile: bool
    bfloat16: bool

    def why_no_kernels(self, policy: ActorCriticPolicy) -> str | None:
        if not self.kernels:
            return "they are turned off"
        if self.compile or self.bfloat16:
            return "compile and bfloat16 apply to torch"
        return kernel_obstacle(policy)


@dataclass(frozen=True)
class Engine:
    settings: CoreSettings
    n_threads: int
    team: ProcessGroup

    @contextmanager
    def loop(
        self,
        policy: ActorCriticPolicy,
        rollout: Rollout,
        env: VecEnv,
        observations: Any,
        starts: np.ndarray,
        host: Host,
    ) -> Iterator[Synchronous]:
        with ExitStack() as stack:
            stack.enter_context(no_argument_checks())
            if self.settings.loop == "sebulba":
                own = clone_policy(policy, get_device(self.settings.learner_device or rollout.device))
                stack.enter_context(self._precision(own))
                learner = self._learner(own, Rollout(own, rollout.n_steps, rollout.n_envs), stack)
            else:
                learner = self._learner(policy, rollout, stack)
            stack.enter_context(self._precision(policy))
            acting, step_env = self._acting(policy, rollout, env, stack)
            groups = vars(env).get("groups")
            actor = (
                GroupedActor(acting, groups, observations, starts)
                if groups
                else Actor(acting, step_env, observations, starts)
            )
            yield (Sebulba if self.settings.loop == "sebulba" else Synchronous)(actor, learner, host)

    def _acting(self, policy: ActorCriticPolicy, rollout: Rollout, env: VecEnv, stack: ExitStack) -> tuple[Acting, Any]:
        if not self.settings.why_no_kernels(policy):
            from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelActing
            from rl_zoo.compute.kernels.normalize import fastest_step
            from rl_zoo.compute.kernels.thread_pool import workers

            return KernelActing(policy, rollout, stack.enter_context(workers(self.n_threads))), fastest_step(env)
        record = self._recorder(rollout.device)
        if record and not policy.use_sde:
            return GraphActing(policy, rollout, record), env.step
        return Acting(policy, rollout), env.step

    def _learner(self, policy: ActorCriticPolicy, rollout: Rollout, stack: ExitStack) -> Learner:
        if self.team.size > 1:
            return TeamLearner(policy, rollout, self.team)
        if not self.settings.why_no_kernels(policy):
            from rl_zoo.algorithms.on_policy.kernels.backend import KernelLearner
            from rl_zoo.compute.kernels.thread_pool import workers

            pool = stack.enter_context(workers(self.n_threads))
            return KernelLearner(policy, rollout, pool, has_cores_to_itself=self.settings.loop != "sebulba")
        record = self._recorder(rollout.device)
        if record or self.settings.compile:
            return GraphLearner(policy, rollout, record or (lambda work: work), self.settings.compile)
        return Learner(policy, rollout)

    def _recorder(self, device: torch.device) -> Recorder | None:
        return partial(cuda_graph, device) if self.settings.cuda_graphs and device.type == "cuda" else None

    @contextmanager
    def _precision(self, policy: ActorCriticPolicy) -> Iterator[None]:
        """bfloat16 is for the feature extractors only: the heads need more digits to give a usable ratio."""
        extractors = {policy.pi_features_extractor, policy.vf_features_extractor} if self.settings.bfloat16 else ()
        with ExitStack() as stack:
            for extractor in extractors:
                vars(extractor)["forward"] = partial(_in_bfloat16, extractor.forward, policy.device.type)
                stack.callback(vars(extractor).pop, "forward")
            yield


def _in_bfloat16(forward: Any, device_type: str, observations: Any) -> torch.Tensor:
    with torch.autocast(device_type, torch.bfloat16, cache_enabled=False):  # A graph cannot hold the cache.
        return forward(observations).float()
