"""The role of an option says what in a run it can change. Each option declares it once, on its field in `RunSpec`.

Resuming, studies, reports and model cards choose by role which options matter to them, so none keeps a list of names.
"""

from collections.abc import Mapping
from dataclasses import field, fields
from enum import Enum
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Value = TypeVar("Value")


class Role(Enum):
    """What an option can change. Each value finishes the sentence "This option changes ...", for the reference page.

    Two runs that differ in a TASK, LEARNING or SCORING option are different runs: one cannot resume the other, and
    their scores are not comparable. The options of the other roles may change while a run goes on.
    """

    TASK = "the task"  # Which algorithm meets which env. A saved agent keeps these.
    LEARNING = "what is learned"
    SCORING = "what is measured, and how precisely"
    ROUNDING = "only rounding"
    HARDWARE = "where the work runs"
    INPUT = "where settings, code and first weights come from"
    OUTPUT = "what is shown and saved"


def option(default: Value, role: Role, *, needs_core: bool = False) -> Value:
    """Declare a dataclass field with its default and its role.

    `needs_core` marks an option that stock SB3 cannot honour, so that only a run on our core may change its default.
    """
    return field(default=default, metadata={"role": role, "needs_core": needs_core})


def roles_of(spec: "type[DataclassInstance]") -> Mapping[str, Role]:
    """Return the role of each option of the dataclass `spec`, in the order of its fields."""
    return {declared.name: declared.metadata["role"] for declared in fields(spec) if "role" in declared.metadata}


def core_only_options(spec: "type[DataclassInstance]") -> tuple[str, ...]:
    """Return the names of the options of the dataclass `spec` that were declared with `needs_core`."""
    return tuple(declared.name for declared in fields(spec) if declared.metadata.get("needs_core"))
