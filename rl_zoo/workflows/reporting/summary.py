"""What an experiment prints at its end."""

from collections.abc import Sequence
from pathlib import Path

from rl_zoo.runs.folder import RunFolder
from rl_zoo.workflows.reporting import grouping
from rl_zoo.workflows.reporting.reading import RunData
from rl_zoo.workflows.reporting.statistics import describe_mean


def summary(paths: Sequence[Path]) -> str:
    runs = [RunData.read(RunFolder.at(path)) for path in paths]
    comparison = grouping.Comparison(grouping.group_runs((run, "") for run in runs), [])
    has_evaluations = all(run.evaluations for run in runs)
    grouping.score(comparison, "results" if has_evaluations else "training", None)
    lines = [
        f"{'Final evaluations' if has_evaluations else 'Last training episodes'}, mean across seeds and 95% interval:"
    ]
    for group in comparison.groups:
        count = len(group.scores)
        result = f"{describe_mean(group.scores)} over {count} run{'s' * (count > 1)}" if count else "no data"
        lines.append(f"  {group.label} on {group.env}: {result}")
    return "\n".join([*lines, *(f"  {what}: {why}" for what, why in comparison.notes)])
