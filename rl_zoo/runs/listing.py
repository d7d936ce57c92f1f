"""Sums up the runs under a folder. To stay quick with thousands, it reads little more than each `run.json`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from rl_zoo.config.spec import ListSpec
from rl_zoo.errors import InputError, describe
from rl_zoo.runs.finding import find_runs, matching_names
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import status_of
from rl_zoo.runs.record import RunRecord, read_stored_record

Summary: TypeAlias = dict[str, Any]
"""What `runs --json` prints for a run: its `run.json` as stored, with its real `status`, its `path`, the `score` of its
latest evaluation, its `size` in bytes, and `seconds_left`."""


def list_runs(options: ListSpec) -> list[Summary]:
    """Summarise each run under `options.folder` that passes the filters of `options`."""
    return filtered([summarise(run) for run in find_runs(log_folder(options))], options)


def log_folder(options: ListSpec) -> Path:
    root = Path(options.folder).expanduser()
    if not root.is_dir():
        raise InputError(f"--folder: there is no folder {root}")
    return root


def summarise(run: RunFolder) -> Summary:
    seconds_left = None
    try:
        summary = read_stored_record(run.record)
    except FileNotFoundError:
        summary = {"status": status_of(run, None), "algo": run.algo, "env": run.env_name}
    except (OSError, ValueError, TypeError) as error:
        problem = f"run.json cannot be read: {describe(error)}"
        summary = {"status": "unknown", "algo": run.algo, "env": run.env_name, "error": problem}
    else:
        # A record with other fields than ours, such as a later release may write, is listed as it is.
        with suppress(OSError, ValueError, TypeError, AttributeError):
            record = RunRecord.from_stored(summary)
            summary["status"] = status_of(run, record)
            if summary["status"] == "running":
                seconds_left = _seconds_left(record)
    score = summary["last_mean_reward"] if "last_mean_reward" in summary else _last_score_on_disk(run)
    return summary | {"path": str(run.path), "score": score, "size": size_of(run.path), "seconds_left": seconds_left}


def filtered(summaries: Sequence[Summary], options: ListSpec) -> list[Summary]:
    """Keep the runs that pass the filters of `options`. Names of algorithms and envs match as they do in a report."""
    kept = [
        summary
        for summary in summaries
        if options.status in (None, summary.get("status"))
        and options.name in (None, summary.get("name"))
        and set(options.tag) <= set(summary.get("tags") or ())
    ]
    for key, queries in (("algo", options.algo), ("env", options.env)):
        if queries:
            names = {str(summary.get(key)) for summary in summaries}
            wanted = {name for query in queries for name in matching_names(query, names)}
            kept = [summary for summary in kept if str(summary.get(key)) in wanted]
    return kept


def size_of(path: Path | str) -> int:
    """The bytes of all files under `path`. Links are not followed, and a file that goes away meanwhile counts as 0."""
    total = 0
    with suppress(OSError), os.scandir(path) as entries:
        for entry in entries:
            with suppress(OSError):
                is_folder = entry.is_dir(follow_symlinks=False)
                total += size_of(entry.path) if is_folder else entry.stat(follow_symlinks=False).st_size
    return total


def _seconds_left(record: RunRecord) -> int | None:
    """At the run's mean speed so far, evaluations included."""
    if not record.timesteps:
        return None
    seconds_per_step = (record.training_seconds + record.evaluation_seconds) / record.timesteps
    return round(max(record.total_timesteps - record.timesteps, 0) * seconds_per_step)


def _last_score_on_disk(run: RunFolder) -> float | None:
    """For a run of RL Zoo or of release 0.1."""
    if not run.evaluations.is_file():
        return None
    from rl_zoo.runs.scores import read_evaluations  # NumPy takes longer to import than a listing does.

    with suppress(InputError):
        evaluations = read_evaluations(run.evaluations)
        if evaluations:
            return evaluations[max(evaluations)].mean_reward
    return None
