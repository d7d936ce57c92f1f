"""Ends a command with one short message and an exit status, instead of a traceback."""

import os
import select
import signal
import sys
import sysconfig
import traceback
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import NoReturn, Protocol

from rl_zoo.console import warn_once
from rl_zoo.errors import InputError, Stopped, TrainingError, describe, without_passwords
from rl_zoo.workflows.training.signals import raising_signals

_STATUS_FAILURE = 1
_STATUS_BAD_INPUT = 2
_STDOUT_DESCRIPTOR = 1


class EntryPoint(Protocol):
    """A command as a function. Without `argv`, it reads the command line of the process."""

    def __call__(self, argv: Sequence[str] | None = None) -> None: ...


def command(body: Callable[[Sequence[str]], None]) -> EntryPoint:
    """Make an entry point of `body`, which takes the words after the command's name.

    The entry point returns if all goes well. Otherwise it prints a message and exits: with 2 for bad input, with 1 for
    a failure, and with 128 plus the signal's number after a signal.
    """

    @wraps(body)
    def entry_point(argv: Sequence[str] | None = None) -> None:
        if argv is None:
            argv = sys.argv[1:]
        _hide_passwords_in_argv()
        _make_working_directory_importable()
        warn_once.cache_clear()
        try:
            # As an exception, a signal lets the command remove what it has half written. A handler of ours also keeps
            # out SDL, which would otherwise take SIGTERM for itself as soon as an env renders.
            with raising_signals():
                body(argv)
            sys.stdout.flush()  # If the reader has gone, that has to show here rather than as Python exits.
        except (Exception, KeyboardInterrupt) as error:
            # The error may have come before `argv` was parsed, so this looks for `--debug` and its abbreviations.
            _exit_after(error, show_traceback=any(word in ("--deb", "--debu", "--debug") for word in argv))

    return entry_point


def _hide_passwords_in_argv() -> None:
    """Mask the passwords in the process's command line, since run folders and W&B keep a copy of it."""
    for words in (sys.argv, sys.orig_argv):
        words[:] = [without_passwords(word) for word in words]


def _make_working_directory_importable() -> None:
    """Let the `rl_zoo` script find a user's modules in the working directory, as `python -m` does."""
    working_directory = str(Path.cwd())
    if "" not in sys.path and working_directory not in sys.path:
        sys.path.append(working_directory)


def _exit_after(error: BaseException, show_traceback: bool) -> NoReturn:
    is_cut_off = isinstance(error, BrokenPipeError) and _stdout_has_no_reader()
    try:
        sys.stdout.flush()
    except OSError:
        # What is still buffered must go nowhere, or Python complains as it exits, and changes the status to 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT_DESCRIPTOR)
    if is_cut_off:  # This is how `| head` ends a command.
        sys.exit(128 + signal.SIGPIPE)
    if show_traceback:
        print(without_passwords("".join(traceback.format_exception(error))), end="", file=sys.stderr)
    status, message = _status_and_message(error)
    notes = getattr(error, "__notes__", ())
    print(message, *notes, sep="\n", file=sys.stderr)
    sys.exit(status)


def _stdout_has_no_reader() -> bool:
    poll = select.poll()
    poll.register(_STDOUT_DESCRIPTOR, select.POLLERR)
    return bool(poll.poll(0))


def _status_and_message(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        stop = error if isinstance(error, Stopped) else Stopped(signal.SIGINT)
        return stop.exit_status, f"rl_zoo: {stop}"
    if isinstance(error, InputError):
        return _STATUS_BAD_INPUT, f"error: {describe(error)}"
    if isinstance(error, TrainingError):
        return _STATUS_FAILURE, f"error: {describe(error)}"
    frame = _likeliest_faulty_frame(error)
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    return _STATUS_FAILURE, f"error: {describe(error)} (at {place}; --debug shows the traceback)"


def _likeliest_faulty_frame(error: BaseException) -> traceback.FrameSummary:
    """Return the innermost frame of the traceback that is in the user's own code, or else the innermost of all."""
    our_package = str(Path(__file__).parents[1])
    library_folders = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), our_package)
    frames = traceback.extract_tb(error.__traceback__)
    for frame in reversed(frames):
        if not frame.filename.startswith(library_folders):
            return frame
    return frames[-1]
