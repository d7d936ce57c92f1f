"""Scores and records an agent, and lays out its repo so that RL Baselines3 Zoo can fetch and play it too."""

import json
import pickle
import shutil
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import yaml
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from rl_zoo.config.env_ids import as_modules
from rl_zoo.config.export import plain
from rl_zoo.config.spec import PlaySpec
from rl_zoo.console import make_printer, warn
from rl_zoo.errors import describe
from rl_zoo.runs import repo as layout
from rl_zoo.runs.files import atomic_write, write_text
from rl_zoo.runs.folder import RunFolder, zoo3_files
from rl_zoo.runs.record import now
from rl_zoo.runs.scores import Scores
from rl_zoo.saving.hub import client as hub
from rl_zoo.workflows.playing.loading import Agent
from rl_zoo.workflows.playing.recording import record
from rl_zoo.workflows.playing.sessions import evaluate, is_deterministic
from rl_zoo.workflows.sharing.model_card import hyperparams_file, model_card


def package_agent(agent: Agent, spec: PlaySpec, repo: str, folder: Path) -> None:
    """Write all files of the repo named `repo` into `folder`."""
    echo = make_printer(spec.verbose)
    scores = evaluate(agent, spec)
    echo(f"Result: {scores}")
    video = folder / layout.VIDEO
    try:
        record(agent, replace(spec, n_envs=1, verbose=0), [video])
    except Exception as error:
        warn(f"the repo gets no video: {describe(error)}")

    algo, env_id = agent._saved.trained_as
    copy_file(agent._saved.file.path, folder / f"{hub.model_name(algo, env_id)}.zip")
    _write_zoo3_settings(agent, folder)
    write_text(folder / layout.HYPERPARAMS, hyperparams_file(agent))
    _write_normalizer(agent, folder / layout.NORMALIZER)
    _write_training_scores(agent._saved.folder, folder / layout.METRICS)
    _write_results(scores, is_deterministic(agent, spec), folder / layout.RESULTS)
    write_text(folder / layout.CARD, model_card(agent, spec, repo, scores, has_video=video.exists()))


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file, which appears whole or not at all."""
    with source.open("rb") as original, atomic_write(destination) as copy:
        shutil.copyfileobj(original, copy)


def _write_zoo3_settings(agent: Agent, folder: Path) -> None:
    """Write the three YAML files from which RL Baselines3 Zoo rebuilds an agent's env."""
    saved = agent._saved
    entry, all_flags = zoo3_files(plain(saved.settings))
    algo, env_id = saved.trained_as
    # The other flags stay out, since they name folders of the machine that trained the agent.
    flags = {key: all_flags[key] for key in ("seed", "n_timesteps")}
    flags |= {"algo": algo, "env": env_id, "env_kwargs": None, "gym_packages": as_modules(all_flags["gym_packages"])}
    if saved.saved_by == "zoo3":
        # Its model can only be read with the config of its day, which lacks the `env_kwargs` that a flag gave.
        copy_file(saved.folder.config, folder / layout.CONFIG)
        flags["env_kwargs"] = entry.get("env_kwargs")
    else:
        _write_yaml(folder / layout.CONFIG, entry)
    _write_yaml(folder / layout.FLAGS, flags)
    _write_yaml(folder / layout.ENV_KWARGS, plain(agent._env_spec.kwargs))


def _write_yaml(path: Path, content: object) -> None:
    write_text(path, yaml.safe_dump(content, allow_unicode=True))


def _write_normalizer(agent: Agent, path: Path) -> None:
    """Pickle the agent's `VecNormalize`, if it has one, for RL Baselines3 Zoo. We read the model's zip instead."""
    with closing(agent.make_env()) as env:
        normalizer = unwrap_vec_normalize(env)
        if normalizer:
            # An env for play leaves rewards as they are, but the file has to describe training.
            normalize_kwargs = dict(agent._env_spec.normalize or {})
            normalizer.norm_reward = normalize_kwargs.get("norm_reward", True)
            with atomic_write(path) as file:
                pickle.dump(normalizer, file)


def _write_training_scores(run: RunFolder, path: Path) -> None:
    """Zip the run's evaluations and Monitor files."""
    with atomic_write(path) as zip_file, zipfile.ZipFile(zip_file, "w", zipfile.ZIP_DEFLATED) as archive:
        if not run.config.is_file():  # The model lies outside a run folder, so any scores beside it are not its own.
            return
        for file in sorted(run.path.iterdir()):
            if layout.is_score_file(file.name):
                archive.write(file, file.name)


def _write_results(scores: Scores, deterministic: bool, path: Path) -> None:
    results = {
        "mean_reward": scores.mean_reward,
        "std_reward": scores.std_reward,
        "n_eval_episodes": scores.episodes,
        "is_deterministic": deterministic,
        "eval_datetime": now(),
    }
    write_text(path, json.dumps(results) + "\n")
