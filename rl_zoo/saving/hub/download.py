"""Downloads a repo in RL Baselines3 Zoo's layout into a run folder, which appears whole or not at all."""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import yaml

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.console import make_printer
from rl_zoo.errors import InputError, WriteError, blame
from rl_zoo.runs import repo as layout
from rl_zoo.runs.files import claim_folder, numbered_folders, write_text, writing
from rl_zoo.runs.finding import REPLACED_MARK
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import is_alive
from rl_zoo.runs.safe_zip import open_archive
from rl_zoo.saving.hub import client as hub

FORMAT = 1  # Of the file that marks a run folder as downloaded.
PUBLISHER = "sb3"  # The organisation that holds RL Baselines3 Zoo's trained agents.

# Two values of `--exp-id` are not the number of a run.
_NEXT_NUMBER = 0
_NO_RUN_FOLDER = -1  # The files go straight into the algorithm's folder.

_ALGO = re.compile(r"\w[\w-]*")
_ENV_ID = re.compile(r"\w[\w.:/-]*")
_PUBLISHED_NAME = re.compile(r"(?P<algo>\w+)-(?P<env_id>.+-v\d+)")


@dataclass(frozen=True)
class _FetchedRepo:
    """Local copies of the files that we use from one revision of a repo."""

    name: str
    revision: str | None
    model: Path
    other_files: dict[str, Path]  # By their names in the repo.


def download(spec: PlaySpec) -> Path:
    """Download the agent that `spec` names into the folder that `--exp-id` chooses, and return that folder."""
    repo = hub.repo_id(spec.organization or PUBLISHER, spec.repo_name or hub.model_name(spec.algo, spec.env))
    destination_of(spec)
    with download_cache(repo) as cache:
        fetched = _fetch(repo, spec, cache)
        return add_run(spec, partial(_arrange_as_run, fetched, spec=spec))


@contextmanager
def download_cache(repo: str) -> Iterator[Path]:
    """Yield a temporary folder for the files of `repo`."""
    with tempfile.TemporaryDirectory() as cache:
        try:
            yield Path(cache)
        except OSError as error:  # Those of the network have become `HubError` by now.
            raise WriteError(f"cannot write {repo} to {Path(cache).parent}: {error.strerror or error}") from error


def destination_of(spec: PlaySpec) -> RunFolder:
    """Return the algorithm's folder, into which the run will go, or refuse if it cannot go there."""
    if not (_ALGO.fullmatch(spec.algo) and _ENV_ID.fullmatch(spec.env)):
        raise InputError(f"{spec.algo} and {spec.env} cannot name a run folder")
    algo_folder = RunFolder.of(Path(spec.folder or RunSpec.log_folder).expanduser() / spec.algo, spec.env)
    _check_destination(algo_folder, spec)
    return algo_folder


def add_run(spec: PlaySpec, arrange: Callable[[RunFolder], None]) -> Path:
    """Have `arrange` fill a new run's folder, move that to where `spec` says, and return it."""
    algo_folder = destination_of(spec)
    # The run is put together beside its destination, on the same file system, so that a rename can move it in.
    with blame("--folder"):
        algo_folder.path.mkdir(parents=True, exist_ok=True)
        staging_folder = tempfile.TemporaryDirectory(prefix=".download-", dir=algo_folder.path)
    with staging_folder as staging_path, writing(algo_folder.path):
        staged_run = RunFolder(Path(staging_path) / "run", algo_folder.env_name)
        staged_run.config.parent.mkdir(parents=True)
        arrange(staged_run)
        if spec.force:
            _move_aside(algo_folder, spec)
        path = _move_in(staged_run, algo_folder, spec.exp_id)
    make_printer(spec.verbose)(f"Saved in {path}")
    return path


def mark_as_downloaded(run: RunFolder, repo: str, revision: str | None) -> None:
    """An agent with this mark is not trusted."""
    write_text(run.download_mark, json.dumps({"format": FORMAT, "repo": repo, "revision": revision}) + "\n")


def published_agents() -> list[tuple[str, str]]:
    """The algorithm and the env id of each agent that RL Baselines3 Zoo has published."""
    with hub.connect(PUBLISHER) as api:
        models = hub.retrying(lambda: list(api.list_models(author=PUBLISHER)))
    agents = []
    for model in models:
        _, _, repo_name = model.id.partition("/")
        match = _PUBLISHED_NAME.fullmatch(repo_name)
        if match:
            agents.append((match["algo"], match["env_id"]))
    return agents


def _paths_in_the_way(algo_folder: RunFolder, exp_id: int) -> list[Path]:
    """What exists already where the download is to go."""
    if exp_id == _NEXT_NUMBER:
        return []
    if exp_id == _NO_RUN_FOLDER:
        return [path for path in (algo_folder.config.parent, algo_folder.final_model) if path.exists()]
    return [path for number, path in numbered_folders(algo_folder.path, algo_folder.env_name) if number == exp_id]


def _check_destination(algo_folder: RunFolder, spec: PlaySpec) -> None:
    for path in _paths_in_the_way(algo_folder, spec.exp_id):
        if not spec.force:
            raise InputError(f"{path} exists; --exp-id 0 takes a new number, and --force moves it aside")
        if is_alive(RunFolder.at(path)):
            raise InputError(f"{path} is still running")


def _fetch(repo: str, spec: PlaySpec, cache: Path) -> _FetchedRepo:
    """Download the model and the files that go with it into `cache`, all from the same revision."""
    echo = make_printer(spec.verbose)
    model_file = f"{hub.model_name(spec.algo, spec.env)}.zip"
    with hub.connect(repo) as api:
        info = hub.retrying(api.model_info, repo, revision="main")
        available = {file.rfilename for file in info.siblings or ()}
        missing = sorted({model_file, layout.CONFIG} - available)
        if missing:
            raise InputError(f"{repo} has no {' and no '.join(missing)}; check --algo and --env")
        echo(f"Downloading {repo}")
        files = {}
        for name in sorted(available & {model_file, *layout.DOWNLOADED}):
            files[name] = Path(api.hf_hub_download(repo, name, revision=info.sha, cache_dir=cache))
    model = files.pop(model_file)
    return _FetchedRepo(name=repo, revision=info.sha, model=model, other_files=files)


def _arrange_as_run(fetched: _FetchedRepo, run: RunFolder, spec: PlaySpec) -> None:
    """Copy a repo's files to their places in a run folder, and mark that as downloaded."""
    with blame(f"{fetched.name}: {fetched.model.name}"):
        open_archive(fetched.model).close()  # Opening it checks that it is a safe zip.
    shutil.copyfile(fetched.model, run.final_model)

    files = fetched.other_files
    destinations = {layout.CONFIG: run.config, layout.FLAGS: run.flags, layout.NORMALIZER: run.normalizer}
    for name, destination in destinations.items():
        if name in files:
            shutil.copyfile(files[name], destination)
    if layout.FLAGS not in files:
        write_text(run.flags, yaml.safe_dump({"algo": spec.algo, "env": spec.env, "env_kwargs": None}))
    if layout.METRICS in files:
        with blame(f"{fetched.name}: {layout.METRICS}"), open_archive(files[layout.METRICS]) as archive:
            # Only scores are taken, so that nothing in there can pass for our own records or state.
            score_files = [name for name in archive.namelist() if layout.is_score_file(name)]
            archive.extractall(run.path, score_files)

    mark_as_downloaded(run, fetched.name, fetched.revision)


def _move_aside(algo_folder: RunFolder, spec: PlaySpec) -> None:
    """Rename what is in the way of the download. Nothing is ever deleted."""
    echo = make_printer(spec.verbose)
    for path in _paths_in_the_way(algo_folder, spec.exp_id):
        new_path = path.rename(path.with_name(f"{path.name}{REPLACED_MARK}{time.time_ns()}"))
        echo(f"Moved {path} to {new_path}")


def _move_in(staged_run: RunFolder, algo_folder: RunFolder, exp_id: int) -> Path:
    """Move the finished run to where `exp_id` says, and return that folder."""
    if exp_id == _NO_RUN_FOLDER:
        staged_run.config.parent.rename(algo_folder.config.parent)
        staged_run.final_model.rename(algo_folder.final_model)
        return algo_folder.path
    if exp_id == _NEXT_NUMBER:
        return staged_run.path.replace(claim_folder(algo_folder.path, algo_folder.env_name))
    return staged_run.path.rename(algo_folder.path / f"{algo_folder.env_name}_{exp_id}")
