"""The exceptions with which a command ends early, and helpers that word their messages.

`cli/exits.py` prints each as one line. An `InputError` gives exit status 2, and a `TrainingError` gives 1.
"""

import difflib
import errno
import re
import signal
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

# Every command and `rl_zoo.api` import this module before they need POSIX's signals, file locks or fork server.
if not hasattr(signal, "SIGUSR1"):
    raise ImportError("rl_zoo needs Linux or macOS; on Windows, run it in WSL, which `wsl --install` sets up")

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
"""The signals on which a run saves its state and stops."""

# For the top-level module of each optional dependency, what pip must be asked for.
_PIP_REQUIREMENTS = {
    "Box2D": '"gymnasium[box2d]"',
    "mujoco": '"gymnasium[mujoco]"',
    "gymnasium_robotics": "gymnasium-robotics",
    "highway_env": "highway-env",
    "minigrid": "minigrid",
    **dict.fromkeys(["onnx", "onnxruntime", "onnxscript"], "onnx onnxruntime onnxscript"),
    "panda_gym": "panda-gym",
    "pybullet_envs_gymnasium": "pybullet_envs_gymnasium",
    "psycopg": '"psycopg[binary]"',
    "psycopg2": "psycopg2-binary",
    "wandb": "wandb",
}
_PASSWORD_BEFORE_HOST = re.compile(r"(://[^:/\s]*:)\S*@")  # postgresql://user:PASSWORD@host
_PASSWORD_IN_QUERY = re.compile(r"([?&](?:password|pwd)=)[^&\s]*", re.IGNORECASE)  # ...?password=PASSWORD
# The machine is out of memory, disk space or file handles, or its disk is failing. No setting is wrong for that.
_MACHINE_ERRNOS = (errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EMFILE, errno.ENFILE)
# torch, SQLite, ffmpeg and an env's worker process report the same only in words.
_MACHINE_FAULT_WORDS = re.compile(
    r"MemoryError|out of memory|allocate memory|killed by SIGKILL|disk is full|No space left on device"
)
# Our code never raises these to refuse a value. A `TypeError` may come from calling a user's class as they asked.
_SIGNS_OF_A_BUG = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError)
_MAX_LISTED_CHOICES = 16
_MAX_FOREIGN_MESSAGE_LENGTH = 400


class InputError(ValueError):
    """The user's input is bad, and this was found before any work started."""


class UntrustedError(InputError):
    """Loading a saved agent would run code or import a module, and the user has not allowed that."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}; if you trust where it came from, pass --trust-code")


class TrainingError(RuntimeError):
    """The work had started, and could not go on."""


class WriteError(TrainingError):
    """A file of the run could not be written."""


class CalledOffError(TrainingError):
    """Whoever started a run has ended it early, as a study does when it prunes a trial."""


class HubError(TrainingError):
    """The Hugging Face Hub could not be reached, or answered with an error."""


class BugError(TrainingError):
    """Our own code has failed on settings that it had accepted."""


class Stopped(KeyboardInterrupt):
    """The signal `number` stopped the work. This is no `Exception`, so that it also ends a loop over many runs."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
        self.exit_status = 128 + number  # As a shell reports a process that the signal killed.

    def __str__(self) -> str:
        return f"stopped by {signal.Signals(self.number).name}"


def without_passwords(text: str) -> str:
    """Return `text` with the password of every URL in it replaced by `***`."""
    text = _PASSWORD_BEFORE_HOST.sub(r"\1***@", text)
    return _PASSWORD_IN_QUERY.sub(r"\1***", text)


def nearest(word: object, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice that is spelt most like `word`, ignoring case, if their similarity reaches `cutoff` of 1."""
    choices_by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word).lower(), choices_by_lower_case, n=1, cutoff=cutoff)
    return choices_by_lower_case[matches[0]] if matches else None


def hint(word: object, choices: Iterable[str]) -> str:
    """Return the end of a message about a misspelt `word`: the nearest choice, or else all choices if they are few."""
    choices = list(choices)
    nearest_choice = nearest(word, choices)
    if nearest_choice:
        return f"; did you mean {nearest_choice}?"
    if 0 < len(choices) <= _MAX_LISTED_CHOICES:
        return f"; choose from {', '.join(choices)}"
    return ""


def describe(error: BaseException) -> str:
    """Word any exception as one line without passwords. For a missing optional package, give its install command."""
    missing_module = _missing_optional_module(error)
    if missing_module:
        return f"{missing_module} is not installed; run: pip install {_PIP_REQUIREMENTS[missing_module]}"

    message = without_passwords(" ".join(str(error).split()))
    if isinstance(error, InputError | TrainingError | Stopped):
        return message
    # The message of any other exception may be long or empty, and may make sense only with its type.
    return f"{type(error).__name__}: {message[:_MAX_FOREIGN_MESSAGE_LENGTH]}".removesuffix(": ")


def _missing_optional_module(error: BaseException) -> str | None:
    """Return the optional dependency whose import failed, in `error` itself or in its direct cause."""
    for candidate in (error, error.__cause__):
        if isinstance(candidate, ImportError) and candidate.name:
            top_level_module = candidate.name.partition(".")[0]
            if top_level_module in _PIP_REQUIREMENTS:
                return top_level_module
    return None


@contextmanager
def needing_extra() -> Iterator[None]:
    """Report an optional dependency that the block fails to import as an `InputError`, with its install command."""
    try:
        yield
    except ImportError as error:
        if _missing_optional_module(error):
            raise InputError(describe(error)) from error
        raise


@contextmanager
def blame(what: str) -> Iterator[None]:
    """Report any exception of the block as an `InputError` that starts with `what`, such as a flag or a file.

    It is for set-up code that runs on a user's settings, where a failure most likely means that they are wrong.
    A lack of memory or of disk space is no fault of theirs, and becomes a `TrainingError`.
    """
    try:
        yield
    except BugError:
        raise
    except Exception as error:
        if not _is_fault_of_the_machine(error):
            raise InputError(f"{what}: {describe(error)}") from error
        if isinstance(error, TrainingError):
            raise
        raise TrainingError(f"{what}: {describe(error)}") from error


@contextmanager
def blame_settings(what: str) -> Iterator[None]:
    """Do what `blame` does, for a block that builds from checked settings. A slip of our own code is a `BugError`.

    This does not suit a block that reads a file, where a `KeyError` of ours more likely means that the file is damaged.
    """
    with blame(what):
        try:
            yield
        except _SIGNS_OF_A_BUG as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            source_file = Path(frame.filename)
            if not source_file.is_relative_to(Path(__file__).parent):
                raise
            advice = f"at {source_file.name}:{frame.lineno}, likely a bug in rl_zoo; --debug shows the traceback"
            raise BugError(f"{what}: {describe(error)} ({advice})") from error


def _is_fault_of_the_machine(error: BaseException | None) -> bool:
    """Tell whether `error`, or one that led to it, says that the machine has run out of something."""
    while error is not None and not isinstance(error, InputError):
        if isinstance(error, OSError) and error.errno in _MACHINE_ERRNOS:
            return True
        if _MACHINE_FAULT_WORDS.search(f"{type(error).__name__}: {error}"):
            return True
        error = error.__cause__ or error.__context__
    return False
