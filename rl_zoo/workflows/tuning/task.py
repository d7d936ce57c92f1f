"""What a study optimises: its envs, their entries and the search space, all checked before it starts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from rl_zoo.config import search
from rl_zoo.config.export import export_spec
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.roles import Role
from rl_zoo.config.settings import Origin, Setting, Source, split_at_trial
from rl_zoo.config.spec import TuneSpec, options_with_role
from rl_zoo.envs.catalog import describe_env
from rl_zoo.envs.factory import make_env
from rl_zoo.errors import InputError
from rl_zoo.runs.folder import StudyFolder
from rl_zoo.runs.scores import Scores
from rl_zoo.workflows.playing.scoring import RandomPlayer, score_episodes
from rl_zoo.workflows.training.assembly import check_buildable
from rl_zoo.workflows.training.planning import plan_run
from rl_zoo.workflows.tuning.header import Scale

_RANDOM_EPISODES = 20
# Each trial has seeds of its own, and a study may have several envs, each with its core.
_FIXED_OPTIONS = [
    name for name in options_with_role(Role.TASK, Role.LEARNING, Role.SCORING) if name not in ("seed", "env", "core")
]


class Task:
    def __init__(self, settings: Sequence[Setting], options: TuneSpec) -> None:
        self._options = options
        self._before, self._after = split_at_trial(settings)
        self.fixed = [".".join(map(str, setting.path[1:])) for setting in self._after if setting.path[0] == "hp"]
        if any(setting.path in [("resume",), ("upload_to",)] for setting in settings):
            raise InputError("a study takes neither --resume nor --upload-to; the same command continues it")
        envs: Sequence[str | None] = options.envs or [None]
        plans = [plan_run([*settings, *_env(env)]) for env in envs]
        specs = [plan.spec for plan in plans]
        self.is_core_automatic = "core" in plans[0].automatic
        self.cores: dict[str, str] = {spec.env: spec.core for spec in specs}
        self.entries = {spec.env: spec for spec in specs}
        self.spec = specs[0]
        self.name = options.study_name or "+".join(options.envs or [self.spec.env])
        is_atari = all(describe_env(spec.env, spec.gym_packages).atari for spec in specs)
        path = Path(options.search_space or search.built_in_space(self.spec.algo, is_atari)).expanduser()
        self.use_space(search.read_space(path))
        for spec in specs:
            check_buildable(spec)

    @property
    def folder(self) -> StudyFolder:
        return StudyFolder.of(self.spec.log_folder, self.spec.algo, self.name, self._options.optimization_log_path)

    def use_space(self, space: Sequence[search.Dimension]) -> None:
        self.space = [item for item in space if not any(_overlap(item.key, key) for key in self.fixed)]
        if not self.space:
            raise InputError("nothing is left to search: the command line fixes every key of the search space")
        for env, index in product(self.entries, range(max(len(item.values) for item in self.space))):
            self.plan(env, {item.key: item.values[min(index, len(item.values) - 1)] for item in self.space})
        self.space = search.narrow(self.space, [spec.hp for spec in self.entries.values()], self.fixed)

    def plan(self, env: str, drawn: Mapping[str, Any] | None) -> ResolvedRun:
        """With nothing drawn, the entry as it is."""
        entry, dimensions = self.entries[env].hp, {item.key: item for item in self.space}
        values = {} if drawn is None else search.fit_to_budget(drawn, entry, self.fixed)
        own = [
            dimensions[key].setting(value, entry)
            if key in dimensions
            else Setting(("hp", key), value, Origin(Source.TRIAL, "the budget"))
            for key, value in values.items()
        ]
        return _plan_on_core([*self._before, *own, *self._after, *_env(env)], self.cores[env])

    def n_evaluations(self) -> int:
        return self._options.n_evaluations or min(max(self.spec.hp.n_timesteps // 100_000, 4), 20)

    def run_of(self, plan: ResolvedRun, seed: int, log_folder: Path, may_be_pruned: bool) -> ResolvedRun:
        every = math.ceil(plan.spec.hp.n_timesteps / (self.n_evaluations() if may_be_pruned else 1))
        changes: dict[str, Any] = {"seed": seed, "log_folder": str(log_folder), "eval_freq": every}
        return replace(plan, spec=replace(plan.spec, verbose=0, progress=False, state_interval=-1, **changes))

    def identity(self) -> dict[str, Any]:
        """What trials must share for their scores to be comparable."""
        exported = export_spec(self.spec)
        return {
            "env": list(self.entries),
            "seeds_per_trial": self._options.seeds_per_trial,
            **{name: exported[name] for name in _FIXED_OPTIONS},
            **dict(self._entry_values()),
        }

    def random_scores(self, env: str) -> Scores:
        with closing(make_env(self.entries[env].evaluation_env, seed=0)) as vector_env:
            return score_episodes(RandomPlayer(vector_env), vector_env, _RANDOM_EPISODES, deterministic=False)

    def _entry_values(self) -> Iterator[tuple[str, Any]]:
        for env, spec in self.entries.items():
            exported = export_spec(spec)
            yield from (
                (f"{key} for {env}", value) for key, value in exported["hp"].items() if key not in exported["live"]
            )


def normalised(score: float, scale: Sequence[float] | None) -> float:
    return score if scale is None else (score - scale[0]) / scale[1]


def scale_between(random: Scores, good: float) -> Scale:
    """Random play becomes 0, and `good` 1. If that is no better, the unit is random play's own spread."""
    return Scale(random.mean_reward, max(good - random.mean_reward, random.std_reward) or 1.0)


def _plan_on_core(settings: Sequence[Setting], core: str) -> ResolvedRun:
    """Plan a run in which `--core auto` stands for the study's `core`, whatever it would choose today."""
    plan = plan_run(settings)
    if plan.spec.core != core:
        # A drawn value may rule that core out, as a custom `rollout_buffer_class` does ours. Then `auto` decides.
        with suppress(InputError):
            return plan_run([*settings, Setting(("core",), core, Origin(Source.SAVED, "the study"))])
    return plan


def _env(env: str | None) -> list[Setting]:
    return [Setting(("env",), env, Origin(Source.FLAG, "--env"))] if env else []


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")
