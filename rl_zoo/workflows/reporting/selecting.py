"""Finds the runs that the flags of `report` and `plot_train` ask for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rl_zoo.config.spec import ReportSpec
from rl_zoo.errors import InputError, describe
from rl_zoo.runs.finding import find_runs, matching_names
from rl_zoo.runs.reading import read_run
from rl_zoo.workflows.reporting.grouping import Comparison, FoundRun, Note
from rl_zoo.workflows.reporting.labels import compare

_NO_DATA = "no data"


def select_runs(spec: ReportSpec) -> Comparison:
    """Read the runs under the folders of `spec`, keep those of its name, algorithms and envs, and group them."""
    notes: list[Note] = []
    runs = _read_folders(spec, notes)
    if spec.name is not None:
        runs = [run for run in runs if run.data.name == spec.name]
    runs = [run for run in runs if set(spec.tags) <= set(run.data.tags)]
    runs = _keep_matching(runs, spec.algos, lambda run: run.data.algo, notes)
    runs = _keep_matching(runs, spec.envs, lambda run: run.data.env, notes)
    if spec.min_timesteps is not None:
        runs = _keep_long_runs(runs, spec.min_timesteps, notes)
    if not runs:
        raise _no_runs_error(spec, notes)
    return compare(runs, notes)


def _read_folders(spec: ReportSpec, notes: list[Note]) -> list[FoundRun]:
    """Read each run once, even if two folders hold it. A run that cannot be read is added to `notes`."""
    if spec.labels and len(spec.labels) != len(spec.folders):
        raise InputError(f"--labels: expected one for each folder, so {len(spec.folders)}, got {len(spec.labels)}")
    labels = spec.labels or [""] * len(spec.folders)

    runs_by_path: dict[Path, FoundRun] = {}
    for folder, label in zip(spec.folders, labels, strict=True):
        root = Path(folder).expanduser()
        if not root.is_dir():
            raise InputError(f"--exp-folders: there is no folder {root}")
        for run in find_runs(root):
            try:
                runs_by_path.setdefault(run.path.resolve(), FoundRun(read_run(run), label))
            except Exception as error:
                notes.append(Note(str(run.path), f"cannot be read: {describe(error)}"))
    return list(runs_by_path.values())


def _keep_matching(
    runs: list[FoundRun], queries: Sequence[str], name_of: Callable[[FoundRun], str], notes: list[Note]
) -> list[FoundRun]:
    """Keep the runs whose name matches a query, or all without queries. A query with no match is added to `notes`."""
    if not queries:
        return runs
    names = {name_of(run) for run in runs}
    wanted_names: set[str] = set()
    for query in queries:
        matches = matching_names(query, names)
        if not matches:
            notes.append(Note(query, _NO_DATA))
        wanted_names |= matches
    return [run for run in runs if name_of(run) in wanted_names]


def _keep_long_runs(runs: list[FoundRun], min_timesteps: int, notes: list[Note]) -> list[FoundRun]:
    long_runs = []
    for run in runs:
        try:
            timesteps = run.data.timesteps
        except InputError as error:
            notes.append(Note(str(run.data.path), f"cannot be read: {error}"))
            continue
        if timesteps >= min_timesteps:
            long_runs.append(run)
        else:
            notes.append(Note(str(run.data.path), f"has only {timesteps:,} of {min_timesteps:,} steps"))
    return long_runs


def _no_runs_error(spec: ReportSpec, notes: Sequence[Note]) -> InputError:
    filters = " ".join([*spec.algos, *spec.envs, *spec.tags, spec.name or ""]).strip()
    wanted = f"runs of {filters}" if filters else "runs"
    message = f"no data: no {wanted} under {', '.join(spec.folders)}"
    # The wanted runs may be there, but unreadable.
    if notes and notes[0].why != _NO_DATA:
        message += f"; {notes[0].what} {notes[0].why}"
    return InputError(message)
