"""Carries out `runs prune`, which frees the space of files that a run no longer needs."""

import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rl_zoo.config.spec import ListSpec
from rl_zoo.console import warn
from rl_zoo.errors import InputError
from rl_zoo.runs.files import sha256_of, writing
from rl_zoo.runs.finding import find_runs, find_studies
from rl_zoo.runs.folder import AGENT_MEMBER, RunFolder
from rl_zoo.runs.listing import Summary, filtered, log_folder, summarise
from rl_zoo.runs.lock import locked
from rl_zoo.runs.record import FIRST_WEIGHTS_KEY
from rl_zoo.runs.study_folder import StudyFolder
from rl_zoo.text_tables import aligned_table
from rl_zoo.workflows.managing.columns import format_size

_STATE = "resume state"
_CHECKPOINTS = "checkpoints"
_TRIAL_MODELS = "trial models"
_LOSSES = {
    _STATE: "Without its resume state, a finished run cannot be given a larger budget.",
    _CHECKPOINTS: "Without its checkpoints, record_training has less to show of a run.",
    _TRIAL_MODELS: "A trial keeps its settings and scores, and the winner of a study keeps its models.",
}


class Offer(NamedTuple):
    """Files of one kind that `run` can do without. They are listed under `owner`: the run, or its study."""

    owner: Path
    run: RunFolder
    summary: Summary
    kind: str
    files: list[Path]

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


def prune(options: ListSpec) -> None:
    """List what could be freed, and with `options.yes`, delete it."""
    offers = find_offers(options)
    if not offers:
        print("Nothing to prune")
        return
    print(_table(offers))
    if options.yes:
        print(f"Freed {format_size(sum(map(_delete, offers)))}")
        return
    print(*(loss for kind, loss in _LOSSES.items() if any(offer.kind == kind for offer in offers)), sep="\n")
    print(f"This would free {format_size(sum(offer.size for offer in offers))}. Nothing is deleted without --yes")


def find_offers(options: ListSpec) -> list[Offer]:
    root = log_folder(options)
    runs = {run: summarise(run) for run in find_runs(root)}
    studies = {study: {run: summarise(run) for run in study.all_runs()} for study in find_studies(root)}
    trials = {run: summary for runs_of_study in studies.values() for run, summary in runs_of_study.items()}
    summaries = list((runs | trials).values())

    offers: list[Offer] = []
    for run, summary in runs.items():
        if run not in trials:
            offers += _offers_of_run(run, summary, options.kept_checkpoints)
    for study, runs_of_study in studies.items():
        offers += _offers_of_study(study, runs_of_study)

    starts = _StartingModels(summaries)
    chosen = {summary["path"] for summary in filtered(summaries, options)}
    offers = [
        offer._replace(files=[file for file in _without_linked(offer) if file not in starts])
        for offer in offers
        if offer.summary["path"] in chosen
    ]
    return [offer for offer in offers if offer.files]


def _offers_of_run(run: RunFolder, summary: Summary, n_kept: int) -> Iterator[Offer]:
    """A run that is live, or that is not ours, has nothing to offer."""
    if not run.record.is_file() or summary.get("status") in ("running", "unknown"):
        return
    if summary.get("status") == "finished" and run.final_model.is_file():
        yield Offer(run.path, run, summary, _STATE, [run.state(steps) for steps in run.state_steps()])
    else:
        n_kept = max(n_kept, 1)  # It may be the newest model that the run has.
    checkpoints = list(filter(_is_our_model, map(run.checkpoint, run.checkpoint_steps())))
    yield Offer(run.path, run, summary, _CHECKPOINTS, checkpoints[: max(len(checkpoints) - n_kept, 0)])


def _offers_of_study(study: StudyFolder, runs: dict[RunFolder, Summary]) -> Iterator[Offer]:
    """Only a study that is at rest, and whose winner is known, has something to offer."""
    winner = study.best_trial()
    # The lock of a worker on another machine may not show here, but the status of its run does.
    is_live = study.is_being_searched() or any(summary.get("status") == "running" for summary in runs.values())
    if winner is None or is_live:
        return
    winners_folders = [study.trial(winner), study.confirmation(winner)]
    for run, summary in runs.items():
        if run.record.is_file() and not any(map(run.path.is_relative_to, winners_folders)):
            models = [run.final_model, run.best_model, *map(run.checkpoint, run.checkpoint_steps())]
            yield Offer(study.path, run, summary, _TRIAL_MODELS, list(filter(_is_our_model, models)))


class _StartingModels:
    """The models that runs have started from with `-i`, which `--like` needs."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self._paths: set[Path] = set()
        self._checksums: set[str] = set()  # They find a model whose folder has been moved since.
        for summary in summaries:
            with suppress(KeyError, TypeError):
                self._paths.add(Path(summary["settings"]["trained_agent"]).resolve())
                self._checksums.add(summary["requested"][FIRST_WEIGHTS_KEY])
        self._names = {path.name for path in self._paths}

    def __contains__(self, file: Path) -> bool:
        return file.resolve() in self._paths or (file.name in self._names and sha256_of(file) in self._checksums)


def _is_our_model(path: Path) -> bool:
    """SB3's own `CheckpointCallback` gives its files the names that ours have."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return AGENT_MEMBER in archive.namelist()
    return False


def _without_linked(offer: Offer) -> list[Path]:
    """A link is the user's doing, and so is whatever lies behind one, or is what a link in the run points to."""
    targets = {os.path.realpath(path) for path in offer.run.path.iterdir() if path.is_symlink()}
    files = []
    for file in offer.files:
        path_without_links = offer.owner.resolve() / file.relative_to(offer.owner)
        if file.resolve() == path_without_links and str(path_without_links) not in targets:
            files.append(file)
    return files


def _delete(offer: Offer) -> int:
    """Delete under the run's lock, unless it has been resumed since it was looked at. Return the bytes freed."""
    try:
        with locked(offer.run, is_new=False):
            if summarise(offer.run).get("resumes") != offer.summary.get("resumes"):
                raise InputError(f"{offer.run.path} has been resumed")
            size = offer.size
            for file in offer.files:
                with writing(file):
                    file.unlink()
            return size
    except InputError as error:
        warn(f"{error}, so it keeps its {offer.kind}")
        return 0


def _table(offers: Sequence[Offer]) -> str:
    rows = [["Folder", "What", "Files", "Size"]]
    by_row: dict[tuple[Path, str], list[Offer]] = {}
    for offer in offers:
        by_row.setdefault((offer.owner, offer.kind), []).append(offer)
    for (owner, kind), group in by_row.items():
        n_files = sum(len(offer.files) for offer in group)
        rows.append([str(owner), kind, f"{n_files:,}", format_size(sum(offer.size for offer in group))])
    return aligned_table(rows, number_columns=[2, 3])
