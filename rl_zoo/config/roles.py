"""What each option of a run can change. It is declared once, on the option's field in `RunSpec`.

Resuming, studies, reports and model cards all ask here which options matter to them.
"""

from collections.abc import Mapping
from dataclasses import field, fields
from enum import Enum
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Value = TypeVar("Value")


class Role(Enum):
    """The values finish the sentence "This option changes ...", for the reference page."""

    TASK = "the task"  # Which algorithm meets which env. A saved agent keeps these.
    LEARNING = "what is learned"
    SCORING = "how precisely a score is measured"
    ROUNDING = "only rounding"
    HARDWARE = "where the work runs"
    INPUT = "where settings, code and first weights come from"
    OUTPUT = "what is shown and saved"


def option(default: Value, role: Role, *, needs_core: bool = False) -> Value:
    """A dataclass field. With `needs_core`, any value but the default asks for what stock SB3 cannot do."""
    return field(default=default, metadata={"role": role, "needs_core": needs_core})


def roles_of(spec: "type[DataclassInstance]") -> Mapping[str, Role]:
    """The role of each option of `spec`, in the order of its fields."""
    return {item.name: item.metadata["role"] for item in fields(spec) if "role" in item.metadata}


def core_only_options(spec: "type[DataclassInstance]") -> tuple[str, ...]:
    """The options of `spec` that were declared with `needs_core`."""
    return tuple(item.name for item in fields(spec) if item.metadata.get("needs_core"))
