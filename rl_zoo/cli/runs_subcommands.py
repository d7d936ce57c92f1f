"""The subcommands of `runs`. Each takes the words after its name."""

import json
from collections.abc import Sequence

from rl_zoo.cli import runs_flags
from rl_zoo.cli.parsing import parse_options, parse_words_and_options
from rl_zoo.config.spec import ListSpec
from rl_zoo.console import warn
from rl_zoo.errors import InputError, hint
from rl_zoo.runs.annotations import annotate, check_tags
from rl_zoo.runs.run_data import RunData
from rl_zoo.text_tables import printable
from rl_zoo.workflows.managing import details, pruning


def _show(argv: Sequence[str]) -> None:
    [path], spec = parse_words_and_options(runs_flags.SHOW, ListSpec, argv, n_words=1)
    run = details.open_run(path)
    print(json.dumps(details.run_details(run)) if spec.json else details.describe_run(run))


def _diff(argv: Sequence[str]) -> None:
    paths, spec = parse_words_and_options(runs_flags.DIFF, ListSpec, argv, n_words=2)
    first, second = map(details.open_run, paths)
    print(json.dumps(details.differences(first, second)) if spec.json else details.describe_differences(first, second))


def _tag(argv: Sequence[str]) -> None:
    [path, *words], spec = parse_words_and_options(runs_flags.TAG_RUN, ListSpec, argv, n_words=2, or_more=True)
    run = _our_run(path)
    tags = check_tags(words)
    if spec.remove:
        for tag in tags:
            if tag not in run.tags:
                warn(f"{run.path} has no tag {tag}{hint(tag, run.tags)}")
    record = annotate(run.folder, remove=tags) if spec.remove else annotate(run.folder, add=tags)
    print(printable(f"{run.path} has " + (f"the tags {', '.join(record.tags)}" if record.tags else "no tags")))


def _note(argv: Sequence[str]) -> None:
    [path, *words], _ = parse_words_and_options(runs_flags.NOTE, ListSpec, argv, n_words=2, or_more=True)
    run = _our_run(path)
    record = annotate(run.folder, note=" ".join(words))
    if run.record and run.record.note and run.record.note != record.note:
        print(printable(f"Its note was: {run.record.note}"))
    print(printable(f"{run.path} has " + (f"the note: {record.note}" if record.note else "no note")))


def _prune(argv: Sequence[str]) -> None:
    pruning.prune(parse_options(runs_flags.PRUNE, ListSpec, argv))


def _our_run(path: str) -> RunData:
    run = details.open_run(path)
    if run.record is None:
        raise InputError(f"{path} is a run of RL Zoo, which has no run.json to keep tags and notes in")
    return run


SUBCOMMANDS = {"show": _show, "diff": _diff, "tag": _tag, "note": _note, "prune": _prune}
