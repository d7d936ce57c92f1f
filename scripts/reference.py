"""Writes docs/reference.md from the commands' flag tables and the specs.

    python scripts/reference.py

Run it after changing a flag, an option or a hyperparameter of ours. A test fails while the page is out of date.
"""

import ast
import inspect
import re
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import rl_zoo
from rl_zoo.cli import agent_flags, report_flags, runs_flags, train_flags
from rl_zoo.cli.flags import DEBUG, Command, Flag
from rl_zoo.cli.summaries import SUMMARIES
from rl_zoo.config.arguments import REQUIRED, Parameter, Signature
from rl_zoo.config.coerce import Annotation, base_type, union_members
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.ranges import RANGES
from rl_zoo.config.roles import core_only_options, roles_of
from rl_zoo.config.spec import Hyperparams, RunSpec, TuneSpec
from rl_zoo.config.values import Component, Live

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

INTRODUCTION = f"""\
# Reference

<!-- Made by scripts/reference.py from rl_zoo/cli/ and rl_zoo/config/spec.py. Edit those, and run it again. -->

This page lists every [command and flag](#commands), every [settings key](#settings-keys), and our own
[hyperparameter keys](#hyperparameter-keys). [settings.md](settings.md) explains how they combine.

## Commands

Each runs as `rl_zoo COMMAND` and as `python -m rl_zoo.COMMAND`. All take `-h` or `--help`, and `{DEBUG.long_name}` to
show the full traceback of an error.

A flag may be shortened to any start that no other flag shares, as in `--eval-epi`. An abbreviation that RL Zoo or an
earlier release takes keeps its meaning, so `--conf` is `--conf-file`."""

SETTINGS_INTRODUCTION = """\
## Settings keys

These keys work in a Hydra override such as `eval_freq=1000`, in an [experiment file](experiments.md#experiment-files),
and as keyword arguments of [`api.train` and `api.tune`](python.md). Each means what its flag means, and a flag such as
`--no-kernels` sets its key to `false`.

### Options of a run

The last column is the option's role. Runs that differ in the task, in what is learned, or in how precisely a score is
measured are different runs, so `--resume` refuses such a change."""

KEYS_OUTSIDE_THE_SPECS = """\
### Other keys

| Key | Meaning |
|---|---|
| `hp` | The hyperparameters, as in `hp.learning_rate=1e-4` |
| `seeds` | A list of seeds, with one run for each, as with `--seeds`. In Python, only for `api.train_many` |
| `resume` | A run folder to continue, or `true` for the latest run, as with `--resume` |
| `like` | A run folder to repeat, as with `--like` |
| `tags`, `note` | A list of tags and a text, as with `--tags` and `--note` |
| `experiment` | As an override only: the name of one of our experiment files, or the path of your own |
| `sweep` | In an experiment file only: for each key, the list of values to sweep over |
| `hydra/launcher`, `hydra.launcher.*` | As overrides only: a launcher such as [Slurm's](experiments.md#slurm), \
and its settings |"""

HYPERPARAMS_INTRODUCTION = """\
## Hyperparameter keys

These keys go in an entry of a [hyperparameter file](settings.md#hyperparameter-files), after `-params`, or after `hp.`
in an override. Every key that is not listed here is an argument of the algorithm's constructor, with SB3's name, type
and default.

### For every algorithm"""

TYPE_NAMES: Mapping[Annotation, str] = {
    bool: "true or false",
    int: "whole number",
    float: "number",
    str: "text",
    dict: "mapping",
    ImportPath: "dotted name",
    Component: "dotted names, each with optional arguments",
}
# Users write these keys in another form than their fields hold.
WRITTEN_AS = {"normalize": Parameter(bool | dict, default=False)}


def page_text() -> str:
    """Return the whole page."""
    commands = all_commands()
    blocks = [INTRODUCTION, command_overview(commands)]
    documented_groups: dict[str, Sequence[Flag]] = {}
    for command in commands:
        blocks += command_blocks(command, documented_groups)
    blocks += [SETTINGS_INTRODUCTION, *run_option_blocks(), *study_option_blocks(), KEYS_OUTSIDE_THE_SPECS]
    blocks += [HYPERPARAMS_INTRODUCTION, our_hyperparams_table(), *extra_argument_blocks()]
    return "\n\n".join(blocks) + "\n"


def all_commands() -> list[Command]:
    """Return the commands in the order of `rl_zoo --help`."""
    by_name: dict[str, Command] = {}
    for module in (train_flags, agent_flags, report_flags, runs_flags):
        by_name |= {value.name: value for value in vars(module).values() if isinstance(value, Command)}
    return [command for name in SUMMARIES for command in by_name.values() if command.name.split()[0] == name]


def command_overview(commands: Sequence[Command]) -> str:
    rows = [[link(code(command.name), command.name), command.summary] for command in commands]
    return table(["Command", "What it does"], rows)


def command_blocks(command: Command, documented_groups: dict[str, Sequence[Flag]]) -> list[str]:
    """Return the section of one command, and add the groups of flags that it is the first to have.

    A group whose title is in `documented_groups` is linked to instead of being repeated.
    """
    blocks = [f"### {command.name}", f"```text\nrl_zoo {command.name} {command.usage}\n```", command.summary]
    if command.epilog:
        blocks[-1] += f" {command.epilog}"

    links = []
    tables = []
    for title, flags in command.groups.items():
        visible_flags = [flag for flag in flags if not flag.hidden]
        if title in documented_groups:
            links.append(f"- {group_link(title, visible_flags, documented_groups[title])}")
        else:
            documented_groups[title] = visible_flags
            tables += [f"#### {sentence_case(title)}", flag_table(command, visible_flags)]

    if links:
        blocks += ["It shares these flags with the commands above:", "\n".join(links)]
    hidden_flags = [flag for flag in command.flags if flag.hidden]
    if hidden_flags:
        blocks.append(f"As in RL Zoo, it also accepts {long_names(hidden_flags)}, to no effect.")
    return blocks + tables


def group_link(title: str, flags: Sequence[Flag], documented_flags: Sequence[Flag]) -> str:
    """Link to the table of a group, and name those of its flags that this command lacks."""
    undocumented = [flag for flag in flags if flag not in documented_flags]
    if undocumented:
        raise ValueError(f"the first group titled {title!r} lacks {long_names(undocumented)}; use another title")
    text = link(sentence_case(title), title)
    lacking = [flag for flag in documented_flags if flag not in flags]
    return f"{text}, except {long_names(lacking)}" if lacking else text


def flag_table(command: Command, flags: Sequence[Flag]) -> str:
    rows = [[flag_usage(flag), flag.help, command.default_text(flag) or ""] for flag in flags]
    return table(["Flag", "Meaning", "Default"], rows)


def flag_usage(flag: Flag) -> str:
    """Return every spelling of `flag`, one to a line, with what follows it after the last."""
    arguments = {
        "switch": "",
        "value": f" {flag.metavar}",
        "optional": f" [{flag.metavar}]",
        "list": f" {flag.metavar}...",
        "pairs": f" {flag.metavar}...",
    }
    spellings = [*flag.spellings[:-1], flag.long_name + arguments[flag.kind]]
    return "<br>".join(code(spelling) for spelling in spellings)


def run_option_blocks() -> list[str]:
    parameters = Signature.of(RunSpec).parameters
    rows = [[*option_cells(name, parameters[name]), role.value] for name, role in roles_of(RunSpec).items()]
    core_only = join_words([code(name) for name in core_only_options(RunSpec)], "and")
    return [
        table(["Key", "Flag", "Type", "Default", "It changes"], rows),
        f"Only a run on [our core](settings.md#our-core) may change {core_only}.",
    ]


def study_option_blocks() -> list[str]:
    rows = [option_cells(name, parameter) for name, parameter in Signature.of(TuneSpec).parameters.items()]
    return [
        "### Options of a study",
        "These belong to the command and not to one run, so they have no role and are not saved with a run.",
        table(["Key", "Flag", "Type", "Default"], rows),
    ]


def option_cells(name: str, parameter: Parameter) -> list[str]:
    flags = [*train_flags.TRAIN.flags, *train_flags.TUNE.flags]
    flag_names = {flag.setting_path: flag.long_name for flag in flags}
    return [code(name), code(flag_names[(name,)]), type_text(name, parameter), default_text(parameter)]


def our_hyperparams_table() -> str:
    docstrings = field_docstrings(Hyperparams)
    parameters = {**Signature.of(Hyperparams, without=["arguments"]).parameters, **WRITTEN_AS}
    rows = [
        [code(name), type_text(name, parameter), default_text(parameter), docstrings[name]]
        for name, parameter in parameters.items()
    ]
    return table(["Key", "Type", "Default", "Meaning"], rows)


def extra_argument_blocks() -> list[str]:
    """Return a section for each of our algorithm classes that takes arguments which SB3's class does not."""
    blocks = []
    for class_name in rl_zoo.__all__:
        our_class = getattr(rl_zoo, class_name)
        if not inspect.isclass(our_class):
            continue
        sb3_class = [base for base in our_class.__mro__ if base.__name__ == class_name][-1]
        extra = Signature.of(our_class, without=Signature.of(sb3_class).parameters).parameters
        rows = [[code(name), type_text(name, parameter), default_text(parameter)] for name, parameter in extra.items()]
        if rows:
            blocks += [
                f"### For {class_name} on our core",
                "SB3 does not have these. [algorithms.md](algorithms.md#ppos-further-hyperparameters) explains them.",
                table(["Key", "Type", "Default"], rows),
            ]
    return blocks


def field_docstrings(cls: type) -> dict[str, str]:
    """Return the string that follows each field of a class in its source. Python does not keep these."""
    [definition] = ast.parse(inspect.getsource(cls)).body
    assert isinstance(definition, ast.ClassDef)
    docstrings = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docstrings[name] = " ".join(text.split())
    return docstrings


def type_text(name: str, parameter: Parameter) -> str:
    """Say in words which values the setting `name` takes."""
    # Whether a key may be null shows in its default, and only a Python config can give a live object.
    members = [member for member in union_members(parameter.annotation) if member not in (types.NoneType, Live)]
    text = ", or ".join(type_name(member) for member in members)
    return f"{text}, {RANGES[name]}" if name in RANGES else text


def type_name(annotation: Annotation) -> str:
    base = base_type(annotation)
    arguments = typing.get_args(annotation)
    if base is Literal:
        return join_words([code(word) for word in arguments], "or")
    if base is tuple:
        return f"list of {type_name(arguments[0])}"
    return TYPE_NAMES[base]


def default_text(parameter: Parameter) -> str:
    """Write a default as it would be written in YAML."""
    default = parameter.default
    if default is REQUIRED:
        return "required"
    if default is None:
        return code("null")
    if isinstance(default, bool):
        return code(str(default).lower())
    if isinstance(default, tuple):
        return code(str(list(default)))
    return code(str(default))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Write a table whose cells are Markdown already."""
    lines = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    lines += [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(lines)


def link(text: str, heading: str) -> str:
    """Link to a heading of this page, by the anchor that GitHub gives it."""
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"


def code(text: str) -> str:
    return f"`{text}`"


def sentence_case(title: str) -> str:
    return title[0].upper() + title[1:]


def long_names(flags: Sequence[Flag]) -> str:
    return join_words([code(flag.long_name) for flag in flags], "and")


def join_words(words: Sequence[str], conjunction: str) -> str:
    """Join `words` as in "a, b and c"."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
    print(f"Wrote {PAGE}")
