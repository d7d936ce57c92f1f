"""Checks the names, types and ranges of keyword arguments against the signature that will receive them."""

import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from rl_zoo.config.coerce import Annotation, coerce, inside
from rl_zoo.config.ranges import check_range
from rl_zoo.config.settings import SettingError
from rl_zoo.config.values import Decay, FrozenMap
from rl_zoo.errors import InputError, hint

REQUIRED = inspect.Parameter.empty
"""The `default` of a parameter that has none."""

# Only these packages' annotations are relied on. Elsewhere a wrong annotation must not refuse a good value.
_PACKAGES_WITH_TRUSTED_ANNOTATIONS = ("stable_baselines3", "sb3_contrib", "rl_zoo")


@dataclass(frozen=True)
class Parameter:
    """One parameter of a signature. Only a `strict` one refuses a value that does not fit its annotation."""

    annotation: Annotation = Any
    default: object = None
    strict: bool = True


@dataclass(frozen=True)
class Signature:
    """The keyword arguments that a class or a function takes. With `takes_any_name`, unknown ones pass unchecked."""

    parameters: Mapping[str, Parameter]
    takes_any_name: bool = False

    @classmethod
    def of(cls, target: Callable[..., object], *, skip_first: int = 0, without: Collection[str] = ()) -> "Signature":
        """Read the signature of a function or a class. A constructor's `**kwargs` is followed to the base class.

        `skip_first` and `without` leave out, by position and by name, the parameters that the caller supplies itself.
        """
        if inspect.isclass(target):
            functions = _constructors(target)
            skip_first += 1  # self
        else:
            functions = [target]

        parameters: dict[str, Parameter] = {}
        takes_any_name = False
        for position, function in enumerate(functions):
            try:
                declared = list(inspect.signature(function).parameters.values())
            except (TypeError, ValueError):  # A function written in C may have no signature.
                return cls(parameters, takes_any_name=True)
            for parameter in declared[skip_first:]:
                if _is_public_keyword(parameter) and parameter.name not in without and parameter.name not in parameters:
                    parameters[parameter.name] = _read_parameter(function, parameter, is_inherited=position > 0)

            has_kwargs = any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared)
            if not has_kwargs:
                break
            # Our classes hand all of `**kwargs` to their base class. Others may use some of it themselves.
            if _package_of(function) != "rl_zoo":
                takes_any_name = True
        return cls(parameters, takes_any_name)

    def check(self, arguments: Mapping[Any, object]) -> FrozenMap:
        """Return `arguments` converted to their parameters' types, or raise a `SettingError` for the first bad one."""
        checked = {}
        for name, value in arguments.items():
            with inside(name):
                if name in self.parameters:
                    checked[name] = _check_value(name, value, self.parameters[name])
                elif self.takes_any_name and isinstance(name, str):
                    checked[name] = value
                else:
                    raise SettingError(f"unknown setting{hint(name, self.parameters)}")
        return FrozenMap(checked)

    def check_complete(self, arguments: Mapping[Any, object]) -> FrozenMap:
        """Do what `check` does, and also insist on every parameter that has no default."""
        checked = self.check(arguments)
        for name, parameter in self.parameters.items():
            if parameter.default is REQUIRED and name not in checked:
                raise SettingError("is required", (name,))
        return checked


def _constructors(cls: type) -> list[Callable[..., object]]:
    """Return the `__init__` of `cls` and those of its base classes, nearest first."""
    classes = [base for base in cls.__mro__ if base is not object]
    return [vars(base)["__init__"] for base in classes if "__init__" in vars(base)]


def _package_of(function: Callable[..., object]) -> str:
    module = str(getattr(function, "__module__", ""))
    return module.partition(".")[0]


def _is_public_keyword(parameter: inspect.Parameter) -> bool:
    is_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    return is_keyword and not parameter.name.startswith("_")


def _read_parameter(function: Callable[..., object], parameter: inspect.Parameter, is_inherited: bool) -> Parameter:
    annotation = _read_annotation(function, parameter)
    if parameter.name == "learning_rate" and Callable in typing.get_args(annotation):
        # TQC does not say what kind of function it takes, so a schedule would be refused.
        annotation = float | Callable[[float], float]

    default = parameter.default
    if is_inherited and default is REQUIRED:
        default = None  # The subclass may supply it.
    return Parameter(annotation, default, strict=_package_of(function) in _PACKAGES_WITH_TRUSTED_ANNOTATIONS)


def _read_annotation(function: Callable[..., object], parameter: inspect.Parameter) -> Annotation:
    """Return the parameter's annotation, evaluated. Where that is impossible, guess from its default."""
    # Each annotation is evaluated alone, since another may name something that was imported only for a type checker.
    with suppress(Exception):
        return _evaluate_annotation(function, parameter.name)
    if parameter.default is not REQUIRED and inspect.isclass(parameter.default):
        return type
    return Any


@lru_cache(maxsize=1024)  # Each job of a sweep reads the same signatures.
def _evaluate_annotation(function: Callable[..., object], name: str) -> Annotation:
    holder = SimpleNamespace(__annotations__={"hint": function.__annotations__[name]})
    return typing.get_type_hints(holder, inspect.unwrap(function).__globals__)["hint"]


def _check_value(name: str, value: object, parameter: Parameter) -> object:
    if not parameter.strict:
        # Only text is reinterpreted: "false" for a bool, or a dotted name for a class.
        if isinstance(value, str):
            with suppress(InputError):
                return coerce(value, parameter.annotation)
        return value

    converted = coerce(value, parameter.annotation)
    if isinstance(converted, Decay):
        check_range(name, converted.start)
    elif type(converted) in (int, float):
        check_range(name, converted)
    return converted
