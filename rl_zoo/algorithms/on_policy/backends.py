"""Chooses how acting and learning are computed: with CPU kernels, as CUDA graphs, or in plain torch."""

from contextlib import ExitStack
from dataclasses import dataclass

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.core import CoreOptions
from rl_zoo.algorithms.on_policy.batched_collector import BatchedCollector
from rl_zoo.algorithms.on_policy.collector import GroupedCollector, RolloutCollector, StepEnv, StepsInGroups
from rl_zoo.algorithms.on_policy.graph_backend import GraphBackend
from rl_zoo.algorithms.on_policy.kernels.coverage import kernel_obstacle
from rl_zoo.algorithms.on_policy.learner import Backend, Learner
from rl_zoo.algorithms.on_policy.policy_runner import GraphPolicyRunner, PolicyRunner
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.algorithms.on_policy.torch_backend import TorchBackend
from rl_zoo.compute.cuda_graphs import Recorder, cuda_recorder, no_recording
from rl_zoo.compute.precision import in_bfloat16
from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.compute.torch_threads import usable_threads
from rl_zoo.envs.action_masks import mask_reader
from rl_zoo.envs.batched.adapter import array_backend_of


def why_no_kernels(options: CoreOptions, policy: ActorCriticPolicy) -> str | None:
    """Why `policy` is not run through the CPU kernels, or None if it is."""
    if not options.kernels:
        return "they are turned off"
    if options.compile or options.bfloat16:
        return "compile and bfloat16 apply to torch"
    return kernel_obstacle(policy)


@dataclass(frozen=True)
class BackendChooser:
    """Makes the fastest collector and learner that `options` allow. What they hold is let go when `stack` closes.

    The kernels are imported only where they are used, since numba takes a second to import.
    """

    options: CoreOptions
    ranks: ProcessGroup
    stack: ExitStack

    def collector(self, policy: ActorCriticPolicy, rollout: Rollout, env: VecEnv) -> RolloutCollector:
        """A collector that fills `rollout` from `env`."""
        runner: PolicyRunner
        step_env: StepEnv = env.step
        record = self._recorder(rollout.device)
        if not why_no_kernels(self.options, policy):
            from rl_zoo.algorithms.on_policy.kernels.policy_runner import KernelPolicyRunner
            from rl_zoo.compute.kernels.normalize import make_step_function
            from rl_zoo.compute.kernels.thread_pool import thread_pool

            runner = KernelPolicyRunner(policy, rollout, self.stack.enter_context(thread_pool(usable_threads())))
            step_env = make_step_function(env)
        elif record and not policy.use_sde:
            runner = GraphPolicyRunner(policy, rollout, record)
        else:
            runner = PolicyRunner(policy, rollout)

        backend = array_backend_of(env)
        if backend:
            return BatchedCollector(runner, env, backend, works_on_host=not why_no_kernels(self.options, policy))
        # The class is asked, since a wrapper forwards unknown attributes, and its groups' steps would bypass it.
        if issubclass(type(env), StepsInGroups) and isinstance(env, StepsInGroups):
            return GroupedCollector(runner, env.env_groups())
        return RolloutCollector(runner, step_env, None if rollout.action_masks is None else mask_reader(env))

    def learner(self, policy: ActorCriticPolicy, rollout: Rollout) -> Learner:
        """A learner that falls back on plain torch for any update that its faster backend declines."""
        plain = TorchBackend(policy, rollout)
        backends: list[Backend] = [plain]
        record = self._recorder(rollout.device)
        if not why_no_kernels(self.options, policy):
            from rl_zoo.algorithms.on_policy.kernels.backend import KernelBackend
            from rl_zoo.compute.kernels.thread_pool import thread_pool

            pool = self.stack.enter_context(thread_pool(usable_threads()))
            shares_cores = self.options.loop == "sebulba"
            backends.insert(0, KernelBackend(policy, rollout, pool, shares_cores_with_collector=shares_cores))
        elif record or self.options.compile:
            backends.insert(0, GraphBackend(plain, record or no_recording, self.options.compile))
        return Learner(policy, rollout, backends, self.ranks)

    def apply_precision(self, policy: ActorCriticPolicy) -> None:
        """bfloat16 is for the feature extractors only: the heads need more digits to give a usable ratio."""
        if self.options.bfloat16:
            extractors = [policy.pi_features_extractor, policy.vf_features_extractor]
            self.stack.enter_context(in_bfloat16(extractors, policy.device))

    def _recorder(self, device: torch.device) -> Recorder | None:
        if self.options.cuda_graphs and device.type == "cuda":
            return cuda_recorder(device)
        return None
