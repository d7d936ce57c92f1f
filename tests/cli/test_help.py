"""What `rl_zoo --help` and the `--help` of each command show."""

import pytest

from rl_zoo.cli.summaries import SUMMARIES


@pytest.fixture
def help_of(zoo):
    """Returns the help of a command on one line, so that tests do not depend on where it wraps."""
    return lambda command: " ".join(zoo(f"{command} --help").out.split())


@pytest.mark.parametrize("command", SUMMARIES)
def test_a_commands_help_says_what_it_does(command, help_of):
    assert SUMMARIES[command] in help_of(command)


def test_the_overview_describes_enjoy_in_plain_words(zoo):
    assert "Watch an agent" in zoo("--help").out


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        pytest.param("train", "each evaluation. Default: 5.", id="from the spec"),
        pytest.param("train", "Default: no checkpoints.", id="in words"),
        pytest.param("train", "over 4% of the time.", id="with a percent sign"),
        pytest.param("benchmark", "Default: 150000.", id="of the command itself"),
        pytest.param("plot_train", "Default: 7 4.5.", id="of a list"),
    ],
)
def test_help_states_a_default(command, expected, help_of):
    assert expected in help_of(command)


@pytest.mark.parametrize("command", SUMMARIES)
def test_no_default_is_shown_as_a_placeholder(command, help_of):
    assert "Default: -1" not in help_of(command)


def test_trains_help_leaves_out_the_flags_of_a_search(help_of):
    assert "--n-trials" not in help_of("train")


def test_an_unknown_command_is_answered_with_the_nearest(refused):
    assert "did you mean train?" in refused("trian")
