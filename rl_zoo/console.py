"""Shows messages, warnings and the progress bar while a command works."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, lru_cache

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from rl_zoo.repeating import repeating

Printer = Callable[[str], None]
"""A function that prints a message, or that drops it if the user asked for quiet."""

ShowProgress = Callable[[int, str], None]
"""A function that moves the progress bar to a number of steps, and shows a short status beside it."""

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
_SPEED_WINDOW_SECONDS = 300
_SECONDS_BETWEEN_REDRAWS = 2

_reword: Callable[[str], str] = str
# A line that one thread prints while another redraws a live text would leave a stale copy of that on the screen.
_drawing: AbstractContextManager[object] = nullcontext()
_listener: ContextVar[Printer] = ContextVar("listener", default=lambda text: None)


@contextmanager
def listening(listener: Printer) -> Iterator[None]:
    """Give `listener` every message and warning of the block, even those that are not printed."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def rewording(reword: Callable[[str], str]) -> Iterator[None]:
    """Pass every message and warning of the block through `reword`, in all threads."""
    global _reword
    before, _reword = _reword, reword
    try:
        yield
    finally:
        _reword = before


def make_printer(verbose: int) -> Printer:
    """Return a function that prints a message at once, or that does nothing if `verbose` is 0."""

    def print_message(text: str) -> None:
        _listener.get()(text)
        if verbose:
            with _drawing:
                print(_reword(text), flush=True)

    return print_message


def warn(text: str) -> None:
    """Print a warning to stderr, however quiet the command is."""
    _listener.get()(f"warning: {text}")
    with _drawing:
        print(f"warning: {_reword(text)}", file=sys.stderr, flush=True)


@cache
def warn_once(text: str) -> None:
    """Warn unless this command has done so already. Settings are checked for each job, and a sweep has many."""
    warn(text)


def has_display() -> bool:
    """Tell whether a window can be opened. Only Linux is expected to run without a display."""
    if sys.platform != "linux":
        return True
    return any(os.getenv(name) for name in _DISPLAY_VARIABLES)


def on_terminal() -> bool:
    """Tell whether both stdout and stderr go to a terminal, rather than to a file or a pipe."""
    return sys.stdout.isatty() and sys.stderr.isatty()


def can_show_bar() -> bool:
    """Tell whether output can be redrawn in place: on a terminal, or in a notebook."""
    return on_terminal() or Console().is_jupyter


@contextmanager
def progress_bar(total: int, enabled: bool, done: int = 0) -> Iterator[ShowProgress]:
    """Show a bar on stderr that starts at `done` of `total` steps, and yield the function that moves it.

    Unless the bar is `enabled`, that function does nothing.
    """
    if not enabled:
        yield lambda steps, status: None
        return

    bar = Progress(
        TaskProgressColumn(),
        BarColumn(bar_width=None),
        TextColumn("{task.completed:,}/{task.total:,}"),
        TextColumn("{task.description}", markup=False),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=Console(stderr=True),
        auto_refresh=False,  # A refresh thread would compete with training for the interpreter.
        expand=True,
        redirect_stdout=sys.stdout.isatty(),
        speed_estimate_period=_SPEED_WINDOW_SECONDS,
    )
    task = bar.add_task("", total=total, completed=min(done, total))
    with _showing(bar) as redraw:

        def show_progress(steps: int, status: str) -> None:
            # An on-policy run may go a little past its budget.
            bar.update(task, completed=min(steps, total), description=status)
            redraw()

        yield show_progress


@contextmanager
def _showing(bar: Progress) -> Iterator[Callable[[], None]]:
    """Show `bar`, and yield the function that draws it again."""
    if not bar.console.is_jupyter:
        with bar:
            yield bar.refresh
        return
    # In a notebook, rich would need ipywidgets, and a front end that has their JavaScript.
    from IPython.display import display

    output = display(bar.make_tasks_table(bar.tasks), display_id=True)
    yield lambda: output.update(bar.make_tasks_table(bar.tasks))


@contextmanager
def live_text(present_text: Callable[[], str], seconds_between_prints: float, prints_at_once: bool) -> Iterator[None]:
    """Keep a text current while the block lasts. Where it cannot be redrawn, print it now and then, if it is new."""
    if on_terminal():
        with redrawing(lambda: Text(present_text(), no_wrap=True, overflow="ellipsis")):
            yield
    elif Console().is_jupyter:
        from IPython.display import Pretty, display

        output = display(Pretty(present_text()), display_id=True)
        with repeating(lambda: output.update(Pretty(present_text())), _SECONDS_BETWEEN_REDRAWS, "live text"):
            yield
        output.update(Pretty(present_text()))
    else:
        print_if_new = lru_cache(maxsize=1)(lambda text: print(text, end="\n\n", flush=True))
        if prints_at_once:
            print_if_new(present_text())
        with repeating(lambda: print_if_new(present_text()), seconds_between_prints, "live text"):
            yield


@contextmanager
def redrawing(present_view: Callable[[], RenderableType]) -> Iterator[None]:
    """Keep a text or a table current on the terminal while the block lasts. Messages appear above it."""
    global _drawing
    live = Live(get_renderable=present_view, auto_refresh=False)

    def redraw() -> None:
        with _drawing:
            live.refresh()

    _drawing = threading.RLock()
    try:
        with live, repeating(redraw, _SECONDS_BETWEEN_REDRAWS, "live text"):
            yield
    finally:
        _drawing = nullcontext()
