"""ARS's worker processes, each of which plays candidate policies in an env of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from sb3_contrib import ARS
from sb3_contrib.common.vec_env import AsyncEval
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.running_mean_std import RunningMeanStd

from rl_zoo.compute.randomness import derived_seed
from rl_zoo.config.spec import RunSpec
from rl_zoo.envs.backends.worker_processes import end_workers, make_in_worker, reporting_dead_workers
from rl_zoo.envs.factory import make_env

# Keeps the workers' seeds apart from others that are derived from the same run and step.
_SEEDS_FOR_WORKERS = 2


@contextmanager
def ars_workers(spec: RunSpec, model: ARS) -> Iterator[AsyncEval]:
    """`n_envs` processes, which are ended afterwards. Inside, the death of one is a clear error."""
    one_env = replace(spec.training_env, n_envs=1, backend="dummy")
    make_worker_env = partial(make_in_worker, partial(make_env, one_env, spec.seed, 1))
    workers = AsyncEval([make_worker_env] * spec.hp.n_envs, model.policy)
    try:
        with reporting_dead_workers(workers):
            yield workers
    finally:
        end_workers(workers)


class ReseedWorkersCallback(BaseCallback):
    """Gives the workers seeds and statistics before each round, so that they hold no state that a resume would lose."""

    model: ARS

    def __init__(self, workers: AsyncEval) -> None:
        super().__init__()
        self._workers = workers

    def _on_rollout_start(self) -> None:
        model = self.model
        self._workers.seed(derived_seed(model.seed or 0, int(model.num_timesteps), _SEEDS_FOR_WORKERS))
        normalizer = model.get_vec_normalize_env()
        if normalizer:
            assert isinstance(normalizer.obs_rms, RunningMeanStd)  # ARS takes no Dict observations.
            self._workers.sync_obs_rms(normalizer.obs_rms)
            # ARS takes this off each worker's count, to find how many observations are new.
            model.old_count = normalizer.obs_rms.count

    def _on_step(self) -> bool:
        return True
