"""Finds the earlier try that a named job continues.

A run is a job's own if it has the job's name, budget and first weights, and settings with which the job could resume
it. That leaves other options free, so that an experiment can go on with another `--device`. An option that the command
sweeps is not free, however, or `-m kernels=true,false` would be one run.

A run's saved settings do not always show which job it was: `core=auto,sb3` may come to `sb3` twice. So `run.json` also
has `requested`, with the swept and the automatic options as they were asked for, and a checksum of `-i`'s model file.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rl_zoo.config.export import ExportedSpec, export_option, export_spec, first_difference
from rl_zoo.config.resolve import ResolvedRun, with_policy
from rl_zoo.config.roles import Role, roles_of
from rl_zoo.config.spec import RunSpec, options_with_role
from rl_zoo.console import warn
from rl_zoo.errors import InputError
from rl_zoo.runs.files import numbered_folders, sha256_of
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.record import FIRST_WEIGHTS_KEY, RunRecord
from rl_zoo.runs.source import changed_files, hashes_of, latest_hashes
from rl_zoo.workflows.training.users_code import source_of


class EarlierRuns:
    """The runs on disk, as the jobs of one name see them. `requests` are those jobs' specs, as they were asked for."""

    def __init__(self, requests: Sequence[RunSpec]) -> None:
        # For each option that differs among the jobs, the `repr` of each of its values in `run.json`.
        self._swept: dict[str, set[str]] = {}
        for name in roles_of(RunSpec):
            request_by_value = {getattr(request, name): request for request in requests}
            if len(request_by_value) > 1:
                self._swept[name] = {repr(export_option(request, name)) for request in request_by_value.values()}
        # Each file is read once, however many jobs look at it.
        self._records: dict[Path, RunRecord] = {}
        self._checksums: dict[str, str] = {}

    def with_request(self, resolved: ResolvedRun, request: RunSpec) -> ResolvedRun:
        """Return `resolved` with the marks by which its run will be recognised."""
        requested = {name: export_option(request, name) for name in (*self._swept, *resolved.automatic)}
        if request.trained_agent and not resolved.resume:
            requested[FIRST_WEIGHTS_KEY] = self._checksum(request.trained_agent)
        return replace(resolved, requested=requested)

    def continuing(self, resolved: ResolvedRun) -> ResolvedRun:
        """Return the run to train: that in the folder of the job's earlier try if there is one, or else a new one."""
        spec = resolved.spec
        wanted = export_spec(spec)
        runs = dict(self._runs_named_like(spec))

        tries = [
            path
            for path, record in runs.items()
            if self._agrees_on("seed", record, resolved, wanted) and self._is_sibling(record, resolved, wanted)
        ]
        tries = _without_outdated(tries, runs, resolved)
        if tries:
            # An earlier sweep may have left several. Of those that fit equally well, `min` takes the latest.
            path = min(tries, key=lambda path: _count_free_differences(runs[path], wanted))
            return replace(resolved, spec=_with_choices_of(runs[path], resolved), resume=path)

        # A seed that has not begun takes the core of the others, or a report would not pool them.
        for record in runs.values():
            if self._is_sibling(record, resolved, wanted):
                return replace(resolved, spec=replace(_with_choices_of(record, resolved), seed=spec.seed))
        return resolved

    def _runs_named_like(self, spec: RunSpec) -> Iterator[tuple[Path, RunRecord]]:
        """Yield the folder and the record of each run with this algorithm, env and name, the latest first."""
        algo_folder = Path(spec.log_folder).expanduser() / spec.algo
        for _, path in reversed(numbered_folders(algo_folder, folder_name(spec.env))):
            if path not in self._records:
                with suppress(InputError):  # It is RL Zoo's, or was killed before it had a record.
                    self._records[path] = RunRecord.read(RunFolder.of(path, spec.env).record)
            record = self._records.get(path)
            if record is not None and record.name == spec.name:
                yield path, record

    def _is_sibling(self, record: RunRecord, resolved: ResolvedRun, wanted: ExportedSpec) -> bool:
        """Tell whether `record` is of the job's own run, or of one that differs from it only in the seed."""
        if record.total_timesteps != resolved.spec.hp.n_timesteps or record.settings["live"] != wanted["live"]:
            return False
        left_open = {name: record.settings[name] for name in ("seed", *resolved.automatic)}
        if first_difference(record.settings, wanted | left_open):
            return False
        if not _has_same_first_weights(record, resolved):
            return False
        return all(self._agrees_on(name, record, resolved, wanted) for name in self._swept if name != "seed")

    def _agrees_on(self, name: str, record: RunRecord, resolved: ResolvedRun, wanted: ExportedSpec) -> bool:
        """Tell whether the run of `record` could be the job's own, as far as the option `name` goes."""
        saved = record.settings.get(name)
        asked_for = record.requested.get(name, saved)
        if repr(asked_for) in self._swept.get(name, ()):  # Some job of this command asks for just that.
            return asked_for == resolved.requested[name]
        return saved == wanted[name] or name in resolved.automatic

    def _checksum(self, model_file: str) -> str:
        if model_file not in self._checksums:
            self._checksums[model_file] = sha256_of(Path(model_file))
        return self._checksums[model_file]


def _without_outdated(tries: list[Path], runs: Mapping[Path, RunRecord], resolved: ResolvedRun) -> list[Path]:
    """Keep the tries with the present code, or else those that are unfinished, which go on with a warning."""
    present = hashes_of(source_of(resolved))
    changes = {path: changed_files(latest_hashes(runs[path]), present) for path in tries}
    kept = [path for path in tries if not changes[path]] or [path for path in tries if runs[path].status != "finished"]
    if tries and not kept:
        warn(f"{', '.join(changes[tries[0]])} has changed since {tries[0]} finished, so that run is trained anew")
    return kept


def _has_same_first_weights(record: RunRecord, resolved: ResolvedRun) -> bool:
    if FIRST_WEIGHTS_KEY in record.requested:
        return record.requested[FIRST_WEIGHTS_KEY] == resolved.requested.get(FIRST_WEIGHTS_KEY)
    # The run began without `-i`, or with release 0.1, which kept only the path.
    return record.settings["trained_agent"] == resolved.spec.trained_agent


def _count_free_differences(record: RunRecord, wanted: ExportedSpec) -> int:
    """Count the options of rounding and hardware that would change if the job continued the run of `record`."""
    names = options_with_role(Role.ROUNDING, Role.HARDWARE)
    return sum(record.requested.get(name, record.settings.get(name)) != wanted[name] for name in names)


def _with_choices_of(record: RunRecord, resolved: ResolvedRun) -> RunSpec:
    """Return the job's spec, with what was left to us settled as it was for the run of `record`."""
    spec = with_policy(resolved.spec, record.settings["hp"]["policy"])
    return replace(spec, **{name: record.settings[name] for name in resolved.automatic})
