"""What every backend does with the results of its envs: it reports whole episodes, and lets no NaN get past."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rl_zoo.config.metrics import SUCCESS_KEY
from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.action_masks import MASK_METHOD, MaskLayout
from rl_zoo.envs.backends.groups import groups_of
from rl_zoo.envs.metrics import GAPS_KEY, EpisodeMetrics, UnseenMetrics
from rl_zoo.errors import TrainingError
from rl_zoo.runs.scores import EpisodeBatch, MonitorFiles

if TYPE_CHECKING:
    from rl_zoo.envs.batched.episode_log import EpisodeLog
    from rl_zoo.envs.carried_state import CarriedState

# It is called with the index of the env, and the info of the episode's last step.
EpisodeListener: TypeAlias = Callable[[int, Mapping[str, Any]], None]


class BatchReporter:
    """Tells `on_episode` of each whole episode, and raises if an env returns NaN or infinity.

    `role` names the env in errors.
    """

    def __init__(self, n_envs: int, role: str) -> None:
        self.on_episode: EpisodeListener | None = None
        self._role = role
        self.steps_seen = 0
        # Where this is one of several groups, `subscribe_to_episodes` makes these count the envs of all groups.
        self.first_index = 0
        self.total_envs = n_envs
        self.unseen_metrics = UnseenMetrics((), warns_early=False)
        # One for each env, in a backend that has no `EpisodeReporter` to count them.
        self.episode_metrics: list[EpisodeMetrics] = []

    def report_reset(self, observations: VecEnvObs) -> None:
        for metrics in self.episode_metrics:
            metrics.clear()
        self.check_finite(observations, "an observation")

    def report_step(self, result: VecEnvStepReturn) -> None:
        observations, rewards, dones, infos = result
        self.steps_seen += self.total_envs
        self.check_finite(observations, "an observation")
        self.check_finite(rewards, "a reward")
        for metrics, info in zip(self.episode_metrics, infos, strict=False):
            metrics.add(info)
            if "episode" in info:
                metrics.write_to(info)
                metrics.clear()
        for index in dones.nonzero()[0].tolist():
            info = infos[index]
            self.check_finite(info.get("terminal_observation"), "an observation")
            if "episode" not in info:
                continue
            self.unseen_metrics.note(info.pop(GAPS_KEY, None))
            if self.on_episode:
                self.on_episode(self.first_index + index, info)

    def check_finite(self, values: object, description: str) -> None:
        """Raise if an array of floats, or any in a dict of them, holds NaN or infinity."""
        arrays = values.values() if isinstance(values, dict) else (values,)
        for array in arrays:
            if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
                continue
            # The sum of squares is the quickest test. It can overflow on finite values, so the slow test confirms it.
            if math.isfinite(np.vdot(array, array)) or np.isfinite(array).all():
                continue
            bad_value = "NaN" if np.isnan(array).any() else "infinity"
            raise TrainingError(f"the {self._role} env returned {bad_value} in {description} at step {self.steps_seen}")


class ReportingBackend(VecEnv):
    """Mixed into each backend, so that its `reporter` sees all that it returns, before any of it is normalised.

    A vector wrapper would not do: SB3's `EvalCallback` needs the training env to have just the wrappers that the user
    has put around the evaluation env.
    """

    # `make_env` sets these.
    reporter: BatchReporter
    carried_state: "CarriedState"
    # Whether no code could notice that an env is no longer stepped. See `rest_env`.
    envs_may_rest = False
    # Only a batched env has one. It reports episodes many at a time, in place of `reporter.on_episode`.
    episode_log: "EpisodeLog | None" = None
    # For an agent that needs action masks. They are checked here, since sb3-contrib's loop would follow any.
    mask_layout: MaskLayout | None = None

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> Any:
        results = super().env_method(method_name, *args, indices=indices, **kwargs)  # type: ignore[safe-super]
        if method_name == MASK_METHOD and self.mask_layout:
            return list(self.mask_layout.stack(results))
        return results

    def reset(self) -> VecEnvObs:
        observations = super().reset()  # type: ignore[safe-super]
        self.reporter.report_reset(observations)
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        result = super().step_wait()  # type: ignore[safe-super]
        self.reporter.report_step(result)
        return result


def backends_of(env: VecEnv) -> list[ReportingBackend]:
    """Return the bare vector env of each group of an env that `make_env` has built."""
    backends = []
    for group in groups_of(env):
        backend = group.unwrapped
        assert isinstance(backend, ReportingBackend), "the env was not built by make_env"
        backends.append(backend)
    return backends


@runtime_checkable
class _RestsItsEnvs(Protocol):
    """A backend that has no `EpisodeReporter` for each env, and lets one rest in its own way."""

    def rest_env(self, index: int) -> None: ...


def rest_env(env: VecEnv, index: int) -> None:
    """Say that one env, whose episode has just ended, is of no interest until the next reset.

    Where that is possible and safe, it is no longer stepped. Any other env goes on as before.
    """
    backend = env.unwrapped
    if not isinstance(backend, ReportingBackend) or not backend.envs_may_rest:
        return
    if isinstance(backend, _RestsItsEnvs):
        backend.rest_env(index)
    elif backend.has_attr("rest_until_reset"):
        backend.env_method("rest_until_reset", indices=index)


def log_episodes(
    env: VecEnv, folder: Path, spec: EnvSpec, resumed_state: Mapping[str, Any] | None = None, n_ranks: int = 1
) -> MonitorFiles:
    """Write the episodes of `env` to Monitor files in `folder` from now on.

    The envs do not write these files themselves, so that they can be made before the run has a folder. A resumed run
    passes the `state_dict` of its files as `resumed_state`. There are files for the envs of all `n_ranks` processes.
    """
    metric_keys = [metric.key for metric in spec.metrics]
    extra_columns = list(dict.fromkeys([*spec.monitor_kwargs.get("info_keywords", ()), *metric_keys]))
    episode_log = backends_of(env)[0].episode_log
    if (_is_goal_based(env) or episode_log is not None) and SUCCESS_KEY not in extra_columns:
        extra_columns.append(SUCCESS_KEY)
    if episode_log is not None:
        files = MonitorFiles(folder, spec.id, None, extra_columns, resumed_state)
        subscribe_to_episode_batches(env, files.add_batch, n_ranks)
        return files
    files = MonitorFiles(folder, spec.id, env.num_envs * n_ranks, extra_columns, resumed_state)
    subscribe_to_episodes(env, files.add)
    return files


def metric_keys_of(env: VecEnv) -> list[str]:
    """Return the keys of the `--metrics` that `env` puts into `info["episode"]`."""
    backend = groups_of(env)[0].unwrapped
    return backend.reporter.unseen_metrics.all_keys if isinstance(backend, ReportingBackend) else []


def unseen_metrics(env: VecEnv) -> UnseenMetrics:
    """Return what knows the metrics that no episode of `env` has had. Its groups share one."""
    return backends_of(env)[0].reporter.unseen_metrics


def subscribe_to_episodes(env: VecEnv, on_episode: EpisodeListener) -> None:
    """Have `on_episode` called at the end of each whole episode of `env`, in place of any earlier listener."""
    first_index = 0
    for backend in backends_of(env):
        reporter = backend.reporter
        reporter.on_episode = on_episode
        reporter.first_index = first_index
        reporter.total_envs = env.num_envs
        first_index += backend.num_envs


def subscribe_to_episode_batches(env: VecEnv, on_episodes: Callable[[EpisodeBatch], None], n_ranks: int) -> None:
    """As `subscribe_to_episodes`, for a batched env. It does nothing for any other."""
    backend = backends_of(env)[0]
    if backend.episode_log is not None:
        backend.reporter.total_envs = env.num_envs * n_ranks
        backend.episode_log.listeners["files"] = on_episodes


def _is_goal_based(env: VecEnv) -> bool:
    space = env.observation_space
    return isinstance(space, gym.spaces.Dict) and "desired_goal" in space.spaces
