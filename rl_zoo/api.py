"""Train, tune, load and evaluate from Python. The commands run the same code.

Bad input raises `InputError` before any work starts.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from rl_zoo.algorithms.registry import register_algorithm
from rl_zoo.config.resolve import resolve_play, split_off
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.spec import TuneSpec
from rl_zoo.errors import InputError, TrainingError
from rl_zoo.runs.scores import Scores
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
    "evaluate",
    "load_agent",
    "register_algorithm",
    "train",
    "tune",
]

_ARGUMENT = Origin(Source.ARGUMENT, "argument")
_Source = Run | str | os.PathLike[str] | None


def train(
    algo: str | None = None,
    env: str | None = None,
    *,
    n_timesteps: float | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Run:
    """Train one run. `options` are the long flags of `rl_zoo train`, such as `seed` or `log_folder`."""
    given = _run_settings({"algo": algo, "env": env, **options}, n_timesteps, hyperparams, env_kwargs)
    settings, tuning = split_off(given, TuneSpec)
    return run.train(dispatch.plan([settings], tuning)[0].continuing_earlier_run())


def tune(
    algo: str | None = None,
    env: str | Sequence[str] | None = None,
    *,
    n_timesteps: float | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Study:
    """Run a study. `options` are the long flags of `rl_zoo tune`, and `hyperparams` are held fixed."""
    from rl_zoo.workflows.tuning import study

    envs = [env] if isinstance(env, str) else env
    given = _run_settings({"algo": algo, "envs": envs, **options}, n_timesteps, hyperparams, env_kwargs)
    return study.tune(*split_off(given, TuneSpec))


def load_agent(source: _Source = None, *, hyperparams: Mapping[str, Any] | None = None, **options: Any) -> Agent:
    """Load from a `Run`, a run folder or a model file, or else by `algo`, `env` and `folder`.

    `options` are the flags that choose an agent, such as `load_best`. `hyperparams` replace those that shape its env.
    """
    path = source.path if isinstance(source, Run) else source
    return loading.load_agent(resolve_play(_settings({"path": path, **options})), _hyperparams(hyperparams))


def evaluate(agent: Agent | _Source = None, **options: Any) -> Scores:
    """Score whole episodes. `options` are the flags of `rl_zoo evaluate`, such as `episodes` or `seed`."""
    choice = resolve_play(_settings({"verbose": 0, **options}))
    if not isinstance(agent, Agent):
        agent = load_agent(agent, **options)
    elif unused := options.keys() - {"episodes", "seed", "n_envs", "deterministic", "num_threads", "verbose"}:
        raise InputError(f"the agent is loaded already; pass {', '.join(sorted(unused))} to load_agent")
    return sessions.evaluate(agent, choice)


def _run_settings(
    options: Mapping[str, Any],
    n_timesteps: float | None,
    hyperparams: Mapping[str, Any] | None,
    env_kwargs: Mapping[str, Any] | None,
) -> list[Setting]:
    budget = _hyperparams(None if n_timesteps is None else {"n_timesteps": n_timesteps})
    return [*_settings(options), *_hyperparams(hyperparams), *_hyperparams(env_kwargs, "env_kwargs"), *budget]


def _settings(values: Mapping[str, Any] | None) -> list[Setting]:
    return [Setting((name,), value, _ARGUMENT) for name, value in (values or {}).items() if value is not None]


def _hyperparams(values: Mapping[str, Any] | None, *path: str) -> list[Setting]:
    return [Setting(("hp", *path, name), value, _ARGUMENT) for name, value in (values or {}).items()]
