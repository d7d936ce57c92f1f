"""Downloads one of CleanRL's repos into a run folder, in which its agent is one of our model files."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rl_zoo.config.spec import PlaySpec, RunSpec
from rl_zoo.console import make_printer
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.finding import find_runs
from rl_zoo.runs.folder import CLEANRL_SUFFIX, RunFolder
from rl_zoo.saving.hub import client as hub
from rl_zoo.saving.hub.download import add_run, download_cache, mark_as_downloaded
from rl_zoo.saving.importers.cleanrl.converting import check_script, convert, env_in_name
from rl_zoo.saving.model_file import read_description


def downloaded_run(spec: PlaySpec) -> Path:
    """Return the run that the repo which `spec` names has become, and download it first if there is none."""
    repo = _repo_of(spec)
    for run in reversed(find_runs(Path(spec.folder or RunSpec.log_folder).expanduser())):
        with suppress(OSError, ValueError, KeyError):
            if json.loads(run.download_mark.read_bytes())["repo"] == repo:
                return run.path
    return download(spec)


def download(spec: PlaySpec) -> Path:
    """Download and convert the agent that `spec` names, and return its new run folder."""
    repo = _repo_of(spec)
    check_script(spec.exp_name or "")
    env_id = spec.stated("env") or env_in_name(repo.partition("/")[2])
    with download_cache(repo) as cache:
        with hub.connect(repo) as api:
            info = hub.retrying(api.model_info, repo, revision="main")
            name = _model_file_among([file.rfilename for file in info.siblings or ()], repo, spec.exp_name)
            make_printer(spec.verbose)(f"Downloading {repo}")
            source = Path(api.hf_hub_download(repo, name, revision=info.sha, cache_dir=cache))
        converted = cache / "converted.zip"
        with blame(f"{repo}: {name}"):
            convert(source, converted, env_id)
        description = read_description(converted)
        assert description is not None

        def arrange(run: RunFolder) -> None:
            shutil.copyfile(converted, run.final_model)
            run.write_settings(description.settings, command=f"# Trained with CleanRL, and published as {repo}")
            mark_as_downloaded(run, repo, info.sha)

        algo, env_id = description.trained_as
        return add_run(replace(spec, algo=algo, env=env_id), arrange)


def _repo_of(spec: PlaySpec) -> str:
    organization, _, name = (spec.hf_repository or f"{spec.env}-{spec.exp_name}-seed{spec.seed}").rpartition("/")
    return hub.repo_id(organization or spec.hf_entity, name)


def _model_file_among(names: list[str], repo: str, exp_name: str | None) -> str:
    models = [name for name in names if name.endswith(CLEANRL_SUFFIX) and "/" not in name]
    wanted = [name for name in models if exp_name in (None, name.removesuffix(CLEANRL_SUFFIX))]
    if len(wanted) == 1:
        return wanted[0]
    advice = f"; with --exp-name, choose among {', '.join(Path(name).stem for name in models)}" if models else ""
    raise InputError(f"{repo} has no {exp_name or 'single '}{CLEANRL_SUFFIX}{advice}")
