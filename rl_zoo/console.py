"""What a command shows while it works: messages and the progress bar."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Say = Callable[[str], None]
ShowProgress = Callable[[int, str], None]


def make_printer(verbose: int) -> Say:
    return (lambda text: print(text, flush=True)) if verbose else (lambda text: None)


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr, flush=True)


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")))


def on_terminal() -> bool:
    return sys.stdout.isatty() and sys.stderr.isatty()


@contextmanager
def progress_bar(total: int, enabled: bool, done: int = 0) -> Iterator[ShowProgress]:
    """Yields a function of the steps done and a few words to show beside them."""
    columns = (
        TaskProgressColumn(),
        BarColumn(bar_width=None),
        TextColumn("{task.completed:,}/{task.total:,}"),
        TextColumn("{task.description}", markup=False),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    # Drawn when told to: a refresh thread would compete with training for the interpreter.
    bar = Progress(
        *columns,
        console=Console(stderr=True),
        auto_refresh=False,
        expand=True,
        redirect_stdout=sys.stdout.isatty(),
        speed_estimate_period=300,
    )
    if not enabled:
        yield lambda steps, words: None
        return
    with bar:
        task = bar.add_task("", total=total, completed=min(done, total))
        yield lambda steps, words: bar.update(task, completed=min(steps, total), description=words, refresh=True)
