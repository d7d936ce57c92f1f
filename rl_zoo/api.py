"""Trains, tunes, evaluates, films and exports agents from Python. The commands run the same code.

Bad input raises `InputError` before any work starts.
"""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algorithms.registry import register_algorithm
from rl_zoo.cli import python_calls
from rl_zoo.cli.python_calls import speaking_python
from rl_zoo.cli.request import expand_seeds
from rl_zoo.config.resolve import resolve_options, resolve_play, split_off_options
from rl_zoo.config.spec import ListSpec, PlaySpec, ReportSpec, TuneSpec
from rl_zoo.console import warn
from rl_zoo.envs.batched.given import registered
from rl_zoo.envs.batched.interface import is_vector_env
from rl_zoo.envs.creators import Creator
from rl_zoo.errors import InputError, TrainingError, needing_extra
from rl_zoo.runs.listing import list_runs
from rl_zoo.runs.run import Run, run_of
from rl_zoo.runs.scores import Scores
from rl_zoo.workflows.checking import checker
from rl_zoo.workflows.experiments import dispatch
from rl_zoo.workflows.experiments.running import run_jobs
from rl_zoo.workflows.managing.columns import sorted_by
from rl_zoo.workflows.managing.details import open_run
from rl_zoo.workflows.playing import loading, sessions
from rl_zoo.workflows.playing.loading import Agent
from rl_zoo.workflows.training import run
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
    "load_run",
    "record_video",
    "register_algorithm",
    "report",
    "runs",
    "train",
    "train_many",
    "tune",
]

_Env = str | Creator
_Callback = BaseCallback | Callable[..., object]
_Folder = Run | str | os.PathLike[str]
_AgentSource = _Folder | None
# These choose or load an agent, so they come too late for one that is loaded.
_OPTIONS_FOR_LOADING = {
    *("path", "algo", "env", "folder", "exp_id", "load_best", "load_checkpoint", "load_last_checkpoint"),
    *("trust_code", "hyperparams", "env_kwargs", "gym_packages", "metrics", "device"),
}


@speaking_python
def train(
    algo: str | None = None,
    env: _Env | VectorEnv | VecEnv | None = None,
    *,
    n_timesteps: float | None = None,
    hyperparams: Mapping[str, object] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    callback: _Callback | Sequence[_Callback] | None = None,
    **options: Any,
) -> Run:
    """Train one run of the algorithm `algo` on `env`, and return it once it has finished.

    `env` is whatever `--env` takes, or an env's class, or a function that returns an env.

    `hyperparams` replace those of the env's entry, and `env_kwargs` are merged into the entry's. `options` are the
    settings keys of docs/reference.md, such as `seed` or `log_folder`. An option that is None keeps its
    default.

    `callback` is what SB3's `learn` takes: a callback, a function of `(locals, globals)`, or a list of them. It
    replaces the entry's.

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
            options |= {"n_timesteps": n_timesteps, "hyperparams": hyperparams, "callback": callback}
            return train(algo, env_id, **options)
    if "seeds" in options:
        raise InputError("train makes one run; train_many takes seeds")
    options = {"algo": algo, "env": env, **options}
    settings = python_calls.run_settings(options, n_timesteps, hyperparams, env_kwargs, callback)
    run_settings, tune_spec = split_off_options(settings, TuneSpec)
    [job] = dispatch.plan([run_settings], tune_spec)
    return run.train(job.continuing_earlier_run())


@speaking_python
def train_many(
    algo: str | Sequence[str] | None = None,
    env: _Env | Sequence[_Env] | None = None,
    *,
    seeds: Iterable[int] | None = None,
    n_jobs: int | None = None,
    n_timesteps: float | None = None,
    hyperparams: Mapping[str, object] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    callback: _Callback | Sequence[_Callback] | None = None,
    **options: object,
) -> list[Run]:
    """Train each algorithm on each env with each seed, `n_jobs` at a time, and return the runs in that order.

    The other arguments are those of `train`. Each run gets its own copy of `callback`. If a run fails, the others go
    on, and then a `TrainingError` lists the failures.
    """
    if seeds is not None and options.get("seed") is not None:
        raise InputError("give seed or seeds, not both")
    if not isinstance(seeds, Iterable | None):
        raise InputError(f"seeds: expected several, such as range({seeds}), got {seeds!r}")
    options = {**options, "n_jobs": n_jobs, "seeds": None if seeds is None else list(seeds)}
    settings_per_job = []
    for each_algo, each_env in product(_as_list(algo), _as_list(env)):
        for chosen in expand_seeds(python_calls.option_settings({"algo": each_algo, "env": each_env, **options})):
            # A callback has counters of its own, which one run must not inherit from another.
            entry = python_calls.run_settings({}, n_timesteps, hyperparams, env_kwargs, copy.deepcopy(callback))
            settings, tune_spec = split_off_options([*chosen, *entry], TuneSpec)
            settings_per_job.append(settings)
    if not settings_per_job:
        raise InputError("expected at least one algorithm and one env")
    return run_jobs(dispatch.plan(settings_per_job, tune_spec), tune_spec.n_jobs, launch=None)


@speaking_python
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

    `n_timesteps` is the budget of each trial, and `hyperparams` are held fixed. `options` are the settings keys of
    a run and of a study, such as `n_trials`.
    """
    from rl_zoo.workflows.tuning import study  # Only tuning should wait for Optuna to be imported.

    envs = None if env is None else [python_calls.env_name(each_env) for each_env in _as_list(env)]
    settings = python_calls.run_settings({"algo": algo, "envs": envs, **options}, n_timesteps, hyperparams, env_kwargs)
    run_settings, tune_spec = split_off_options(settings, TuneSpec)
    return study.tune(run_settings, tune_spec)


@speaking_python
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
    return checker.check_env(
        python_calls.run_settings({"env": env, "seed": 0, **options}, None, hyperparams, env_kwargs)
    )


@speaking_python
def load_agent(
    source: _AgentSource = None, *, hyperparams: Mapping[str, object] | None = None, **options: object
) -> Agent:
    """Load an agent from a `Run`, a run folder or a model file, or else by the options `algo`, `env` and `folder`.

    `options` are the flags that choose an agent, such as `load_best`. `hyperparams` replace the saved ones that shape
    its env, which is how to give back a wrapper that could not be saved, such as a lambda.
    """
    if not isinstance(source, str | os.PathLike | None):
        raise InputError(f"expected one Run, run folder or model file, got a {type(source).__name__}")
    spec = resolve_play(python_calls.option_settings({"path": source, **options}))
    return loading.load_agent(spec, python_calls.settings_under(("hp",), hyperparams))


@speaking_python
def evaluate(agent: Agent | _AgentSource = None, **options: Any) -> Scores:
    """Score an `Agent`, or anything that `load_agent` takes, over whole episodes.

    `options` say how to play, such as `episodes`, `seed` or `deterministic`, or are those of `load_agent`.
    """
    if options.get("all_checkpoints"):
        raise InputError("evaluate scores one model; call it with each load_checkpoint")
    return sessions.evaluate(*_agent_and_spec(agent, {"verbose": 0, **options}))


@speaking_python
def record_video(agent: Agent | _AgentSource = None, *, episodes: int | None = None, **options: Any) -> Path:
    """Film an `Agent`, or anything that `load_agent` takes, and return the path of the mp4.

    `options` are the long flags of `rl_zoo record_video` with underscores, such as `n_timesteps` or `gif`.
    """
    from rl_zoo.workflows.playing import frames, recording  # moviepy is slow to import.

    frames.prepare_to_render()
    return recording.record_video(*_agent_and_spec(agent, {"video_episodes": episodes, **options}))


@speaking_python
def export(agent: Agent | _AgentSource = None, output: str | os.PathLike[str] | None = None, **options: Any) -> Path:
    """Write an `Agent`, or anything that `load_agent` takes, as an ONNX file, and return the file's path.

    `options` are the long flags of `rl_zoo export` with underscores, such as `load_best`.
    """
    with needing_extra():
        from rl_zoo.workflows.exporting import exporter

    if not isinstance(agent, Agent):
        options = {**options, "device": "cpu"}
    return exporter.export(*_agent_and_spec(agent, {"output": output, **options}))


@speaking_python
def load_run(path: str | os.PathLike[str]) -> Run:
    """Read the run in the folder `path`. It may be RL Zoo's, and it may still be training."""
    return run_of(open_run(Path(path)))


@speaking_python
def runs(folder: str | os.PathLike[str] | None = None, **filters: object) -> list[Run]:
    """Read the runs under `folder`, which is `logs` by default. One that cannot be read is left out with a warning.

    `filters` are the flags of `rl_zoo runs`: `algo`, `env`, `status`, `name`, `tag`, and `sort` and `reverse`.
    """
    spec = resolve_options(ListSpec, python_calls.option_settings({"folder": folder, **filters}))
    found = []
    for summary in sorted_by(list_runs(spec), spec.sort, spec.reverse):
        try:
            found.append(load_run(summary["path"]))
        except InputError as error:
            warn(f"leaving out {summary['path']}: {error}")
    return found


@speaking_python
def report(folders: _Folder | Sequence[_Folder] | None = None, **options: object) -> Path:
    """Compare the runs under one or more folders, and return the path of the HTML page.

    `options` are `algos`, `envs`, `tags`, and the other long flags of `rl_zoo report` with underscores.
    """
    from rl_zoo.workflows.reporting import writing  # matplotlib is slow to import.

    paths = None if folders is None else [os.fspath(folder) for folder in _as_list(folders)]
    return writing.write_report(
        resolve_options(ReportSpec, python_calls.option_settings({"folders": paths, **options}))
    )


def _agent_and_spec(agent: Agent | _AgentSource, options: Mapping[str, Any]) -> tuple[Agent, PlaySpec]:
    """Return `agent`, loaded if it is not yet, and how `options` say to play it."""
    spec = resolve_play(python_calls.option_settings({**options, "hyperparams": None}))
    if not isinstance(agent, Agent):
        return load_agent(agent, **options), spec
    too_late = sorted(options.keys() & _OPTIONS_FOR_LOADING)
    if too_late:
        raise InputError(f"the agent is loaded already; pass {', '.join(too_late)} to load_agent")
    return agent, spec


def _as_list(one_or_more: Any) -> list[Any]:
    return list(one_or_more) if isinstance(one_or_more, list | tuple) else [one_or_more]
