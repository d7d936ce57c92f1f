"""Fetches a repo in RL Zoo's layout into a run folder, which appears whole or not at all."""

import json
import re
import shutil
import tempfile
import time
from pathlib import Path

import yaml

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.console import make_printer
from rl_zoo.errors import InputError, blame
from rl_zoo.runs import repo as layout
from rl_zoo.runs.files import claim_folder, numbered_folders, write_text
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import is_alive
from rl_zoo.runs.safe_zip import open_archive
from rl_zoo.saving.hub import client as hub

FORMAT = 1
PUBLISHER = "sb3"


def download(choice: PlaySpec) -> Path:
    say, name = make_printer(choice.verbose), hub.model_name(choice.algo, choice.env)
    repo = hub.repo_id(choice.organization or PUBLISHER, choice.repo_name or name)
    if not (re.fullmatch(r"\w[\w-]*", choice.algo) and re.fullmatch(r"\w[\w.:/-]*", choice.env)):
        raise InputError(f"{choice.algo} and {choice.env} cannot name a run folder")
    run = RunFolder.of(Path(choice.folder or RunSpec.log_folder).expanduser() / choice.algo, choice.env)
    for path in _in_the_way(run, choice.exp_id):
        if not choice.force:
            raise InputError(f"{path} exists; --exp-id 0 takes a new number, and --force moves it aside")
        if is_alive(RunFolder.at(path)):
            raise InputError(f"{path} is still running")

    with tempfile.TemporaryDirectory() as cache:
        with hub.client(repo) as api:
            info = api.model_info(repo, revision="main")
            present = {file.rfilename for file in info.siblings or ()}
            if missing := sorted({f"{name}.zip", layout.CONFIG} - present):
                raise InputError(f"{repo} has no {' and no '.join(missing)}; check --algo and --env")
            say(f"Downloading {repo}")
            files = {
                file: Path(api.hf_hub_download(repo, file, revision=info.sha, cache_dir=cache))
                for file in sorted(present & {f"{name}.zip", *layout.DOWNLOADED})
            }
        with blame("--folder"):
            run.path.mkdir(parents=True, exist_ok=True)
            beside = tempfile.TemporaryDirectory(prefix=".download-", dir=run.path)
        with beside as scratch:
            staged = RunFolder(Path(scratch) / "run", run.env_name)
            _arrange(files.pop(f"{name}.zip"), files, staged, choice, repo)
            write_text(staged.download_mark, json.dumps({"format": FORMAT, "repo": repo, "revision": info.sha}) + "\n")
            path = _move_in(staged, run, choice)
    say(f"Saved in {path}")
    return path


def published_agents() -> list[tuple[str, str]]:
    """The algorithm and env of each."""
    with hub.client(PUBLISHER) as api:
        names = [model.id.partition("/")[2] for model in api.list_models(author=PUBLISHER)]
    return [(match[1], match[2]) for name in names if (match := re.fullmatch(r"(\w+)-(.+-v\d+)", name))]


def _in_the_way(run: RunFolder, exp_id: int) -> list[Path]:
    if exp_id == -1:
        return [path for path in (run.config.parent, run.final_model) if path.exists()]
    return [path for number, path in numbered_folders(run.path, run.env_name) if number == exp_id != 0]


def _arrange(model: Path, files: dict[str, Path], run: RunFolder, choice: PlaySpec, repo: str) -> None:
    run.config.parent.mkdir(parents=True)
    with blame(f"{repo}: {model.name}"):
        open_archive(model).close()
    shutil.copyfile(model, run.final_model)
    write_text(run.flags, yaml.safe_dump({"algo": choice.algo, "env": choice.env, "env_kwargs": None}))
    for name, target in {layout.CONFIG: run.config, layout.FLAGS: run.flags, layout.NORMALIZER: run.normalizer}.items():
        if name in files:
            shutil.copyfile(files[name], target)
    if layout.METRICS in files:
        with blame(f"{repo}: {layout.METRICS}"), open_archive(files[layout.METRICS]) as archive:
            # Only scores, so that nothing in there can pass for our own records or state.
            archive.extractall(run.path, [name for name in archive.namelist() if layout.is_score_file(name)])


def _move_in(staged: RunFolder, run: RunFolder, choice: PlaySpec) -> Path:
    for path in _in_the_way(run, choice.exp_id) if choice.force else ():
        aside = path.rename(path.with_name(f"{path.name}.replaced-{time.time_ns()}"))
        make_printer(choice.verbose)(f"Moved {path} to {aside}")
    if choice.exp_id == -1:
        staged.config.parent.rename(run.config.parent)
        staged.final_model.rename(run.final_model)
        return run.path
    if choice.exp_id:
        return staged.path.rename(run.path / f"{run.env_name}_{choice.exp_id}")
    return staged.path.replace(claim_folder(run.path, run.env_name))
