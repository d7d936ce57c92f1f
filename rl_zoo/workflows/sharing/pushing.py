"""Carries out `push_to_hub`: it packages an agent, and uploads it or, in a dry run, copies it to a folder."""

import tempfile
from pathlib import Path

from rl_zoo.config.spec import PlaySpec
from rl_zoo.console import make_printer
from rl_zoo.errors import InputError, blame
from rl_zoo.runs import repo as layout
from rl_zoo.saving.hub import client as hub
from rl_zoo.workflows.playing import frames
from rl_zoo.workflows.playing.loading import load_agent
from rl_zoo.workflows.sharing.packaging import copy_file, package_agent

# The model card of a dry run names this in place of an organisation, if none was given.
_PLACEHOLDER_ORGANIZATION = "ORG"


def push(spec: PlaySpec) -> None:
    """Publish the agent that `spec` names. The destination is checked first, since packaging takes a while."""
    echo = make_printer(spec.verbose)
    dry_run_folder = Path(spec.dry_run).expanduser() if spec.dry_run else None
    if dry_run_folder:
        _check_empty(dry_run_folder)
    elif not spec.organization:
        raise InputError("--organization is required: your user name on the Hub, or an organisation's")
    else:
        hub.check_token()

    frames.prepare_to_render()
    agent = load_agent(spec)
    algo, env_id = agent._saved.trained_as
    repo = hub.repo_id(spec.organization or _PLACEHOLDER_ORGANIZATION, spec.repo_name or hub.model_name(algo, env_id))
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch)
        package_agent(agent, spec, repo, package)
        if dry_run_folder:
            with blame("--dry-run"):
                _copy(package, dry_run_folder)
            echo(f"Wrote {repo} to {dry_run_folder}")
        else:
            url = _upload(package, repo, spec.commit_message)
            echo(f"Pushed to {url}")


def _check_empty(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or any(folder.iterdir()):
        raise InputError(f"--dry-run: {folder} is not an empty folder")


def _copy(package: Path, folder: Path) -> None:
    """Copy all files of the package into the empty `folder`, or else none."""
    folder.mkdir(parents=True, exist_ok=True)
    names = [file.name for file in package.iterdir()]
    try:
        for name in names:
            copy_file(package / name, folder / name)
    except BaseException:
        for name in names:
            (folder / name).unlink(missing_ok=True)
        raise


def _upload(package: Path, repo: str, commit_message: str) -> str:
    """Create the repo if need be, upload the package in one commit, and return the repo's URL."""
    with hub.connect(repo, for_writing=True) as api:
        url = hub.retrying(api.create_repo, repo, exist_ok=True)
        hub.retrying(
            api.upload_folder,
            repo_id=repo,
            folder_path=package,
            commit_message=commit_message,
            delete_patterns=list(layout.OPTIONAL),  # Those of an earlier push would pass for this agent's.
        )
    return url
