"""The command `python -m rl_zoo.list`, which lists the algorithms, envs or experiments that there are."""

import json
from collections.abc import Sequence

from rl_zoo.cli.exits import command
from rl_zoo.cli.parsing import parse_words_and_options
from rl_zoo.cli.runs_flags import LIST
from rl_zoo.config.spec import ListSpec
from rl_zoo.errors import InputError, hint
from rl_zoo.text_tables import aligned_table

_KINDS = ("algos", "envs", "experiments")


@command
def list_offerings(argv: Sequence[str]) -> None:
    [kind], spec = parse_words_and_options(LIST, ListSpec, argv, n_words=1)
    if kind not in _KINDS:
        raise InputError(f"cannot list {kind}{hint(kind, _KINDS)}")
    # Imported after parsing, so that `--help` and a mistyped flag do not wait for torch.
    from rl_zoo.workflows.experiments import offerings

    items = getattr(offerings, kind)()
    if spec.json:
        print(json.dumps(items))
        return
    rows = [[", ".join(value) if isinstance(value, list) else value for value in item.values()] for item in items]
    print(aligned_table([[key.capitalize() for key in items[0]], *rows]))
    print(offerings.ADVICE[kind])


if __name__ == "__main__":
    list_offerings()
