"""Resolves settings, wherever they were written, to a checked and frozen spec. Every command goes through here."""

import secrets
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from rl_zoo.config.arguments import Signature
from rl_zoo.config.coerce import coerce, inside
from rl_zoo.config.env_ids import with_file_as_package
from rl_zoo.config.hyperparams import check_hyperparams
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.metrics import parse_metrics
from rl_zoo.config.settings import MergedSettings, Origin, Setting, SettingError, Source
from rl_zoo.config.spec import AUTO_POLICY, Hyperparams, PlaySpec, RunSpec
from rl_zoo.config.tables import Entry, built_in_table, choose_entry, is_module
from rl_zoo.config.values import EMPTY, Component, FrozenMap
from rl_zoo.errors import InputError, nearest
from rl_zoo.source.files import SourceFile

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

ATARI_WRAPPER = ImportPath("stable_baselines3.common.atari_wrappers.AtariWrapper")
_ATARI_FRAME_STACK = 4

# A `RunSpec` holds this while its options are checked and its hyperparameters are not yet.
_PENDING_HYPERPARAMS = Hyperparams(policy="", n_timesteps=0)

Options = TypeVar("Options")
SpecWithEnv = TypeVar("SpecWithEnv", RunSpec, PlaySpec)

AtariForm = Literal["envpool", "gymnasium", "noframeskip", "legacy"]
"""The forms of an Atari id, in this order: `Alien-v5`, `ALE/Alien-v5`, `AlienNoFrameskip-v4` and `Alien-v4`."""


@dataclass(frozen=True)
class EnvInfo:
    """What resolving has to know of an env: the `env_kwargs` that it takes, and for an Atari game the id's form."""

    signature: Signature
    atari: AtariForm | None = None


class Catalog(Protocol):
    """Looks up the installed algorithms and envs. It is handed in, so that this package need not import them."""

    def algorithm(self, name: str) -> "type[BaseAlgorithm]":
        """Return the class of the algorithm `name`, or raise an `InputError`."""

    def env(self, env_id: str, packages: Sequence[str]) -> EnvInfo:
        """Describe the env `env_id` after importing `packages`, or raise an `InputError`."""


@dataclass(frozen=True)
class ResolvedRun:
    """The spec of a run, together with the table entry and the merged settings that it came from."""

    spec: RunSpec
    entry: Entry | None
    merged: MergedSettings
    resume: Path | None = None
    """The folder of the earlier run that this one continues, if any."""
    requested: Mapping[str, object] = EMPTY
    """What `run.json` is to keep under this key, so that a named job can recognise its run later."""
    like: Path | None = None
    """The folder of the run that this one repeats, if any."""
    # These two are kept out of the spec, which goes into every model file and so to whoever gets the agent.
    tags: tuple[str, ...] = ()
    note: str | None = None
    command: str = field(default_factory=lambda: shlex.join(sys.orig_argv))
    """The command line that has planned the run. That of a worker process would tell nobody anything."""
    source_in_process: tuple[SourceFile, ...] = ()
    """What the run uses of the script or notebook that has planned it: its code, and objects in the settings."""

    @property
    def automatic(self) -> list[str]:
        """The names of the options that the user left to us, such as a random seed or `--core auto`.

        `spec` has the values that they were settled to.
        """
        return [name for name in self.merged.values if self.merged.origin(name).source is Source.AUTOMATIC]

    @property
    def overridden(self) -> list[str]:
        """The names of the hyperparameters that were set from outside the table, such as by a flag."""
        return self.merged.keys_not_from((Source.TABLE, Source.DEFAULT), "hp")

    def with_settled_option(self, name: str, value: object) -> "ResolvedRun":
        """Return this run with the option `name`, which was `auto`, settled to `value` and listed as `automatic`."""
        change: dict[str, Any] = {name: value}
        setting = Setting((name,), value, Origin(Source.AUTOMATIC, "auto"))
        return replace(self, spec=replace(self.spec, **change), merged=self.merged.with_setting(setting))


def with_policy(spec: RunSpec, policy: str) -> RunSpec:
    """Return `spec` with `policy: auto` standing for the alias `policy`. Any other policy stays."""
    if spec.hp.policy != AUTO_POLICY:
        return spec
    return replace(spec, hp=replace(spec.hp, policy=policy))


def resolve(settings: Sequence[Setting], catalog: Catalog, inherited: Sequence[Setting] = ()) -> ResolvedRun:
    """Merge and check the settings of one run. Anything wrong is an `InputError` that says where it was written.

    Later sources win: the algorithm's defaults, `inherited`, the table's entry, and `settings` in their order.
    `inherited` are the settings of a saved agent. They take the place of our own table, but not of a user's file.

    A hyperparameter such as `learning_rate` ends up in `spec.hp.arguments`. From there, `rl_zoo/algorithms/build.py`
    passes it to the algorithm's constructor.
    """
    # The options come first, since the algorithm and the env decide which entry of which table applies.
    merged = MergedSettings([*inherited, *settings])
    with _naming_origins(merged):
        spec = _check_options(merged.values.without("hp"))
        spec = _with_file_as_package(spec)
        with inside("metrics"):
            spec = replace(spec, metrics=tuple(map(str, parse_metrics(spec.metrics))))
        with inside("algo"):
            algorithm = catalog.algorithm(spec.algo)
        with inside("env"):
            env = catalog.env(spec.env, spec.gym_packages)

    has_own_wrappers = any(setting.path == ("hp", "env_wrapper") for setting in settings)
    entry = _find_entry(spec, env, use_our_table=not inherited, has_own_wrappers=has_own_wrappers)
    entry_settings = entry.settings if entry else ()
    merged = MergedSettings([_empty_hyperparams(spec.algo, entry), *inherited, *entry_settings, *settings])
    with _naming_origins(merged):
        with inside("hp"):
            hp_values = coerce(merged.values.get("hp", EMPTY), dict)
            hp = check_hyperparams(hp_values, algorithm, env.signature)
        with inside("eval_env_kwargs"):
            eval_env_kwargs = env.signature.check(spec.eval_env_kwargs)

    # What the user left open is settled now, so that the spec describes the run in full.
    if spec.seed < 0:
        spec = replace(spec, seed=_random_seed())
        merged.apply(Setting(("seed",), spec.seed, Origin(Source.AUTOMATIC, "random")))
    if spec.conf_file and not is_module(spec.conf_file):
        spec = replace(spec, conf_file=str(Path(spec.conf_file).absolute()))
    if _needs_atari_preprocessing(hp, env.atari):
        hp = _add_atari_preprocessing(hp, merged)
    spec = replace(spec, hp=hp, eval_env_kwargs=eval_env_kwargs)
    with _naming_origins(merged), inside("env_groups"):
        spec = replace(spec, env_groups=_count_env_groups(spec, env))
    return ResolvedRun(spec, entry, merged)


def resolve_play(settings: Iterable[Setting]) -> PlaySpec:
    """Merge and check the settings of a command that loads an agent."""
    settings = list(settings)
    stated = frozenset(str(setting.path[0]) for setting in settings)
    spec = replace(resolve_options(PlaySpec, settings), _stated=stated)
    with _naming_origins(MergedSettings(settings)):
        spec = _with_file_as_package(spec)
    model_requests = [spec.load_best, spec.load_last_checkpoint, spec.load_checkpoint is not None]
    if model_requests.count(True) > 1:
        raise InputError("choose only one of the best model, a checkpoint and the last checkpoint")
    if spec.width is not None and not 16 <= spec.width <= 8192:
        raise InputError(f"--width: must be from 16 to 8192, got {spec.width}")
    if spec.video_episodes is not None and "n_timesteps" in stated:
        raise InputError("give the length of a video as --episodes or as -n, not both")
    if spec.names_cleanrl_repo and "seed" not in stated:
        spec = replace(spec, seed=1)  # It is part of the repo's name, and CleanRL's default.
    if spec.seed < 0:
        return replace(spec, seed=_random_seed())
    return spec


def resolve_options(spec_class: type[Options], settings: Iterable[Setting]) -> Options:
    """Merge and check settings for a flat dataclass of options, such as `ReportSpec`, and return an instance."""
    merged = MergedSettings(settings)
    with _naming_origins(merged):
        options = Signature.of(spec_class).check(merged.values)
        return spec_class(**options)


def split_off_options(settings: Sequence[Setting], spec_class: type[Options]) -> tuple[list[Setting], Options]:
    """Resolve the settings that are options of `spec_class`. Return the other settings, and that spec."""
    option_names = Signature.of(spec_class).parameters
    matching = [setting for setting in settings if setting.path[0] in option_names]
    others = [setting for setting in settings if setting.path[0] not in option_names]
    return others, resolve_options(spec_class, matching)


@contextmanager
def _naming_origins(merged: MergedSettings) -> Iterator[None]:
    """Add to any `SettingError` of the block where the bad value was written."""
    try:
        yield
    except SettingError as error:
        raise merged.explain(error) from error


def _with_file_as_package(spec: SpecWithEnv) -> SpecWithEnv:
    env_id, packages = with_file_as_package(spec.env, spec.gym_packages)
    return replace(spec, env=env_id, gym_packages=packages)


def _random_seed() -> int:
    # The global generators may have been seeded already, by an earlier run in this process.
    return secrets.randbelow(2**31)


def _check_options(options: FrozenMap) -> RunSpec:
    """Check every setting of a run except the hyperparameters, for which the result holds a placeholder."""
    signature = Signature.of(RunSpec, without=["hp"])
    for name in options:
        # A misspelt option is left to `check`, which suggests the right spelling.
        if name not in signature.parameters and not nearest(name, signature.parameters, cutoff=0.75):
            raise SettingError(f"unknown setting; if it is a hyperparameter, write hp.{name}", (name,))
    checked = signature.check(options)
    # RL Zoo's command lines give "" for an option that is not set, as in `-tb ""`.
    unset = [name for name, value in checked.items() if value == "" and signature.parameters[name].default is None]
    return RunSpec(hp=_PENDING_HYPERPARAMS, **checked.without(*unset))


def _find_entry(spec: RunSpec, env: EnvInfo, use_our_table: bool, has_own_wrappers: bool) -> Entry | None:
    """Return the env's entry in the user's file, or else in our table. Without either, there is none."""
    source = spec.conf_file
    if not source and use_our_table:
        source = built_in_table(spec.algo)
    if not source:
        return None
    # Our entries for a family are made for the observations that their own wrappers give.
    use_families = bool(spec.conf_file) or not has_own_wrappers
    return choose_entry(source, spec.env, is_atari=env.atari is not None, use_families=use_families)


def _empty_hyperparams(algo: str, entry: Entry | None) -> Setting:
    """Return the first setting of `hp`. An error about a missing key, which has no line, reports its origin."""
    label = f"{entry.source}, entry {entry.name}" if entry else f"{algo} has no table, so use -conf"
    return Setting(("hp",), EMPTY, Origin(Source.TABLE, label))


def _count_env_groups(spec: RunSpec, env: EnvInfo) -> int:
    """Return the number of groups in which the envs take turns: the user's number once checked, or else ours."""
    hp = spec.hp
    has_vector_wrapper = hp.normalize is not None or bool(hp.vec_env_wrapper)
    if spec.env_groups is None:
        # Taking turns pays only if one group can step in the background while the policy runs for another.
        steps_in_background = env.atari is not None or spec.vec_env == "subproc"
        if spec.loop == "sebulba" and steps_in_background and not has_vector_wrapper:
            return min(2, hp.n_envs)
        return 1
    if spec.env_groups > hp.n_envs:
        raise SettingError(f"must be at most n_envs, which is {hp.n_envs}")
    if spec.env_groups > 1 and has_vector_wrapper:
        raise SettingError("must be 1 with normalize or vec_env_wrapper, which work on all envs at once")
    return spec.env_groups


def _needs_atari_preprocessing(hp: Hyperparams, atari_form: AtariForm | None) -> bool:
    """Tell whether the env's id stands for Atari's usual preprocessing, and the entry does not have it yet."""
    if atari_form in (None, "legacy"):
        return False
    if hp.env_kwargs.get("obs_type", "rgb") != "rgb":
        return False
    if any(wrapper.target.load() is ATARI_WRAPPER.load() for wrapper in hp.env_wrapper):
        return False
    # As in RL Zoo, an entry with other wrappers gets the bare emulator. EnvPool's ids have never meant that.
    return not hp.env_wrapper or atari_form == "envpool"


def _add_atari_preprocessing(hp: Hyperparams, merged: MergedSettings) -> Hyperparams:
    """Return `hp` with `AtariWrapper` and stacked frames, and note in `merged` where these came from."""
    implied_keys = ["env_wrapper"]
    hp = replace(hp, env_wrapper=(Component(ATARI_WRAPPER), *hp.env_wrapper))
    if hp.frame_stack is None:
        implied_keys.append("frame_stack")
        hp = replace(hp, frame_stack=_ATARI_FRAME_STACK)
    for key in implied_keys:
        if key not in merged.values["hp"]:
            # Only the origin matters here, for `--print-config`. The value is read from the spec.
            merged.apply(Setting(("hp", key), None, Origin(Source.DEFAULT, "Atari protocol")))
    return hp
