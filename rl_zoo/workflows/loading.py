"""The one loader: finds a saved agent and makes it ready to play."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.agents.archive import SavedAgent
from rl_zoo.agents.build import check_fits
from rl_zoo.agents.devices import check_device
from rl_zoo.agents.normalization import Statistics, write_statistics
from rl_zoo.agents.registry import algorithm_class
from rl_zoo.config.resolve import resolve
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import EnvSpec, PlaySpec
from rl_zoo.envs.catalog import find_env, plays_stochastically
from rl_zoo.envs.factory import make_env
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import find_model
from rl_zoo.workflows.planning import Installed, saved_settings

# What shapes the env. The rest, a user's callbacks included, need not be importable to play.
_ENV_KEYS = (
    "n_timesteps",
    "gamma",
    "frame_stack",
    "normalize",
    "env_wrapper",
    "vec_env_wrapper",
    "env_kwargs",
    "monitor_kwargs",
)


@dataclass(frozen=True)
class Agent:
    """A saved model, with what is needed to make the env it expects."""

    model: BaseAlgorithm
    path: Path
    algo: str
    env_id: str
    timesteps: int
    deterministic: bool
    _env_spec: EnvSpec = field(repr=False)
    _statistics: Statistics = field(repr=False)

    def make_env(self, n_envs: int = 1, seed: int = 0, render_mode: str | None = None) -> VecEnv:
        """Wrapped as in training, and normalised with the frozen statistics of this model's own step."""
        env = make_env(replace(self._env_spec, n_envs=n_envs), seed, render_mode=render_mode)
        try:
            with blame(str(self.path)):
                check_fits(self.model, env)
                write_statistics(env, self._statistics)
        except InputError:
            env.close()
            raise
        return env


def load_agent(choice: PlaySpec, overrides: Sequence[Setting] = ()) -> Agent:
    check_device(choice.device)
    saved = SavedAgent.read(find_model(choice))
    settings = [
        *overrides,
        *(Setting(("hp", "env_kwargs", key), value, "--env-kwargs") for key, value in choice.env_kwargs.items()),
        Setting(("gym_packages",), [*saved.settings["gym_packages"], *choice.gym_packages], "--gym-packages"),
    ]
    inherited = saved_settings(saved.settings, str(saved.path), _ENV_KEYS, settings)
    # The model brings its own policy; any name lets the settings resolve.
    inherited.append(
        Setting(("hp", "policy"), next(iter(algorithm_class(saved.settings["algo"]).policy_aliases)), "default")
    )
    spec = resolve(settings, Installed, inherited).spec
    deterministic = choice.deterministic
    if deterministic is None:
        deterministic = not plays_stochastically(find_env(spec.env, spec.gym_packages))
    env_spec = replace(spec.training_env, training=False)
    return Agent(
        saved.load_model(choice.device),
        saved.path,
        spec.algo,
        spec.env,
        saved.timesteps,
        deterministic,
        env_spec,
        saved.statistics,
    )
