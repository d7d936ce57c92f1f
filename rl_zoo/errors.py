"""The ways a command can end early, and help for wording them."""

import difflib
import re
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)

# Top-level module -> what pip must be asked for.
_REQUIREMENTS = {
    "Box2D": '"gymnasium[box2d]"',
    "mujoco": '"gymnasium[mujoco]"',
    "gymnasium_robotics": "gymnasium-robotics",
    "highway_env": "highway-env",
    "minigrid": "minigrid",
    "panda_gym": "panda-gym",
    "pybullet_envs_gymnasium": "pybullet_envs_gymnasium",
    "psycopg": '"psycopg[binary]"',
    "psycopg2": "psycopg2-binary",
    "wandb": "wandb",
}


class InputError(ValueError):
    """Bad input, found before any work started."""


class UntrustedError(InputError):
    """A saved agent asks for more than data."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what}; if you trust where it came from, pass --trust-code")


class TrainingError(RuntimeError):
    """The work could not go on."""


class WriteError(TrainingError):
    """A file of the run could not be written."""


class CalledOffError(TrainingError):
    """Whoever started a run has ended it early."""


class HubError(TrainingError):
    """The Hub could not be reached, or failed."""


class Stopped(KeyboardInterrupt):
    """A signal stopped the work. Not an `Exception`, so that a loop over runs ends too."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number, self.exit_status = number, 128 + number

    def __str__(self) -> str:
        return f"stopped by {signal.Signals(self.number).name}"


def without_passwords(text: str) -> str:
    """Those in URLs."""
    return re.sub(r"(?i)([?&](?:password|pwd)=)[^&\s]*", r"\1***", re.sub(r"(://[^:/\s]*:)\S*@", r"\1***@", text))


def nearest(word: object, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word).lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def hint(word: object, choices: Iterable[str]) -> str:
    """The end of a message about a misspelt `word`: the nearest choice, or else all of them if few."""
    choices = list(choices)
    if match := nearest(word, choices):
        return f"; did you mean {match}?"
    return f"; choose from {', '.join(choices)}" if 0 < len(choices) <= 16 else ""


def describe(error: BaseException) -> str:
    """Any exception as one line, with the install command if a known optional package is missing."""
    for cause in (error, error.__cause__):
        if isinstance(cause, ImportError) and (module := (cause.name or "").split(".")[0]) in _REQUIREMENTS:
            return f"{module} is not installed; run: pip install {_REQUIREMENTS[module]}"
    text = without_passwords(" ".join(str(error).split()))
    if isinstance(error, InputError | TrainingError | Stopped):
        return text
    return f"{type(error).__name__}: {text[:400]}".removesuffix(": ")


@contextmanager
def blame(what: str) -> Iterator[None]:
    """Report whatever goes wrong inside as bad input. For set-up code that runs on a user's settings."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{what}: {describe(error)}") from error
