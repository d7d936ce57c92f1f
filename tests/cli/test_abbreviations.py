"""An abbreviated flag means what it meant to RL Zoo, and what it meant to our first release."""

import argparse
import contextlib
import importlib.util
import re
from pathlib import Path
from unittest import mock

import pytest
from released import stored

from rl_zoo.cli import agent_flags, report_flags, runs_flags, train_flags
from rl_zoo.cli.flags import Command
from rl_zoo.cli.parsing import parse_command_line

ZOO3 = Path(importlib.util.find_spec("rl_zoo3").origin).parent
# Its other commands have the file name that ours have.
ZOO3_FILES = {"report": "plots/all_plots.py", "plot_train": "plots/plot_train.py"}
RELEASED_FLAGS = stored.read_json(stored.FIXTURES / "surface.json")["flags"]
COMMANDS = {
    value.name: value
    for module in (train_flags, agent_flags, report_flags, runs_flags)
    for value in vars(module).values()
    if isinstance(value, Command) and value.name in RELEASED_FLAGS
}


def zoo3_flags(name):
    """Read the flags from RL Zoo's source, since most of its parsers are made only as its scripts run."""
    source = (ZOO3 / ZOO3_FILES.get(name, f"{name}.py")).read_text()
    calls = re.findall(r'add_argument\(\s*((?:"-[\w-]+",\s*)+)', source)
    return ["-h", "--help", *(spelling for call in calls for spelling in re.findall(r"[\w-]+", call))]


def abbreviations(spellings):
    """Map each start of a flag that argparse takes, given these flags, to the flag that it takes it for."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.error = mock.Mock(side_effect=LookupError)
    for spelling in spellings:
        parser.add_argument(spelling, dest="flag", action="store_const", const=spelling)
    meanings = {}
    for start in {spelling[:end] for spelling in spellings for end in range(2, len(spelling) + 1)} - {"--"}:
        with contextlib.suppress(LookupError):
            meanings[start] = parser.parse_args([start]).flag
    return meanings


def misread(command, meanings):
    """List the abbreviations that `command` does not parse as the flag that they stand for."""
    flags = {spelling: flag for flag in command.flags for spelling in flag.spellings}
    wrong = []
    for abbreviation, spelling in meanings.items():
        if spelling in ("-h", "--help", "--debug"):
            continue
        flag = flags[spelling]
        values = [] if flag.kind == "switch" else ["a:1"]
        if parse_command_line(command, [abbreviation, *values]).flags != [flag]:
            wrong.append(abbreviation)
    return wrong


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"tune", "evaluate", "runs"}))
def test_every_abbreviation_of_rl_zoo_keeps_its_meaning(name):
    meanings = abbreviations(zoo3_flags(name))
    assert len(meanings) > 40
    assert misread(COMMANDS[name], meanings) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_abbreviation_of_the_first_release_keeps_its_meaning(name):
    assert misread(COMMANDS[name], abbreviations(RELEASED_FLAGS[name])) == []


@pytest.mark.parametrize("flags", ["--conf mine.yml", "--conf=mine.yml", "-co mine.yml", "-cmine.yml"])
def test_conf_names_a_hyperparameter_file(flags, spec_of):
    Path("mine.yml").write_text("default: {policy: MlpPolicy, n_timesteps: 7}")
    assert spec_of(flags).hp.n_timesteps == 7


@pytest.mark.parametrize("flag", ["-o", "-optim", "--optimize", "--optimize-hyper"])
def test_an_abbreviation_of_optimize_asks_for_a_study(flag):
    assert train_flags.wants_tuning(["--algo", "a2c", flag])


def test_an_abbreviation_of_the_trials_folder_asks_for_no_study():
    assert not train_flags.wants_tuning(["--optimization", "trials"])


def test_a_study_takes_rl_zoos_abbreviations_too(refused):
    assert "a study takes no sweep" in refused("train -optim --conf mine.yml -m algo=ppo,a2c")


def test_what_has_always_been_ambiguous_is_refused(refused):
    assert "ambiguous option: --eval could match" in refused("train --eval 3")


def test_an_abbreviation_of_debug_shows_the_traceback(zoo):
    assert "Traceback" in zoo("runs -f nowhere --deb", status=2).err
