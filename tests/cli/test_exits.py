"""The exit status and the message with which any command ends."""

import contextlib
import signal

import pytest

from rl_zoo.cli.exits import command


def status_of(body):
    """Run the function `body` as a command, and return its exit status."""
    with pytest.raises(SystemExit) as end:
        command(lambda argv: body())([])
    return end.value.code


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_gives_128_plus_its_number(number):
    assert status_of(lambda: signal.raise_signal(number)) == 128 + number


def test_an_error_while_cleaning_up_after_a_signal_does_not_hide_the_signal():
    def lose_the_encoder():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            raise BrokenPipeError

    assert status_of(lose_the_encoder) == 143


def test_a_signal_that_a_library_swallows_still_gives_its_status():
    def swallow():
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGTERM)

    assert status_of(swallow) == 143


def test_a_command_gives_the_signal_handlers_back(zoo):
    handler = signal.getsignal(signal.SIGTERM)
    zoo("runs -f .")
    assert signal.getsignal(signal.SIGTERM) is handler
