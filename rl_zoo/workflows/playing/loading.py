"""`load_agent` finds a saved agent and makes it ready to play. Every command that plays one goes through it."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.build import check_fits
from rl_zoo.algorithms.registry import algorithm_class, env_spec_for, is_built_in
from rl_zoo.compute.devices import check_device, driver_problem, is_better_on_cpu
from rl_zoo.config.env_ids import is_given, merge_packages
from rl_zoo.config.resolve import resolve
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.spec import EnvSpec, PlaySpec, RunSpec
from rl_zoo.console import warn, warn_once
from rl_zoo.envs.batched.building import is_batched
from rl_zoo.envs.carried_state import write_single_envs_state
from rl_zoo.envs.catalog import find_env, plays_stochastically
from rl_zoo.envs.env_code import env_files_changed_since
from rl_zoo.envs.factory import make_env, make_fed_env, make_single_env
from rl_zoo.envs.normalization import write_statistics
from rl_zoo.envs.user_modules import import_package
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.folder import folder_name
from rl_zoo.runs.model_choice import PUBLISHED_FOLDER, NoAgentError, find_model
from rl_zoo.runs.record import RunRecord
from rl_zoo.saving.agent_description import PlaySetup
from rl_zoo.saving.importers.sb3_agent import UserHints, playing_notice
from rl_zoo.saving.importers.zoo3_playing import zoo3_play_setup
from rl_zoo.saving.saved_agent import SavedAgent
from rl_zoo.saving.saved_settings import InstalledCatalog, vetted_settings
from rl_zoo.workflows.playing.acting import Actor

# The hyperparameters that shape the env. The others, a user's callbacks included, need not be importable to play.
_ENV_KEYS = ("gamma", "frame_stack", "normalize", "env_wrapper", "vec_env_wrapper", "env_kwargs", "monitor_kwargs")
# A wrapper may change the values and keep the shape, and then nothing else would show that it is missing.
_WRAPPERS_NOTICE = "act does not apply the agent's env_wrappers, {}; agent.make_single_env() gives an env that has them"


@dataclass(frozen=True)
class Agent:
    """An agent is a loaded model, together with what is needed to make the env that it expects."""

    model: BaseAlgorithm
    path: Path  # The model file.
    algo: str
    env_id: str
    timesteps: int  # How long it had been trained when it was saved.
    deterministic: bool  # Whether it plays its most likely action, or samples one.
    # These are for our own workflows. The underscores keep them out of the public API.
    _env_spec: EnvSpec = field(repr=False)
    _saved: SavedAgent = field(repr=False)
    _notices: set[str] = field(default_factory=lambda: {_WRAPPERS_NOTICE}, repr=False, compare=False)  # Yet to give.

    def make_env(self, n_envs: int = 1, seed: int = 0, render_mode: str | None = None) -> VecEnv:
        """Make a vector env that is wrapped as in training, and normalised with this model's frozen statistics."""
        env = make_env(replace(self._env_spec, n_envs=n_envs), seed, render_mode=render_mode)
        try:
            with blame(str(self.path)):
                check_fits(self.model, env)
                write_statistics(env, self._saved.statistics)
        except InputError:
            env.close()
            raise
        return env

    def make_single_env(self, render_mode: str | None = None) -> gym.Env:
        """Make one Gymnasium env with the agent's `env_wrapper`s, whose observations are those that `act` takes."""
        if is_batched(self._env_spec):
            raise InputError(f"{self.env_id} is a batched env, which has no single form")
        self._notices.discard(_WRAPPERS_NOTICE)
        env = make_single_env(self._env_spec, render_mode)
        write_single_envs_state(env, self._saved.statistics)
        return env

    def act(self, observation: Any, action_mask: Any = None, *, deterministic: bool | None = None) -> Any:
        """Return the action for one observation, both as the env has them with its `env_wrapper`s on.

        This normalises, stacks frames and keeps a recurrent policy's state. Call `reset` between episodes.
        """
        if _WRAPPERS_NOTICE in self._notices and self._env_spec.wrappers:
            self._notices.discard(_WRAPPERS_NOTICE)
            warn(_WRAPPERS_NOTICE.format(", ".join(str(wrapper.target) for wrapper in self._env_spec.wrappers)))
        return self._actor.act(observation, action_mask, self.deterministic if deterministic is None else deterministic)

    def reset(self) -> None:
        """Start an episode: have `act` forget the frames and the recurrent state of the last one."""
        self._actor.reset()

    @cached_property
    def _actor(self) -> Actor:
        with closing(self.make_env()) as env:
            return Actor(self.model, self._fed_env_like(env), self._env_spec.uses_masks)

    def _fed_env_like(self, env: VecEnv) -> VecEnv:
        """The vector wrappers of `env`, which `make_env` has made, around a `FedVecEnv` in place of its backend."""
        backend = env.unwrapped
        fed_env = make_fed_env(self._env_spec, backend.observation_space, backend.action_space)
        write_statistics(fed_env, self._saved.statistics)
        return fed_env


def locate_model(play: PlaySpec) -> Path:
    """Return the model file that `play` chooses. As in RL Zoo, one that `-f rl-trained-agents` lacks is fetched."""
    if play.names_cleanrl_repo and not play.path:
        from rl_zoo.saving.hub.cleanrl import downloaded_run

        return find_model(replace(play, path=str(downloaded_run(play))))
    try:
        return find_model(play)
    except NoAgentError:
        wants_published_agent = play.folder is not None and Path(play.folder).name == PUBLISHED_FOLDER
        if not wants_published_agent:
            raise
    from rl_zoo.saving.hub.download import download  # The Hub's client is slow to import, and seldom needed.

    download(play)
    return find_model(play)


def read_agent(play: PlaySpec) -> SavedAgent:
    """Read the files of the agent that `play` chooses, without building its model."""
    for package in play.gym_packages:
        import_package(package)
    algo = None if play.algo == PlaySpec.algo else play.algo  # The default says nothing about a file.
    hints = UserHints(algo, play.stated("env"), play.gym_packages)
    return SavedAgent.read(locate_model(play), play.trust_code, hints)


def load_agent(play: PlaySpec, overrides: Sequence[Setting] = ()) -> Agent:
    """Load the agent that `play` chooses. `overrides` replace saved hyperparameters, such as a live wrapper."""
    check_device(play.device)
    saved = read_agent(play)
    spec = _resolve_env_settings(saved, play, overrides)
    deterministic = _plays_deterministically(play, spec)

    env_spec = env_spec_for(spec.algo, replace(spec.training_env, training=False))
    setup = PlaySetup(env_spec) if saved.is_ours else zoo3_play_setup(saved, env_spec)
    model = _load_model(saved, spec.algo, setup, play.device)
    if saved.saved_by == "sb3":
        warn(playing_notice(saved.path, setup.env_spec))
    _warn_of_ignored_flags(saved, spec, play)
    _warn_of_changed_code(saved, spec)
    return Agent(
        model=model,
        path=saved.path,
        algo=spec.algo,
        env_id=spec.env,
        timesteps=saved.timesteps,
        deterministic=deterministic,
        _env_spec=setup.env_spec,
        _saved=saved,
    )


def _warn_of_ignored_flags(saved: SavedAgent, spec: RunSpec, play: PlaySpec) -> None:
    """An agent that is named by its path knows its algorithm and env, whatever the flags say."""
    trained_algo, trained_env = saved.trained_as  # These differ from `spec` where a name has been retired.
    algo = play.stated("algo")
    if algo and algo not in (spec.algo, trained_algo):
        warn(f"{saved.path} was trained with {spec.algo}, not {algo}; it plays as {spec.algo}")
    env = play.stated("env")
    if env and folder_name(env) not in map(folder_name, (spec.env, trained_env)):
        warn(f"{saved.path} was trained in {spec.env}, not {env}; it plays in {spec.env}")


def _warn_of_changed_code(saved: SavedAgent, spec: RunSpec) -> None:
    """Its scores would pass for those of the env that it was trained in."""
    with suppress(InputError):  # A model may have left its run's folder.
        record = RunRecord.read(saved.folder.record)
        changed = env_files_changed_since(saved.folder, record, spec.gym_packages) if record.env == spec.env else []
        if changed:
            warn_once(f"{', '.join(changed)} has changed since {saved.folder.path} was trained; the new code plays")


def _load_model(saved: SavedAgent, algo: str, setup: PlaySetup, device: str) -> BaseAlgorithm:
    """Build the model on `device`. With `auto`, a small MLP stays on the CPU, which shows only once it is built."""

    def load_on(device: str) -> BaseAlgorithm:
        with blame(str(saved.path)):
            return saved.file.load_model(algorithm_class(algo), device, setup.observation_space, setup.policy_kwargs)

    if saved.file.is_policy_pickled:  # Another library computes it, and chooses its device.
        if is_built_in(algo):
            raise InputError(
                f"{saved.path} was saved by another library, such as SBX; "
                f"play it from a script that assigns its class to rl_zoo.ALGOS[{algo!r}]"
            )
        return load_on("cpu" if device == "auto" else device)
    if device != "auto":
        return load_on(device)
    model = load_on("cpu")
    if not isinstance(model.policy, torch.nn.Module):  # SBX's is JAX, which chooses its own device.
        return model
    acting_network = getattr(model.policy, "actor", model.policy)  # Critics and their targets do not play.
    if is_better_on_cpu(acting_network):
        return model
    if torch.cuda.is_available():
        return load_on("cuda")
    problem = driver_problem()
    if problem:
        warn(f"playing on the CPU: {problem}")
    return model


def _resolve_env_settings(saved: SavedAgent, play: PlaySpec, overrides: Sequence[Setting]) -> RunSpec:
    """Resolve the saved settings that shape the env, with the user's changes on top of them."""
    user_settings = list(overrides)
    for key, value in play.env_kwargs.items():
        user_settings.append(Setting(("hp", "env_kwargs", key), value, Origin(Source.FLAG, "--env-kwargs")))
    packages = merge_packages(saved.settings["gym_packages"], play.gym_packages)
    user_settings.append(Setting(("gym_packages",), packages, Origin(Source.FLAG, "--gym-packages")))
    metrics = play.metrics or saved.settings.get("metrics", ())
    user_settings.append(Setting(("metrics",), metrics, Origin(Source.FLAG, "--metrics")))
    # The agent's own env holds, unless that was an object, which has to be given again.
    saved_env = saved.settings["env"]
    if play.env == saved_env or (is_given(saved_env) and play.stated("env")):
        user_settings.append(Setting(("env",), play.env, Origin(Source.FLAG, "--env")))

    inherited = vetted_settings(saved, _ENV_KEYS, user_settings)
    return resolve(user_settings, InstalledCatalog, inherited).spec


def _plays_deterministically(play: PlaySpec, spec: RunSpec) -> bool:
    """Follow `--deterministic` or `--stochastic` if one was given, and else the default for the env."""
    if play.deterministic is not None:
        return play.deterministic
    return not plays_stochastically(find_env(spec.env, spec.gym_packages))
