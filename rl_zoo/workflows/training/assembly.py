"""Builds what a run trains with: the envs, the model and the user's callbacks. Nothing here writes a file."""

import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.build import build_model, check_fits, core_of
from rl_zoo.algorithms.choosing import choose_core
from rl_zoo.algorithms.core import Core
from rl_zoo.algorithms.fitting import fitted_to
from rl_zoo.algorithms.registry import env_spec_for
from rl_zoo.compute.process_group import SINGLE_PROCESS, ProcessGroup
from rl_zoo.compute.randomness import own_randomness
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import Component, thaw
from rl_zoo.console import warn
from rl_zoo.envs.batched.building import is_batched
from rl_zoo.envs.checking import check_vector_env
from rl_zoo.envs.factory import make_env
from rl_zoo.envs.known_code import is_known_code
from rl_zoo.envs.normalization import inherit_statistics
from rl_zoo.errors import InputError, blame, blame_settings
from rl_zoo.saving.importers.sb3_agent import UserHints, warm_start_notice
from rl_zoo.saving.importers.sb3_replay_buffer import load_replay_buffer
from rl_zoo.saving.saved_agent import SavedAgent
from rl_zoo.workflows.playing.scoring import default_env_count
from rl_zoo.workflows.training.backend_choice import choose_backend
from rl_zoo.workflows.training.early_stopping import check_early_stopping, give_parent
from rl_zoo.workflows.training.her_warm_up import check_her_warm_up
from rl_zoo.workflows.training.memory import check_memory_before_envs, check_memory_for_buffers
from rl_zoo.workflows.training.planning import check_devices


@dataclass(frozen=True)
class Assembly:
    """What one process trains with.

    `spec` has the backend and the policy in use. Under torchrun, it has only this rank's share of the envs.
    """

    spec: RunSpec
    model: BaseAlgorithm
    env: VecEnv
    evaluation_env: VecEnv | None
    user_callbacks: list[BaseCallback]
    ranks: ProcessGroup
    env_has_masks: bool = False
    # Those of ours that have to be called after the user's.
    last_callbacks: list[BaseCallback] = field(default_factory=list)

    @property
    def core(self) -> Core:
        return core_of(self.model)

    def learn(self, our_callbacks: list[BaseCallback]) -> None:
        """Train to the end of the budget. `our_callbacks` are called before the user's."""
        spec = self.spec
        callbacks = [*our_callbacks, *self.user_callbacks, *self.last_callbacks]
        options: dict[str, Any] = {}
        if spec.log_interval != -1:  # That stands for the algorithm's own default.
            options["log_interval"] = spec.log_interval if spec.log_interval > 0 else None
        with ExitStack() as stack:
            if spec.algo == "ars" and spec.hp.n_envs > 1:
                from rl_zoo.workflows.training.ars_workers import ARS, ReseedWorkersCallback, ars_workers

                workers = stack.enter_context(ars_workers(spec, cast(ARS, self.model)))
                options["async_eval"] = workers
                callbacks.append(ReseedWorkersCallback(workers))
            self.model.learn(spec.hp.n_timesteps, callbacks, **options)


def assemble(
    spec: RunSpec, stack: ExitStack, warm_start: bool, ranks: ProcessGroup = SINGLE_PROCESS, check_memory: bool = True
) -> Assembly:
    """Build it all. The envs are closed when `stack` is. Only with `warm_start` is the agent that `-i` names read."""
    if ranks.size > 1:
        spec = _share_of_rank(spec, ranks)
    if spec.vec_env == "auto":
        spec = replace(spec, vec_env=choose_backend(spec))
    if check_memory:
        check_memory_before_envs(spec)
    env = _make_training_env(spec)
    stack.callback(env.close)
    verdict = check_vector_env(env, spec.seed)
    spec = fitted_to(spec, env)  # First, since a buffer's size is beside the point for an algorithm that does not fit.
    if check_memory:
        check_memory_for_buffers(spec, env.observation_space, env.action_space)
    with warnings.catch_warnings():
        if ranks.size > 1:  # SB3 compares the whole batch with this rank's share of the rollout.
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
        model = build_model(spec, env, ranks)
    spec = _without_state_if_weights_are_hidden(spec, model)
    if spec.trained_agent and warm_start:
        with blame(f"-i: {spec.trained_agent} does not fit this run"):
            hints = UserHints(spec.algo, spec.env, spec.gym_packages)
            saved = SavedAgent.read(Path(spec.trained_agent), spec.trust_code, hints)
            _warm_start(model, env, saved, spec.truncate_last_trajectory)
        if saved.saved_by == "sb3":
            warn(warm_start_notice(saved.path, spec, saved.statistics))
    if warm_start or not spec.trained_agent:  # Or else the model lacks the episodes that `-i` may bring.
        check_her_warm_up(spec, model, env)

    evaluation_env = None
    if spec.evaluates:
        with own_randomness(model, spec.seed):  # So that a seed learns the same with evaluation as without.
            evaluation_env = _make_evaluation_env(spec)
        stack.callback(evaluation_env.close)
        with blame_settings("--eval-env-kwargs"):
            check_fits(model, evaluation_env)
            if spec.eval_env_kwargs:
                check_vector_env(evaluation_env, spec.seed)
    callbacks = [give_parent(_make_callback(component)) for component in spec.hp.callback]
    if ranks.rank == 0:  # The others never evaluate, and stop when it does.
        check_early_stopping(spec, callbacks)
    return Assembly(spec, model, env, evaluation_env, callbacks, ranks, env_has_masks=verdict.has_masks)


def check_buildable(spec: RunSpec, trains_here: bool) -> None:
    """Raise whatever building this run would raise, and keep nothing.

    This machine's GPUs and memory count only if the run `trains_here`, and is not handed to a cluster.
    """
    if trains_here:
        check_devices(spec)
    cpu_spec = replace(spec, device="cpu", learner_device=None)
    if not is_batched(spec.training_env):
        cpu_spec = replace(cpu_spec, vec_env="dummy")
    with ExitStack() as stack:
        assemble(cpu_spec, stack, warm_start=False, check_memory=trains_here)


def _make_training_env(spec: RunSpec) -> VecEnv:
    if spec.vec_env != "native" and is_batched(spec.training_env):
        raise InputError(f"--vec-env {spec.vec_env}: {spec.env} can only be made in its batched form here; use native")
    env_spec = env_spec_for(spec.algo, spec.training_env)
    env_spec = replace(env_spec, collected_in_batches=choose_core(spec).is_on_policy_core)
    if spec.algo == "ars":  # It plays one env at a time, and takes `n_envs` as its number of worker processes.
        env_spec = replace(env_spec, n_envs=1)
    set_random_seed(spec.seed)  # Some envs draw from the global generators as they are made.
    return make_env(env_spec, spec.seed, spec.num_threads)


def _make_evaluation_env(spec: RunSpec) -> VecEnv:
    env_spec = env_spec_for(spec.algo, spec.evaluation_env)
    is_small = env_spec.n_envs <= default_env_count(env_spec, spec.eval_episodes)
    if env_spec.backend in ("subproc", "workers") and is_small and is_known_code(env_spec):
        # The scores are the same in this process, and a few episodes do not repay starting others.
        env_spec = replace(env_spec, backend="dummy")
    return make_env(env_spec, spec.seed, spec.num_threads)


def _without_state_if_weights_are_hidden(spec: RunSpec, model: BaseAlgorithm) -> RunSpec:
    """SBX keeps its weights in JAX. Resume state would lack them, and a resumed run would start from random ones."""
    if model.get_parameters() or spec.state_interval == -1:
        return spec
    warn(f"this run cannot be resumed, since torch does not hold the weights of its {type(model).__name__}")
    return replace(spec, state_interval=-1)


def _share_of_rank(spec: RunSpec, ranks: ProcessGroup) -> RunSpec:
    """The spec for one rank's envs, which get the seeds that they would have in a single process."""
    if not choose_core(spec).is_on_policy_core:
        raise InputError(
            f"only our core, for a2c and ppo, trains over several ranks; start {spec.algo} without torchrun"
        )
    totals = {"n_envs": spec.hp.n_envs, "batch_size": spec.hp.arguments.get("batch_size")}
    for name, total in totals.items():
        if total is not None and total % ranks.size:
            raise InputError(f"{name} is a total, so it has to be a multiple of the {ranks.size} ranks, not {total}")
    n_envs = spec.hp.n_envs // ranks.size
    return replace(
        spec,
        hp=replace(spec.hp, n_envs=n_envs),
        seed=(spec.seed + ranks.rank * n_envs) % 2**32,
        env_groups=min(spec.env_groups or 1, n_envs),
    )


def _warm_start(model: BaseAlgorithm, env: VecEnv, saved: SavedAgent, truncate_last_trajectory: bool) -> None:
    saved.file.warm_start(model)
    inherit_statistics(env, saved.statistics)
    if saved.folder.replay_buffer.is_file() and hasattr(model, "replay_buffer"):
        buffer = model.replay_buffer
        built_capacity = buffer.buffer_size * buffer.n_envs
        load_replay_buffer(buffer, saved.folder.replay_buffer, truncate_last_trajectory)
        capacity = buffer.buffer_size * buffer.n_envs
        if capacity != built_capacity:
            warn(f"the saved buffer keeps its capacity of {capacity:,}, though buffer_size is {built_capacity:,}")


def _make_callback(component: Component) -> BaseCallback:
    with blame_settings(f"callback {component.target}"):
        callback = component.target.load()
        if not isinstance(callback, BaseCallback):  # From Python it may be given ready-made.
            callback = callback(**thaw(component.kwargs))
        if not isinstance(callback, BaseCallback):
            raise InputError("is not an SB3 callback; subclass BaseCallback")
        return callback
