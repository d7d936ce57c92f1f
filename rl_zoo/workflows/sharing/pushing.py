"""Evaluates and records an agent, lays it out as RL Zoo does, and pushes it to the Hub."""

import json
import pickle
import shutil
import tempfile
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import yaml
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from rl_zoo.config.export import plain
from rl_zoo.config.spec import PlaySpec
from rl_zoo.console import make_printer, warn
from rl_zoo.errors import InputError, blame, describe
from rl_zoo.runs import repo as layout
from rl_zoo.runs.files import write_text
from rl_zoo.runs.folder import zoo3_files
from rl_zoo.runs.record import now
from rl_zoo.saving.hub import client as hub
from rl_zoo.workflows.playing import frames
from rl_zoo.workflows.playing.loading import Agent, load_agent
from rl_zoo.workflows.playing.recording import record
from rl_zoo.workflows.playing.sessions import evaluate, is_deterministic
from rl_zoo.workflows.sharing.model_card import hyperparams_file, model_card


def push(choice: PlaySpec) -> None:
    say, target = make_printer(choice.verbose), Path(choice.dry_run).expanduser() if choice.dry_run else None
    if target and target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"--dry-run: {target} is not an empty folder")
    if not (target or choice.organization):
        raise InputError("--organization is required: your user name on the Hub, or an organisation's")
    if not target:
        hub.check_token()
    frames.prepare_to_render()
    agent = load_agent(choice)
    repo = hub.repo_id(choice.organization or "ORG", choice.repo_name or hub.model_name(*agent._saved.trained_as))
    with tempfile.TemporaryDirectory() as scratch:
        _package(agent, choice, repo, Path(scratch))
        if target:
            with blame("--dry-run"):
                shutil.copytree(scratch, target, dirs_exist_ok=True)
                target.chmod(target.parent.stat().st_mode)  # It was given the scratch folder's.
            say(f"Wrote {repo} to {target}")
            return
        with hub.client(repo, writes=True) as api:
            url = api.create_repo(repo, exist_ok=True)
            api.upload_folder(repo_id=repo, folder_path=scratch, commit_message=choice.commit_message)
        say(f"Pushed to {url}")


def _package(agent: Agent, choice: PlaySpec, repo: str, folder: Path) -> None:
    saved, scores = agent._saved, evaluate(agent, choice)
    make_printer(choice.verbose)(f"Result: {scores}")
    try:
        record(agent, replace(choice, n_envs=1, verbose=0), [folder / layout.VIDEO])
    except Exception as error:
        warn(f"the repo gets no video: {describe(error)}")

    shutil.copyfile(saved.path, folder / f"{hub.model_name(*saved.trained_as)}.zip")
    _write_settings(agent, folder)
    with zipfile.ZipFile(folder / layout.METRICS, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(saved.folder.path.iterdir()) if saved.folder.config.is_file() else ():
            if layout.is_score_file(path.name):
                archive.write(path, path.name)
    results = {"mean_reward": scores.mean_reward, "std_reward": scores.std_reward, "n_eval_episodes": scores.episodes}
    results |= {"is_deterministic": is_deterministic(agent, choice), "eval_datetime": now()}  # type: ignore[dict-item]
    write_text(folder / layout.RESULTS, json.dumps(results) + "\n")
    write_text(folder / layout.CARD, model_card(agent, choice, repo, scores, (folder / layout.VIDEO).exists()))


def _write_settings(agent: Agent, folder: Path) -> None:
    saved = agent._saved
    entry, flags = zoo3_files(plain(saved.settings))
    # Not the rest, which names folders of the machine that trained it.
    flags = {key: flags[key] for key in ("seed", "gym_packages", "n_timesteps")}
    flags |= {"algo": saved.trained_as[0], "env": saved.trained_as[1], "env_kwargs": None}
    if not saved.is_ours:
        flags["env_kwargs"] = entry.get("env_kwargs")
    contents = {layout.CONFIG: entry, layout.FLAGS: flags, layout.ENV_KWARGS: plain(agent._env_spec.kwargs)}
    for name, content in contents.items():
        write_text(folder / name, yaml.safe_dump(content, allow_unicode=True))
    if not saved.is_ours:  # Its model can only be read with the config of its day.
        shutil.copyfile(saved.folder.config, folder / layout.CONFIG)
    write_text(folder / layout.HYPERPARAMS, hyperparams_file(agent))
    with closing(agent.make_env()) as env:
        if normalizer := unwrap_vec_normalize(env):
            normalizer.norm_reward = dict(agent._env_spec.normalize or {}).get("norm_reward", True)
            (folder / layout.NORMALIZER).write_bytes(pickle.dumps(normalizer))
