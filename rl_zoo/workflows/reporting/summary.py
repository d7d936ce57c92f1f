"""Summarises the scores of an experiment's runs in a few lines, for the end of its output."""

from collections.abc import Sequence
from pathlib import Path

from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.reading import read_run
from rl_zoo.workflows.reporting.final_scores import score_groups
from rl_zoo.workflows.reporting.grouping import FoundRun, Group
from rl_zoo.workflows.reporting.labels import compare
from rl_zoo.workflows.reporting.statistics import describe_mean


def summary(paths: Sequence[Path]) -> str:
    """A line for each group of the runs in `paths`, with its mean across seeds, and one for each run left out."""
    runs = [read_run(RunFolder.at(path)) for path in paths]
    comparison = compare(FoundRun(run) for run in runs)
    if all(run.evaluations for run in runs):
        title = "Final evaluations"
        score_groups(comparison, "results", max_timesteps=None)
    else:
        title = "Last training episodes"
        score_groups(comparison, "training", max_timesteps=None)

    lines = [f"{title}, mean across seeds and 95% interval:"]
    lines += [f"  {group.label} on {group.env}: {_describe_scores(group)}" for group in comparison.groups]
    lines += [f"  {note.what}: {note.why}" for note in comparison.notes]
    return "\n".join(lines)


def _describe_scores(group: Group) -> str:
    if not group.scores:
        return "no data"
    noun = "run" if len(group.scores) == 1 else "runs"
    return f"{describe_mean(group.scores)} over {len(group.scores)} {noun}"
