"""The one way from settings, wherever they were written, to a `RunSpec`."""

import copy
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar, cast

from rl_zoo.config.arguments import Signature
from rl_zoo.config.coerce import coerce, inside
from rl_zoo.config.hyperparams import check_hyperparams
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.settings import MergedSettings, Origin, Setting, SettingError, Source
from rl_zoo.config.spec import Hyperparams, PlaySpec, RunSpec
from rl_zoo.config.tables import Entry, built_in_table, choose_entry, is_module
from rl_zoo.config.values import EMPTY, Component, FrozenMap
from rl_zoo.errors import InputError, nearest

ATARI_WRAPPER = ImportPath("stable_baselines3.common.atari_wrappers.AtariWrapper")

Options = TypeVar("Options")
AtariForm = Literal["envpool", "gymnasium", "noframeskip", "legacy"]


@dataclass(frozen=True)
class EnvInfo:
    signature: Signature
    atari: AtariForm | None = None


class Catalog(Protocol):
    """What resolving has to know of the installed libraries. Each method raises `InputError` for a bad name."""

    def algorithm(self, name: str) -> type: ...

    def env(self, env_id: str, packages: Sequence[str]) -> EnvInfo: ...


@dataclass(frozen=True)
class ResolvedRun:
    spec: RunSpec
    entry: Entry | None
    merged: MergedSettings
    resume: Path | None = None

    @property
    def automatic(self) -> list[str]:
        """The options that the user left to us, such as a random seed or `--core auto`. `spec` has our choices."""
        return [name for name in self.merged.values if self.merged.origin(name).source is Source.AUTOMATIC]

    def with_choice(self, name: str, value: object) -> "ResolvedRun":
        """The same run with the option `name`, which was `auto`, settled."""
        merged = copy.copy(self.merged)
        merged.apply(Setting((name,), value, Origin(Source.AUTOMATIC, "auto")))
        return replace(self, spec=replace(self.spec, **{name: cast(Any, value)}), merged=merged)

    @property
    def overridden(self) -> list[str]:
        """The hyperparameters that the entry does not decide alone."""
        return self.merged.keys_not_from((Source.TABLE, Source.DEFAULT), "hp")


def resolve(settings: Sequence[Setting], catalog: Catalog, inherited: Sequence[Setting] = ()) -> ResolvedRun:
    """Merge and check: algorithm default < `inherited` < table entry < `settings`, in their order.

    `inherited` are the settings of a saved agent. They stand in for our own table, but not for a user's file.
    """
    merged = MergedSettings([*inherited, *settings])
    with _explained(merged):
        spec = _check_options(merged.values.without("hp"))
        with inside("algo"):
            algorithm = catalog.algorithm(spec.algo)
        with inside("env"):
            env = catalog.env(spec.env, spec.gym_packages)

    source = spec.conf_file or (None if inherited else built_in_table(spec.algo))
    entry = choose_entry(source, spec.env, env.atari is not None) if source else None
    where = f"{entry.source}, entry {entry.name}" if entry else f"{spec.algo} has no table, so use -conf"
    # The first setting gives a missing key, which has no line of its own, something to be blamed on.
    merged = MergedSettings(
        [
            Setting(("hp",), EMPTY, Origin(Source.TABLE, where)),
            *inherited,
            *(entry.settings if entry else ()),
            *settings,
        ]
    )
    with _explained(merged):
        with inside("hp"):
            hp = check_hyperparams(coerce(merged.values.get("hp", EMPTY), dict), algorithm, env.signature)
        with inside("eval_env_kwargs"):
            eval_env_kwargs = env.signature.check(spec.eval_env_kwargs)

    if spec.seed < 0:
        spec = replace(spec, seed=secrets.randbelow(2**31))
        merged.apply(Setting(("seed",), spec.seed, Origin(Source.AUTOMATIC, "random")))
    if spec.conf_file and not is_module(spec.conf_file):
        spec = replace(spec, conf_file=str(Path(spec.conf_file).absolute()))
    hp = _with_atari_protocol(hp, env.atari, merged)
    spec = replace(spec, hp=hp, eval_env_kwargs=eval_env_kwargs)
    with _explained(merged), inside("env_groups"):
        return ResolvedRun(replace(spec, env_groups=_env_groups(spec, env)), entry, merged)


def resolve_play(settings: Iterable[Setting]) -> PlaySpec:
    spec = resolve_options(PlaySpec, settings)
    if spec.load_best + spec.load_last_checkpoint + (spec.load_checkpoint is not None) > 1:
        raise InputError("choose only one of the best model, a checkpoint and the last checkpoint")
    return spec if spec.seed >= 0 else replace(spec, seed=secrets.randbelow(2**31))


def resolve_options(kind: type[Options], settings: Iterable[Setting]) -> Options:
    """A flat dataclass of a command's own options."""
    merged = MergedSettings(settings)
    with _explained(merged):
        return kind(**Signature.of(kind).check(merged.values))


def split_off(settings: Sequence[Setting], kind: type[Options]) -> tuple[list[Setting], Options]:
    """The settings that are left for a run, and the options of `kind` that the others come to."""
    names = Signature.of(kind).parameters
    own = [setting for setting in settings if setting.path[0] in names]
    return [setting for setting in settings if setting.path[0] not in names], resolve_options(kind, own)


@contextmanager
def _explained(merged: MergedSettings) -> Iterator[None]:
    try:
        yield
    except SettingError as mismatch:
        raise merged.explain(mismatch) from mismatch


def _check_options(options: FrozenMap) -> RunSpec:
    """All but the hyperparameters, which cannot be looked up before the algorithm and the env are known."""
    signature = Signature.of(RunSpec, without=["hp"])
    for name in options.keys() - signature.parameters.keys():
        if not nearest(name, signature.parameters, cutoff=0.75):
            raise SettingError(f"unknown setting; if it is a hyperparameter, write hp.{name}", (name,))
    checked = signature.check(options)
    unset = [name for name, value in checked.items() if value == "" and getattr(RunSpec, name) is None]
    return RunSpec(hp=cast(Any, None), **checked.without(*unset))


def _env_groups(spec: RunSpec, env: EnvInfo) -> int:
    """By default two, for the Sebulba loop on envs that step in the background."""
    hp = spec.hp
    spans_all_envs = hp.normalize is not None or hp.vec_env_wrapper
    if spec.env_groups is None:
        steps_apart = env.atari is not None or spec.vec_env == "subproc"
        return min(2, hp.n_envs) if spec.loop == "sebulba" and steps_apart and not spans_all_envs else 1
    if spec.env_groups > hp.n_envs:
        raise SettingError(f"must be at most n_envs, which is {hp.n_envs}")
    if spec.env_groups > 1 and spans_all_envs:
        raise SettingError("must be 1 with normalize or vec_env_wrapper, which work on all envs at once")
    return spec.env_groups


def _with_atari_protocol(hp: Hyperparams, form: AtariForm | None, merged: MergedSettings) -> Hyperparams:
    """Spell out the preprocessing that an Atari id stands for, where the entry does not."""
    if form in (None, "legacy") or hp.env_kwargs.get("obs_type", "rgb") != "rgb":
        return hp
    has_wrapper = any(wrapper.target.load() is ATARI_WRAPPER.load() for wrapper in hp.env_wrapper)
    # As in RL Zoo, other wrappers get the bare emulator. EnvPool's ids have never meant that.
    if has_wrapper or (hp.env_wrapper and form != "envpool"):
        return hp
    implied: dict[str, Any] = {"env_wrapper": (Component(ATARI_WRAPPER), *hp.env_wrapper)}
    if hp.frame_stack is None:
        implied["frame_stack"] = 4
    for key in implied.keys() - merged.values["hp"].keys():
        merged.apply(Setting(("hp", key), None, Origin(Source.DEFAULT, "Atari protocol")))
    return replace(hp, **implied)
