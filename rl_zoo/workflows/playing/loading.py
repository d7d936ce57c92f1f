"""The one loader: finds a saved agent and makes it ready to play."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.build import check_fits
from rl_zoo.algorithms.registry import algorithm_class
from rl_zoo.compute.devices import check_device
from rl_zoo.config.resolve import resolve
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.spec import EnvSpec, PlaySpec
from rl_zoo.envs.catalog import find_env, import_package, plays_stochastically
from rl_zoo.envs.factory import make_env
from rl_zoo.envs.normalization import write_statistics
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.finding import PUBLISHED_FOLDER, NoAgentError, find_model
from rl_zoo.saving.saved_agent import SavedAgent
from rl_zoo.saving.saved_settings import InstalledCatalog, vetted_settings

# What shapes the env. The rest, a user's callbacks included, need not be importable to play.
_ENV_KEYS = ("gamma", "frame_stack", "normalize", "env_wrapper", "vec_env_wrapper", "env_kwargs", "monitor_kwargs")


@dataclass(frozen=True)
class Agent:
    """A saved model, with what is needed to make the env it expects."""

    model: BaseAlgorithm
    path: Path
    algo: str
    env_id: str
    timesteps: int
    deterministic: bool
    # For our own workflows; the underscores keep them out of the public API.
    _env_spec: EnvSpec = field(repr=False)
    _saved: SavedAgent = field(repr=False)

    def make_env(self, n_envs: int = 1, seed: int = 0, render_mode: str | None = None) -> VecEnv:
        """Wrapped as in training, and normalised with the frozen statistics of this model's own step."""
        env = make_env(replace(self._env_spec, n_envs=n_envs), seed, render_mode=render_mode)
        try:
            with blame(str(self.path)):
                check_fits(self.model, env)
                write_statistics(env, self._saved.statistics)
        except InputError:
            env.close()
            raise
        return env


def locate_model(choice: PlaySpec) -> Path:
    """As in RL Zoo, an agent that is missing from `-f rl-trained-agents` is fetched."""
    try:
        return find_model(choice)
    except NoAgentError:
        if not (choice.folder and Path(choice.folder).name == PUBLISHED_FOLDER):
            raise
    from rl_zoo.saving.hub.download import download

    download(choice)
    return find_model(choice)


def load_agent(choice: PlaySpec, overrides: Sequence[Setting] = ()) -> Agent:
    check_device(choice.device)
    for package in choice.gym_packages:
        import_package(package)
    saved = SavedAgent.read(locate_model(choice), choice.trust_code)
    settings = [
        *overrides,
        *(
            Setting(("hp", "env_kwargs", key), value, Origin(Source.FLAG, "--env-kwargs"))
            for key, value in choice.env_kwargs.items()
        ),
        Setting(
            ("gym_packages",),
            [*saved.settings["gym_packages"], *choice.gym_packages],
            Origin(Source.FLAG, "--gym-packages"),
        ),
    ]
    spec = resolve(settings, InstalledCatalog, vetted_settings(saved, _ENV_KEYS, settings)).spec
    deterministic = choice.deterministic
    if deterministic is None:
        deterministic = not plays_stochastically(find_env(spec.env, spec.gym_packages))
    env_spec = replace(spec.training_env, training=False)
    replaced: dict[str, Any] = {}
    if not saved.is_ours:
        env_spec = replace(env_spec, trained_by_zoo3=True)
        if not saved.settings["hp"]["env_wrapper"]:  # RL Zoo implies no Atari protocol.
            env_spec = replace(env_spec, wrappers=(), frame_stack=saved.settings["hp"].get("frame_stack") or None)
        if saved.trained_as[0] == "her":
            replaced = _with_dict_observations(saved, env_spec)
    with blame(str(saved.path)):
        model = saved.file.load_model(algorithm_class(spec.algo), choice.device, **replaced)
    return Agent(model, saved.path, spec.algo, spec.env, saved.timesteps, deterministic, env_spec, saved)


def _with_dict_observations(saved: SavedAgent, env_spec: EnvSpec) -> dict[str, Any]:
    """SB3 1.0's HER flattened them outside the policy, and saved only the flat space."""
    with closing(make_env(env_spec, seed=0)) as env:
        kwargs = saved.file.policy[0] | saved.settings["hp"]["policy_kwargs"]
        return {"observation_space": env.observation_space, "policy_kwargs": kwargs}
