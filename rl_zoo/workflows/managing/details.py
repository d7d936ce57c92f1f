"""Carries out `runs show` and `runs diff`. The dashboard shows the same facts."""

import difflib
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rl_zoo.config.export import flattened, without_unset
from rl_zoo.errors import InputError, blame
from rl_zoo.runs.finding import is_run
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.listing import Summary, summarise
from rl_zoo.runs.reading import read_run
from rl_zoo.runs.run_data import RunData
from rl_zoo.runs.source import changed_files, latest_copies
from rl_zoo.text_tables import aligned_table, printable
from rl_zoo.workflows.managing.columns import COLUMNS, format_duration

_UNSET = "(not set)"
_EVALUATIONS_SHOWN = 10


def open_run(path: str | Path) -> RunData:
    """Read the run in the folder `path`, ours or RL Zoo's."""
    folder = RunFolder.at(Path(path).expanduser())
    if not is_run(folder.path):
        raise InputError(f"{path} is not a run folder; `rl_zoo runs` lists them")
    with blame("cannot read the run"):
        return read_run(folder)


def run_details(run: RunData) -> Summary:
    """What `runs show --json` prints: the run's item of `runs --json`, and more."""
    evaluations = [
        {"timesteps": step, "mean_reward": scores.mean_reward, "std_reward": scores.std_reward}
        for step, scores in run.evaluations.items()
    ]
    details = {"seed": run.seed, "timesteps": run.timesteps, "settings": {"hp": run.hyperparams}}
    details |= summarise(run.folder)
    return details | {"evaluations": evaluations, "models": [path.name for path in models_of(run.folder)]}


def models_of(folder: RunFolder) -> list[Path]:
    checkpoints = map(folder.checkpoint, folder.checkpoint_steps())
    return [path for path in (folder.final_model, folder.best_model, *checkpoints) if path.is_file()]


def overview(run: RunData) -> dict[str, str]:
    """The main facts of a run, in words, under their titles. What is unknown is left out."""
    details = run_details(run)
    keys = ("algo", "env", "status", "steps", "done", "left", "speed", "reward", "score", "best", "seed", "started")
    columns = [COLUMNS[key] for key in (*keys, "size", "name", "tags", "note")]
    facts = {column.title: column.text_of(details) for column in columns if column.value_of(details) is not None}
    record = run.record
    if record is None:
        return facts | {"Trained with": "RL Baselines3 Zoo"}
    commit = record.git_commit and record.git_commit + (", with changes" if record.git_dirty else "")
    resumes = [
        f"at step {resume['timesteps']:,}" + "".join(f", {reason}" for reason in resume["inexact_because"])
        for resume in record.resumes
    ]
    more = {
        "Error": record.error,
        "Trained for": format_duration(record.training_seconds + record.evaluation_seconds),
        "Machine": f"{record.host}, {record.device}, num_threads {record.num_threads}",
        "Core": record.core,
        "Repeats": record.like,
        "Started from": record.parent_run,
        "Resumed": "; ".join(resumes),
        "Git commit": commit,
        "Own code": ", ".join(f"{name} ({digest})" for name, digest in (run.code or {}).items()),
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
    }
    return facts | {title: text for title, text in more.items() if text}


def commands_for(run: RunData) -> dict[str, str]:
    """The commands that suit the run as it now is, under what each does."""
    commands: dict[str, list[str]] = {}
    if models_of(run.folder):
        commands |= {"Watch": ["enjoy"], "Score": ["evaluate"], "Film": ["record_video"]}
    if run.record and run.status not in ("running", "finished") and run.folder.state_steps():
        commands["Resume"] = ["train", "--resume"]
    if run.record:
        commands["Repeat"] = ["train", "--like"]
    return {
        purpose: shlex.join(["python", "-m", f"rl_zoo.{name}", *flags, str(run.path)])
        for purpose, (name, *flags) in commands.items()
    }


def describe_run(run: RunData) -> str:
    """The text of `runs show`."""
    evaluations = [[f"{step:,}", str(scores)] for step, scores in run.evaluations.items()]
    hyperparams = flattened(without_unset(run.hyperparams))
    sections: dict[str, Sequence[Sequence[str]]] = {
        str(run.path): list(overview(run).items()),
        "Hyperparameters": [[key, str(value)] for key, value in hyperparams.items()],
        "Latest evaluations": evaluations[-_EVALUATIONS_SHOWN:],
        "Models": [[path.name] for path in models_of(run.folder)],
        "Commands": list(commands_for(run).items()),
    }
    return "\n\n".join(
        f"{printable(title)}\n{aligned_table(rows, indent=2)}" for title, rows in sections.items() if rows
    )


def differences(first: RunData, second: RunData) -> dict[str, dict[str, list[Any]]]:
    """What `runs diff --json` prints: under `settings`, `versions` and `source`, both values of all that differs."""
    changed = changed_files(first.code, second.code)
    return {
        "settings": _differing(all_settings(first), all_settings(second)),
        "versions": _differing(versions_of(first), versions_of(second)),
        "source": {name: [(run.code or {}).get(name) for run in (first, second)] for name in changed},
    }


def describe_differences(first: RunData, second: RunData) -> str:
    """The text of `runs diff`."""
    found = differences(first, second)
    rows = [["", str(first.path), str(second.path)]]
    for part in found.values():
        rows += [[key, *(_UNSET if value is None else str(value) for value in values)] for key, values in part.items()]
    blocks = [aligned_table(rows) if len(rows) > 1 else "The runs have the same settings, versions and code"]
    blocks += [f"The code of {run.path} was not recorded" for run in (first, second) if run.code is None]
    blocks += [code_diff(first, second, name) for name in found["source"]]
    return "\n\n".join(filter(None, blocks))


def code_diff(first: RunData, second: RunData, name: str) -> str:
    """A unified diff of the two runs' copies of the file `name`."""
    (old_path, old), (new_path, new) = _copy_of(first, name), _copy_of(second, name)
    lines = difflib.unified_diff(old, new, str(old_path), str(new_path), lineterm="")
    return "\n".join(map(printable, lines))


def all_settings(run: RunData) -> dict[str, Any]:
    """The hyperparameters and the options of a run, in one flat mapping."""
    if run.record is None:
        return flattened({"algo": run.algo, "env": run.env, "seed": run.seed, **without_unset(run.settings)})
    record = run.record
    options = {key: value for key, value in record.settings.items() if key not in ("hp", "live")}
    as_used = {key: getattr(record, key) for key in ("algo", "env", "seed", "core", "vec_env", "device", "num_threads")}
    return flattened(without_unset(run.hyperparams) | without_unset(options) | as_used)


def versions_of(run: RunData) -> dict[str, Any]:
    if run.record is None:
        return {}
    return run.record.versions | {"git_commit": run.record.git_commit, "git_dirty": run.record.git_dirty}


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, list[Any]]:
    pairs = ((key, [first.get(key), second.get(key)]) for key in {**first, **second})
    return {key: values for key, values in pairs if values[0] != values[1]}


def _copy_of(run: RunData, name: str) -> tuple[Path, list[str]]:
    """The run's copy of a file, and its lines. A name that leads out of the run's folder has none."""
    assert run.record is not None
    path = latest_copies(run.folder, run.record) / name
    if not path.is_file() or not path.resolve().is_relative_to(run.path.resolve()):
        return path, []
    return path, path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
