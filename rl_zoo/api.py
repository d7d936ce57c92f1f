"""Trains, tunes, loads and evaluates agents from Python. The commands run the same code.

Bad input raises `InputError` before any work starts.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.registry import register_algorithm
from rl_zoo.config.resolve import resolve_play, split_off_options
from rl_zoo.config.settings import KeyPath, Origin, Setting, Source
from rl_zoo.config.spec import PlaySpec, TuneSpec
from rl_zoo.envs.batched.given import registered
from rl_zoo.envs.batched.interface import is_vector_env
from rl_zoo.envs.creators import Creator, name_of_creator
from rl_zoo.errors import InputError, TrainingError, needing_extra
from rl_zoo.runs.scores import Scores
from rl_zoo.workflows.checking import checker
from rl_zoo.workflows.experiments import dispatch
from rl_zoo.workflows.playing import loading, sessions
from rl_zoo.workflows.playing.loading import Agent
from rl_zoo.workflows.training import run
from rl_zoo.workflows.training.run import Run
from rl_zoo.workflows.tuning.outcome import Study

__all__ = [
    "Agent",
    "InputError",
    "Run",
    "Scores",
    "Study",
    "TrainingError",
    "check_env",
    "evaluate",
    "export",
    "load_agent",
    "register_algorithm",
    "train",
    "tune",
]

_ARGUMENT_ORIGIN = Origin(Source.ARGUMENT, "argument")
_Env = str | Creator
_AgentSource = Run | str | os.PathLike[str] | None
# These choose or load an agent, so they come too late for one that is loaded.
_OPTIONS_FOR_LOADING = {
    *("path", "algo", "env", "folder", "exp_id", "load_best", "load_checkpoint", "load_last_checkpoint"),
    *("trust_code", "hyperparams", "env_kwargs", "gym_packages", "metrics", "device"),
}


def train(
    algo: str | None = None,
    env: _Env | VectorEnv | VecEnv | None = None,
    *,
    n_timesteps: float | None = None,
    hyperparams: Mapping[str, object] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    **options: object,
) -> Run:
    """Train one run of the algorithm `algo` on `env`, and return it once it has finished.

    `env` is whatever `--env` takes, or an env's class, or a function that returns an env.

    `hyperparams` replace those of the env's entry, and `env_kwargs` are merged into the entry's. `options` are the
    long flags of `rl_zoo train` with underscores, such as `seed` or `log_folder`. An option that is None keeps its
    default.

    `env` may also be a Gymnasium `VectorEnv` or an SB3 `VecEnv`. It is left open, and the run is not evaluated.
    """
    if isinstance(env, VecEnv) or is_vector_env(env):
        if env_kwargs or options.get("eval_freq") not in (None, 0, -1):
            raise InputError(
                "env_kwargs and evaluation need an env that can be made; register it with a vector_entry_point"
            )
        with registered(env) as env_id:
            hyperparams = {"n_envs": env.num_envs, **(hyperparams or {})}
            options = {**options, "eval_freq": -1}
            return train(algo, env_id, n_timesteps=n_timesteps, hyperparams=hyperparams, env_kwargs=None, **options)
    settings = _run_settings({"algo": algo, "env": env, **options}, n_timesteps, hyperparams, env_kwargs)
    run_settings, tune_spec = split_off_options(settings, TuneSpec)
    [job] = dispatch.plan([run_settings], tune_spec)
    return run.train(job.continuing_earlier_run())


def tune(
    algo: str | None = None,
    env: _Env | Sequence[_Env] | None = None,
    *,
    n_timesteps: float | None = None,
    hyperparams: Mapping[str, object] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    **options: object,
) -> Study:
    """Search for the hyperparameters of `algo` on one env or on several together, and return the study's outcome.

    `n_timesteps` is the budget of each trial, and `hyperparams` are held fixed. `options` are the long flags of
    `rl_zoo tune` with underscores, such as `n_trials`.
    """
    from rl_zoo.workflows.tuning import study  # Only tuning should wait for Optuna to be imported.

    envs = None
    if isinstance(env, list | tuple):
        envs = [_env_name(each_env) for each_env in env]
    elif env is not None:
        envs = [_env_name(env)]
    settings = _run_settings({"algo": algo, "envs": envs, **options}, n_timesteps, hyperparams, env_kwargs)
    run_settings, tune_spec = split_off_options(settings, TuneSpec)
    return study.tune(run_settings, tune_spec)


def check_env(
    env: _Env,
    *,
    hyperparams: Mapping[str, object] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    **options: object,
) -> list[str]:
    """Play `env` at random, print what it is like, and return the warnings. What would stop a run is an error.

    `options` are the long flags of `rl_zoo check_env` with underscores, such as `steps`.
    """
    return checker.check_env(_run_settings({"env": env, "seed": 0, **options}, None, hyperparams, env_kwargs))


def load_agent(
    source: _AgentSource = None, *, hyperparams: Mapping[str, object] | None = None, **options: object
) -> Agent:
    """Load an agent from a `Run`, a run folder or a model file, or else by the options `algo`, `env` and `folder`.

    `options` are the flags that choose an agent, such as `load_best`. `hyperparams` replace the saved ones that shape
    its env, which is how to give back a wrapper that could not be saved, such as a lambda.
    """
    path = source.path if isinstance(source, Run) else source
    spec = resolve_play(_option_settings({"path": path, **options}))
    return loading.load_agent(spec, _settings_under(("hp",), hyperparams))


def evaluate(agent: Agent | _AgentSource = None, **options: Any) -> Scores:
    """Score an `Agent`, or anything that `load_agent` takes, over whole episodes.

    `options` are the long flags of `rl_zoo evaluate` with underscores, such as `episodes` or `seed`.
    """
    return sessions.evaluate(*_agent_and_spec(agent, {"verbose": 0, **options}))


def export(agent: Agent | _AgentSource = None, output: str | os.PathLike[str] | None = None, **options: Any) -> Path:
    """Write an `Agent`, or anything that `load_agent` takes, as an ONNX file, and return the file's path.

    `options` are the long flags of `rl_zoo export` with underscores, such as `load_best`.
    """
    with needing_extra():
        from rl_zoo.workflows.exporting import exporter

    if not isinstance(agent, Agent):
        options = {**options, "device": "cpu"}
    return exporter.export(*_agent_and_spec(agent, {"output": output, **options}))


def _agent_and_spec(agent: Agent | _AgentSource, options: Mapping[str, Any]) -> tuple[Agent, PlaySpec]:
    """Return `agent`, loaded if it is not yet, and how `options` say to play it."""
    spec = resolve_play(_option_settings({**options, "hyperparams": None}))
    if not isinstance(agent, Agent):
        return load_agent(agent, **options), spec
    too_late = sorted(options.keys() & _OPTIONS_FOR_LOADING)
    if too_late:
        raise InputError(f"the agent is loaded already; pass {', '.join(too_late)} to load_agent")
    return agent, spec


def _run_settings(
    options: Mapping[str, object],
    n_timesteps: float | None,
    hyperparams: Mapping[str, object] | None,
    env_kwargs: Mapping[str, object] | None,
) -> list[Setting]:
    """Return the settings of a run. As with the flags, `env_kwargs` and `n_timesteps` win over `hyperparams`."""
    settings = _option_settings(options)
    settings += _settings_under(("hp",), hyperparams)
    settings += _settings_under(("hp", "env_kwargs"), env_kwargs)
    if n_timesteps is not None:
        settings.append(Setting(("hp", "n_timesteps"), n_timesteps, _ARGUMENT_ORIGIN))
    return settings


def _option_settings(options: Mapping[str, object]) -> list[Setting]:
    """Return a setting for each option that is not None."""
    given = {name: value for name, value in options.items() if value is not None}
    if "env" in given:
        given["env"] = _env_name(given["env"])
    return [Setting((name,), value, _ARGUMENT_ORIGIN) for name, value in given.items()]


def _env_name(env: object) -> str:
    return env if isinstance(env, str) else name_of_creator(env)


def _settings_under(parent: KeyPath, values: Mapping[str, object] | None) -> list[Setting]:
    """Return a setting below the path `parent` for each of `values`. Here None is a value like any other."""
    if not values:
        return []
    return [Setting((*parent, key), value, _ARGUMENT_ORIGIN) for key, value in values.items()]
