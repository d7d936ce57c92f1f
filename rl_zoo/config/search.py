"""Reads the search space of a study, and keeps the values that are drawn from it within the training budget.

A search space is a YAML file with a line for each hyperparameter, such as `gamma: {float: [0.9, 0.999]}`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from rl_zoo.config.coerce import coerce
from rl_zoo.config.data import data_folder
from rl_zoo.config.export import plain
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.literals import format_literal
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.spec import Hyperparams
from rl_zoo.config.values import Decay, freeze
from rl_zoo.config.yaml_files import locate_key, read_yaml
from rl_zoo.errors import InputError, blame, hint

DimensionKind = Literal["float", "int", "power_of_two", "choice"]
LogScale = bool | Literal["complement"]
"""Whether a range is searched on a log scale. "complement" is a log scale on 1 - value, which suits `gamma`."""

Fit = Callable[[Mapping[str, Any]], dict[str, Any]]
"""`fit_to_budget` for one env's entry, as a function of the drawn values."""

BUDGETED_COUNTS = ("n_steps", "batch_size", "learning_starts", "train_freq", "gradient_steps", "n_top")
"""The hyperparameters that `fit_to_budget` may lower."""

_MIN_UPDATES_PER_RUN = 8
_MIN_UPDATES_BEFORE_PRUNING = 4
# These counts bound others: `batch_size`, `gradient_steps` and `n_top`, in this order.
_BOUNDING_COUNTS = ("n_steps", "train_freq", "n_delta")


@dataclass(frozen=True)
class Dimension:
    """One hyperparameter of a search space.

    Optuna's sampler draws a parameter, which `decode` turns into the hyperparameter's value. The two differ where
    that helps the sampler: it draws the exponent of a power of two, and 1 - gamma rather than gamma.
    """

    key: str
    """The hyperparameter, with dots for nesting, as in `policy_kwargs.net_arch`."""
    kind: DimensionKind
    values: tuple[Any, ...]
    """The values to choose from, or else the lowest and the highest value."""
    log: LogScale
    origin: str
    """The file and line, for messages."""

    @property
    def name(self) -> str:
        """The name of the sampler's parameter. Studies store it, so it must not change."""
        if self.kind == "power_of_two":
            return f"log2 {self.key}"
        if self.log == "complement":
            return f"1 - {self.key}"
        return self.key

    @property
    def parameters(self) -> list[Any]:
        """The parameters that the sampler chooses from, or else the lowest and the highest one."""
        if self.kind == "choice":
            return [_as_categorical(value) for value in self.values]
        return sorted(self._encode(end) for end in self.values)

    def decode(self, parameter: Any) -> Any:
        """Return the hyperparameter's value for a parameter that the sampler drew."""
        if self.kind == "choice":
            return self.values[self.parameters.index(parameter)]
        if self.kind == "power_of_two":
            return 2**parameter
        if self.log == "complement":
            return 1 - parameter
        return parameter

    def holds(self, value: Any) -> bool:
        """Tell whether some draw gives exactly `value`."""
        if self.kind == "choice":
            return any(_stands_for(choice, value) for choice in self.values)
        number = _start_of(value)
        low, high = self.values
        if type(number) not in (int, float) or not low <= number <= high:
            return False
        return self.kind == "float" or self.decode(self._encode(number)) == number

    def encode(self, value: Any) -> Any:
        """Return the parameter for a `value` that this dimension `holds`. This is the inverse of `decode`."""
        if self.kind == "choice":
            index = next(index for index, choice in enumerate(self.values) if _stands_for(choice, value))
            return self.parameters[index]
        return self._encode(_start_of(value))

    def setting(self, value: object, entry: Hyperparams) -> Setting:
        """Return the setting for a drawn `value`. Where `entry` has a schedule, a drawn number becomes its start."""
        present = entry_value(entry, self.key)
        if isinstance(present, Decay) and type(value) is float:
            value = replace(present, start=value)
        return Setting(("hp", *self.key.split(".")), value, Origin(Source.TRIAL, self.origin))

    def _encode(self, value: float) -> float:
        """Return the parameter that is nearest to a number in the range."""
        if self.kind == "power_of_two":
            return round(math.log2(value))
        if self.kind == "int":
            return round(value)
        if self.log == "complement":
            return 1 - value
        return float(value)


def _start_of(value: Any) -> Any:
    """Return the start of a schedule, which is what a draw sets, and any other value as it is."""
    return value.start if isinstance(value, Decay) else value


def _stands_for(choice: object, value: object) -> bool:
    """Tell whether `choice`, as it is written in a search space, gives the checked hyperparameter `value`."""
    if isinstance(choice, str) and isinstance(value, ImportPath):
        return ImportPath.parse(choice) == value
    return plain(choice) in (plain(value), _start_of(value))


def _as_categorical(value: object) -> str | float | None:
    """Return `value` as a scalar, since Optuna can store no other choice. A list, for example, becomes text."""
    if isinstance(value, str | int | float | None):
        return value
    return format_literal(value)


def entry_value(entry: Hyperparams, key: str) -> Any:
    """Return the value of a hyperparameter such as `policy_kwargs.net_arch`, or None if `entry` has none."""
    value: object = {**vars(entry), **entry.arguments}
    for name in key.split("."):
        if not isinstance(value, Mapping):
            return None
        value = value.get(name)
    return value


def built_in_space(algo: str, is_atari: bool) -> Path:
    """Return the path of our search space for `algo`. Some algorithms have a second one for Atari."""
    names = [f"{algo}-atari", algo] if is_atari else [algo]
    for name in names:
        path = data_folder("configs") / "search" / f"{name}.yaml"
        if path.is_file():
            return path
    raise InputError(f"{algo} has no search space; give one with --search-space")


def read_space(path: Path) -> list[Dimension]:
    """Read a search space from a YAML file."""
    return parse_space(read_yaml(path), str(path))


def parse_space(written: object, source: str) -> list[Dimension]:
    """Check a search space that was read from YAML or made by `export_space`. Errors name `source` as its place."""
    if not isinstance(written, Mapping) or not written:
        raise InputError(f"{source}:1: expected lines such as `gamma: {{float: [0.9, 0.999]}}`")
    return list(_parse_dimensions(written, source))


def export_space(space: Sequence[Dimension]) -> dict[str, Any]:
    """Return a search space as JSON data, which `parse_space` reads again."""
    return {dimension.key: {dimension.kind: plain(dimension.values), "log": dimension.log} for dimension in space}


def _parse_dimensions(written: Mapping[Any, Any], source: str, key_prefix: str = "") -> Iterator[Dimension]:
    for name, definition in written.items():
        key = f"{key_prefix}{name}"
        if _holds_dimensions(definition):
            yield from _parse_dimensions(definition, source, key_prefix=f"{key}.")
        else:
            origin = locate_key(source, written, name)
            with blame(f"{origin}: {key}"):
                dimension = _parse_dimension(key, definition, origin)
            yield dimension


def _holds_dimensions(definition: object) -> bool:
    """Tell whether `definition` has dimensions nested in it, as `policy_kwargs` does, rather than being one."""
    if not isinstance(definition, Mapping) or not definition:
        return False
    return all(isinstance(inner, Mapping) for inner in definition.values())


def _parse_dimension(key: str, definition: Any, origin: str) -> Dimension:
    """Check a definition such as `{float: [1e-5, 1e-3], log: true}`."""
    if key == "n_timesteps":
        raise InputError("the budget cannot be searched; set it with -n")
    kind = _parse_kind(definition)
    log = definition.get("log", False)
    if not (kind == "float" and log == "complement"):
        log = coerce(log, bool)
    written_values = freeze(definition[kind])

    if kind == "choice":
        choices = coerce(written_values, list)
        if not choices:
            raise InputError("needs something to choose from")
        return Dimension(key, kind, tuple(choices), log=False, origin=origin)

    range_type = tuple[float, float] if kind == "float" else tuple[int, int]
    low, high = coerce(written_values, range_type)
    _check_range(kind, low, high, log)
    if kind == "power_of_two":
        log = False  # Drawing the exponent is a log scale already.
    return Dimension(key, kind, (low, high), log=log, origin=origin)


def _parse_kind(definition: object) -> DimensionKind:
    known_kinds = get_args(DimensionKind)
    kinds = []
    if isinstance(definition, Mapping):
        kinds = [name for name in definition if name != "log"]
    if len(kinds) == 1 and kinds[0] in known_kinds:
        return kinds[0]
    first_kind = kinds[0] if kinds else ""
    raise InputError(f"expected one kind of range, as in {{float: [0.1, 1]}}{hint(first_kind, known_kinds)}")


def _check_range(kind: DimensionKind, low: float, high: float, log: LogScale) -> None:
    if not -math.inf < low <= high < math.inf:
        raise InputError(f"expected [low, high], got [{low}, {high}]")
    if kind == "power_of_two" and not (_is_power_of_two(int(low)) and _is_power_of_two(int(high))):
        raise InputError(f"expected two powers of two, got [{low}, {high}]")
    if log == "complement" and high >= 1:
        raise InputError("a log scale needs values below 1")
    if log is True and low <= 0:
        raise InputError("a log scale needs values above 0")


def _is_power_of_two(number: int) -> bool:
    return number > 0 and number.bit_count() == 1


def _power_of_two_at_most(limit: int) -> int:
    """Return the largest power of two that does not exceed `limit`, or 1 if there is none."""
    exponent = max(limit, 1).bit_length() - 1
    return 2**exponent


def fit_to_budget(
    drawn: Mapping[str, Any], entry: Hyperparams, fixed: Sequence[str], warm_up_per_env: int | None = 0
) -> dict[str, Any]:
    """Return the `drawn` values with counts lowered, so that a run makes several updates and a batch fits its rollout.

    A count of `entry` that was not drawn may be lowered too, and is then added. The keys in `fixed` are left alone,
    and no count goes below what the algorithm needs. `warm_up_per_env` is how many steps it needs of each env before
    its first update. None means that this is unknown, so that `learning_starts` cannot be lowered safely.
    """
    fitted = dict(drawn)

    def value(key: str) -> Any:
        return fitted.get(key, entry_value(entry, key))

    def lower(key: str, limit: int, minimum: int = 1) -> None:
        if key not in fixed and type(value(key)) is int and value(key) > max(limit, minimum):
            fitted[key] = max(_power_of_two_at_most(limit), minimum)

    n_envs = value("n_envs")
    # `n_steps` and `train_freq` count the steps of each env between two updates.
    max_steps_per_update = entry.n_timesteps // (_MIN_UPDATES_PER_RUN * n_envs)
    if _is_off_policy(entry):
        if warm_up_per_env is not None:
            lower("learning_starts", entry.n_timesteps // 4, minimum=warm_up_per_env * n_envs)
        lower("train_freq", max_steps_per_update)
        if "gradient_steps" in drawn and type(value("train_freq")) is int:
            lower("gradient_steps", value("train_freq") * n_envs)  # At most one for each new transition.
    elif "n_steps" in entry.arguments:  # An on-policy algorithm.
        # Normalising takes two advantages, and TRPO keeps only one of every `sub_sampling_factor`.
        sub_sampling_factor = value("sub_sampling_factor") or 1
        lower("n_steps", max_steps_per_update, minimum=max(sub_sampling_factor // n_envs + 1, 2))
        lower("batch_size", value("n_steps") * n_envs, minimum=2)
    elif "n_delta" in entry.arguments:  # ARS keeps the best `n_top` of its `n_delta` directions.
        lower("n_top", value("n_delta"))
    return fitted


def narrow(space: Sequence[Dimension], fits: Sequence[Fit]) -> list[Dimension]:
    """Return `space` with each range of counts cut off at the largest count that any of `fits` leaves.

    Otherwise `fit_to_budget` would lower all larger draws to one count, and the sampler would waste trials on them.
    """
    most_generous_draw = _most_generous_draw(space)
    narrowed = []
    for dimension in space:
        if dimension.kind in ("int", "power_of_two") and dimension.key != "n_envs":
            largest_fit = max(fit(most_generous_draw)[dimension.key] for fit in fits)
            low = dimension.values[0]
            narrowed.append(replace(dimension, values=(low, max(largest_fit, low))))
        else:
            narrowed.append(dimension)
    return narrowed


def _most_generous_draw(space: Sequence[Dimension]) -> dict[str, int]:
    """Return a draw with every count at its highest, except `n_envs`: fewer envs leave more steps for each."""
    draw = {}
    for dimension in space:
        if dimension.kind in ("int", "power_of_two"):
            low, high = dimension.values
            draw[dimension.key] = low if dimension.key == "n_envs" else high
        elif dimension.kind == "choice" and dimension.key in _BOUNDING_COUNTS:
            draw[dimension.key] = max(dimension.values)
    return draw


def steps_before_pruning(hp: Hyperparams) -> int:
    """Return the number of env steps in which a run makes its first few updates. No trial is pruned before that."""
    arguments = hp.arguments
    if not _is_off_policy(hp):
        return _MIN_UPDATES_BEFORE_PRUNING * arguments.get("n_steps", 0) * hp.n_envs
    # A frequency with a unit, such as [1, episode], counts as one step.
    train_freq = arguments["train_freq"] if type(arguments["train_freq"]) is int else 1
    return arguments["learning_starts"] + _MIN_UPDATES_BEFORE_PRUNING * train_freq * hp.n_envs


def _is_off_policy(hp: Hyperparams) -> bool:
    return "buffer_size" in hp.arguments
