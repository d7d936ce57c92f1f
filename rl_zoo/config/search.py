"""Search spaces, and keeping what is drawn from them within the budget."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rl_zoo.config.coerce import coerce
from rl_zoo.config.data import data_folder
from rl_zoo.config.export import plain
from rl_zoo.config.literals import format_literal
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.spec import Hyperparams
from rl_zoo.config.values import Decay, freeze
from rl_zoo.config.yaml_files import read_yaml
from rl_zoo.errors import InputError, blame, hint

_KINDS = ("float", "int", "power_of_two", "choice")
_COUNTS = ("n_steps", "train_freq", "n_delta")
_MIN_UPDATES = 8


@dataclass(frozen=True)
class Dimension:
    """One hyperparameter. The sampler sees a parameter `name`, which `decode` turns into its value."""

    key: str
    kind: str
    values: tuple[Any, ...]
    log: bool | str
    origin: str

    @property
    def name(self) -> str:
        return {"power_of_two": "log2 "}.get(self.kind, "1 - " if self.log == "complement" else "") + self.key

    @property
    def parameters(self) -> list[Any]:
        """The choices, or the two ends of the range."""
        if self.kind == "choice":
            return [
                item if isinstance(item, str | int | float | None) else format_literal(item) for item in self.values
            ]
        return sorted(map(self._encode, self.values))

    def decode(self, parameter: Any) -> Any:
        if self.kind == "choice":
            return self.values[self.parameters.index(parameter)]
        return 2**parameter if self.kind == "power_of_two" else 1 - parameter if self.log == "complement" else parameter

    def nearest(self, value: Any) -> Any:
        """The parameter that comes closest to `value`, which may be of any type."""
        value, choices = value.start if isinstance(value, Decay) else value, self.parameters
        if self.kind == "choice":
            return next((own for own, item in zip(choices, self.values, strict=True) if item == value), choices[0])
        if type(value) not in (int, float):
            return choices[0]
        return self._encode(min(max(value, self.values[0]), self.values[1]))

    def setting(self, value: Any, entry: Hyperparams) -> Setting:
        """Where the entry has a schedule, a drawn number is its start."""
        present = entry_value(entry, self.key)
        value = replace(present, start=value) if isinstance(present, Decay) and type(value) is float else value
        return Setting(("hp", *self.key.split(".")), value, Origin(Source.TRIAL, self.origin))

    def _encode(self, value: float) -> float:
        if self.kind == "power_of_two":
            return round(math.log2(value))
        return round(value) if self.kind == "int" else 1 - value if self.log == "complement" else float(value)


def entry_value(entry: Hyperparams, key: str) -> Any:
    value: Any = {**vars(entry), **entry.arguments}
    for part in key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


def built_in_space(algo: str, is_atari: bool) -> Path:
    for name in [f"{algo}-atari", algo] if is_atari else [algo]:
        if (path := data_folder("configs") / "search" / f"{name}.yaml").is_file():
            return path
    raise InputError(f"{algo} has no search space; give one with --search-space")


def read_space(path: Path) -> list[Dimension]:
    return parse_space(read_yaml(path), str(path))


def parse_space(written: Any, source: str) -> list[Dimension]:
    if not isinstance(written, Mapping) or not written:
        raise InputError(f"{source}:1: expected lines such as `gamma: {{float: [0.9, 0.999]}}`")
    return list(_dimensions(written, "", source))


def export_space(space: Sequence[Dimension]) -> dict[str, Any]:
    return {item.key: {item.kind: plain(item.values), "log": item.log} for item in space}


def _dimensions(written: Mapping[Any, Any], prefix: str, source: str) -> Iterator[Dimension]:
    for name, form in written.items():
        key, line = f"{prefix}{name}", getattr(written, "lines", {}).get(name)
        origin = f"{source}:{line}" if line else source
        if isinstance(form, Mapping) and form and all(isinstance(inner, Mapping) for inner in form.values()):
            yield from _dimensions(form, f"{key}.", source)
        else:
            with blame(f"{origin}: {key}"):
                yield _dimension(key, form, origin)


def _dimension(key: str, form: Any, origin: str) -> Dimension:
    if key == "n_timesteps":
        raise InputError("the budget cannot be searched; set it with -n")
    kinds = [name for name in form if name != "log"] if isinstance(form, Mapping) else []
    if len(kinds) != 1 or kinds[0] not in _KINDS:
        raise InputError(
            f"expected one kind of range, as in {{float: [0.1, 1]}}{hint(''.join(map(str, kinds[:1])), _KINDS)}"
        )
    kind, log = kinds[0], form.get("log", False)
    log = log if log == "complement" and kind == "float" else coerce(log, bool)
    if kind == "choice":
        if not (values := coerce(freeze(form[kind]), list)):
            raise InputError("needs something to choose from")
        return Dimension(key, kind, tuple(values), False, origin)
    low, high = coerce(freeze(form[kind]), tuple[float, float] if kind == "float" else tuple[int, int])
    if not -math.inf < low <= high < math.inf:
        raise InputError(f"expected [low, high], got [{low}, {high}]")
    if kind == "power_of_two" and not all(end > 0 and end.bit_count() == 1 for end in (low, high)):
        raise InputError(f"expected two powers of two, got [{low}, {high}]")
    if high >= 1 if log == "complement" else log and low <= 0:
        raise InputError(f"a log scale needs values {'below 1' if log == 'complement' else 'above 0'}")
    return Dimension(key, kind, (low, high), log if kind != "power_of_two" else False, origin)


def fit_to_budget(drawn: Mapping[str, Any], entry: Hyperparams, fixed: Sequence[str]) -> dict[str, Any]:
    """`drawn`, with counts lowered so that a run has several updates, and a batch fits its rollout."""
    fitted = dict(drawn)

    def value(key: str) -> Any:
        return fitted.get(key, entry_value(entry, key))

    def lower(key: str, limit: int, least: int = 1) -> None:
        if key not in fixed and type(value(key)) is int and value(key) > limit:
            fitted[key] = max(1 << max(limit, 1).bit_length() - 1, least)

    per_update = entry.n_timesteps // (_MIN_UPDATES * value("n_envs"))
    if "buffer_size" in entry.arguments:
        lower("learning_starts", entry.n_timesteps // 4)
        lower("train_freq", per_update)
        if "gradient_steps" in drawn and type(value("train_freq")) is int:
            lower("gradient_steps", value("train_freq") * value("n_envs"))
    elif "n_steps" in entry.arguments:
        lower("n_steps", per_update, least=2)
        lower("batch_size", value("n_steps") * value("n_envs"), least=2)
    elif "n_delta" in entry.arguments:
        lower("n_top", value("n_delta"))
    return fitted


def narrow(space: Sequence[Dimension], entries: Sequence[Hyperparams], fixed: Sequence[str]) -> list[Dimension]:
    """Without the counts that could never fit, which would otherwise all come out as the largest that does."""
    ranges = {item.key: item.values for item in space if item.kind in ("int", "power_of_two")}
    most = {key: values[key != "n_envs"] for key, values in ranges.items()}
    most |= {item.key: max(item.values) for item in space if item.kind == "choice" and item.key in _COUNTS}
    highs = {
        key: max(fit_to_budget(most, entry, fixed)[key] for entry in entries) for key in ranges.keys() - {"n_envs"}
    }
    return [
        replace(item, values=(item.values[0], max(highs[item.key], item.values[0]))) if item.key in highs else item
        for item in space
    ]


def steps_before_judging(hp: Hyperparams) -> int:
    """By when a run has made a few updates."""
    arguments = hp.arguments
    if "buffer_size" not in arguments:
        return _MIN_UPDATES // 2 * arguments.get("n_steps", 0) * hp.n_envs
    frequency = arguments["train_freq"] if type(arguments["train_freq"]) is int else 1
    return arguments["learning_starts"] + _MIN_UPDATES // 2 * frequency * hp.n_envs
