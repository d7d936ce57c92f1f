"""Builds what a run trains with: envs, the model and the user's callbacks. Nothing here writes a file."""

import warnings
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.build import build_model, check_fits, uses_core
from rl_zoo.compute.process_group import ProcessGroup
from rl_zoo.compute.randomness import derived_seed, own_randomness
from rl_zoo.config.spec import RunSpec
from rl_zoo.config.values import Component, thaw
from rl_zoo.envs.backends.workers import end_workers, in_worker, watching
from rl_zoo.envs.factory import make_env
from rl_zoo.envs.normalization import write_statistics
from rl_zoo.errors import InputError, blame
from rl_zoo.saving.importers.sb3_replay_buffer import load_replay_buffer
from rl_zoo.saving.saved_agent import SavedAgent

_ALONE = ProcessGroup()


@dataclass(frozen=True)
class Assembly:
    spec: RunSpec
    model: BaseAlgorithm
    env: VecEnv
    evaluation_env: VecEnv | None
    callbacks: list[BaseCallback]

    @property
    def uses_core(self) -> bool:
        return uses_core(self.spec)

    def learn(self, first: list[BaseCallback]) -> None:
        """`first` are called before the user's callbacks."""
        spec, callbacks = self.spec, [*first, *self.callbacks]
        options: dict[str, Any] = {}
        if spec.log_interval != -1:
            options["log_interval"] = spec.log_interval if spec.log_interval > 0 else None
        with ExitStack() as stack:
            if spec.algo == "ars" and spec.hp.n_envs > 1:
                options["async_eval"] = workers = _ars_workers(spec, self.model)
                stack.callback(end_workers, workers)
                stack.enter_context(watching(workers))
                callbacks.append(_BriefWorkers(workers))
            self.model.learn(spec.hp.n_timesteps, callbacks, **options)


def assemble(spec: RunSpec, stack: ExitStack, warm_start: bool, team: ProcessGroup = _ALONE) -> Assembly:
    if team.size > 1:
        spec = _share_of(spec, team)
    # ARS plays one env at a time, and takes `n_envs` as its number of worker processes.
    env_spec = replace(spec.training_env, n_envs=1) if spec.algo == "ars" else spec.training_env
    set_random_seed(spec.seed)  # Some envs draw from the global generators as they are made.
    env = make_env(env_spec, spec.seed, spec.num_threads)
    stack.callback(env.close)
    with warnings.catch_warnings():
        if team.size > 1:  # SB3 compares the whole batch with this rank's share of the rollout.
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
        model = build_model(spec, env)
    if team.size > 1:
        vars(model)["_team"] = team
    if spec.trained_agent and warm_start:
        with blame(f"-i: {spec.trained_agent} does not fit this run"):
            _warm_start(
                model, env, SavedAgent.read(Path(spec.trained_agent), spec.trust_code), spec.truncate_last_trajectory
            )
    evaluation_env = None
    if spec.eval_freq > 0:
        with own_randomness(model, spec.seed):
            evaluation_env = make_env(spec.evaluation_env, spec.seed, spec.num_threads)
        stack.callback(evaluation_env.close)
        with blame("--eval-env-kwargs"):
            check_fits(model, evaluation_env)
    return Assembly(spec, model, env, evaluation_env, [_callback(component) for component in spec.hp.callback])


def _share_of(spec: RunSpec, team: ProcessGroup) -> RunSpec:
    """One rank's envs, with the seeds that they would have in one process."""
    if not uses_core(spec):
        raise InputError(f"only ppo on our core trains over several ranks; start {spec.algo} without torchrun")
    for name, total in {"n_envs": spec.hp.n_envs, "batch_size": spec.hp.arguments["batch_size"]}.items():
        if total % team.size:
            raise InputError(f"{name} is a total, so it has to be a multiple of the {team.size} ranks, not {total}")
    count = spec.hp.n_envs // team.size
    seed, groups = (spec.seed + team.rank * count) % 2**32, min(spec.env_groups or 1, count)
    return replace(spec, hp=replace(spec.hp, n_envs=count), seed=seed, env_groups=groups)


def check_buildable(spec: RunSpec) -> None:
    """Raise whatever building this run would."""
    with ExitStack() as stack:
        assemble(replace(spec, vec_env="dummy"), stack, warm_start=False)


def _warm_start(model: Any, env: VecEnv, saved: SavedAgent, truncate_last_trajectory: bool) -> None:
    saved.file.warm_start(model)
    if saved.statistics:
        write_statistics(env, saved.statistics)
    if saved.folder.replay_buffer.is_file() and hasattr(model, "replay_buffer"):
        load_replay_buffer(model.replay_buffer, saved.folder.replay_buffer, truncate_last_trajectory)


def _callback(component: Component) -> BaseCallback:
    with blame(f"callback {component.target}"):
        target = component.target.load()
        callback = target if isinstance(target, BaseCallback) else target(**thaw(component.kwargs))
        if not isinstance(callback, BaseCallback):
            raise InputError("is not an SB3 callback; subclass BaseCallback")
        return callback


def _ars_workers(spec: RunSpec, model: Any) -> Any:
    from sb3_contrib.common.vec_env import AsyncEval

    make = partial(make_env, replace(spec.training_env, n_envs=1, backend="dummy"), spec.seed, 1)
    return AsyncEval([partial(in_worker, make)] * spec.hp.n_envs, model.policy)


class _BriefWorkers(BaseCallback):
    """Gives ARS's workers seeds and statistics before each round, so that they hold no state of their own."""

    def __init__(self, workers: Any) -> None:
        super().__init__()
        self._workers = workers

    def _on_rollout_start(self) -> None:
        self._workers.seed(derived_seed(self.model.seed or 0, int(self.model.num_timesteps), 2))
        if normalizer := self.model.get_vec_normalize_env():
            self._workers.sync_obs_rms(normalizer.obs_rms)
            self.model.old_count = normalizer.obs_rms.count  # type: ignore[attr-defined]

    def _on_step(self) -> bool:
        return True
