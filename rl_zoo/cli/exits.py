"""How a command ends: one short message and an exit status."""

import os
import select
import signal
import sys
import sysconfig
import traceback
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path

from rl_zoo.errors import InputError, Stopped, TrainingError, describe, without_passwords


def command(body: Callable[[Sequence[str]], None]) -> Callable[..., None]:
    """Make an entry point of `body`. It returns when done, and exits with 2, 1, 130 or 143 otherwise."""

    @wraps(body)
    def run(argv: Sequence[str] | None = None) -> None:
        argv = sys.argv[1:] if argv is None else argv
        # Run folders and W&B keep the command line.
        for words in (sys.argv, sys.orig_argv):
            words[:] = map(without_passwords, words)
        # `python -m` finds a user's modules in the working directory; the `rl_zoo` script should too.
        if not {"", str(Path.cwd())} & set(sys.path):
            sys.path.append(str(Path.cwd()))
        try:
            body(argv)
            sys.stdout.flush()
        except (Exception, KeyboardInterrupt) as error:
            if isinstance(error, BrokenPipeError) and _nobody_reads():
                sys.exit(128 + signal.SIGPIPE)
            if "--debug" in argv:
                print(without_passwords(traceback.format_exc()), end="", file=sys.stderr)
            status, message = _ending(error)
            print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
            sys.exit(status)

    return run


def _nobody_reads() -> bool:
    """As after `| head`. What is still buffered then goes nowhere, or Python would complain as it exits."""
    poll = select.poll()
    poll.register(1, select.POLLERR)
    if is_closed := bool(poll.poll(0)):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return is_closed


def _ending(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        stop = error if isinstance(error, Stopped) else Stopped(signal.SIGINT)
        return stop.exit_status, f"rl_zoo: {stop}"
    if isinstance(error, InputError | TrainingError):
        return 2 if isinstance(error, InputError) else 1, f"error: {describe(error)}"
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))
    frame = next((frame for frame in reversed(frames) if not frame.filename.startswith(libraries)), frames[-1])
    return (1, f"error: {describe(error)} (at {Path(frame.filename).name}:{frame.lineno}; --debug shows the traceback)")
