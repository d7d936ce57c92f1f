"""What a study optimises: its envs, their entries and the search space, all checked before the study starts."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from stable_baselines3 import HerReplayBuffer

from rl_zoo.config import search
from rl_zoo.config.env_ids import id_without_file
from rl_zoo.config.export import export_spec
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.roles import Role
from rl_zoo.config.search import Dimension
from rl_zoo.config.settings import Origin, Setting, Source, split_at_trial
from rl_zoo.config.spec import RunSpec, TuneSpec, VecBackend, options_with_role
from rl_zoo.envs.catalog import describe_env, find_env
from rl_zoo.errors import InputError
from rl_zoo.runs.files import sha256_of
from rl_zoo.runs.run import Run
from rl_zoo.runs.source import hashes_of
from rl_zoo.runs.study_folder import StudyFolder
from rl_zoo.workflows.launching.pool import with_share_of_cores
from rl_zoo.workflows.training.assembly import check_buildable
from rl_zoo.workflows.training.backend_choice import choose_backend, runs_users_code
from rl_zoo.workflows.training.planning import plan_run
from rl_zoo.workflows.training.users_code import source_of
from rl_zoo.workflows.tuning.objective import check_objective, score_by

# Each trial has seeds of its own, and a study may have several envs, each with its core.
_SHARED_OPTIONS = [
    name for name in options_with_role(Role.TASK, Role.LEARNING, Role.SCORING) if name not in ("seed", "env", "core")
]

# Without `--n-evaluations`, a trial's run is evaluated about this often, within these limits.
_STEPS_PER_EVALUATION = 100_000
_MIN_EVALUATIONS = 4
_MAX_EVALUATIONS = 20


class Task:
    """Turns the settings of a `tune` command, and the values that a trial drew, into runs.

    - `entries`: for each env, the spec of a run with its present entry and nothing drawn.
    - `spec`: that of the first env, which stands for all of them in whatever they share.
    - `source`: the hash of each of the user's own files.
    - `space`: the dimensions that are searched.
    - `cores`: for each env, the core that trials run on. If `is_core_automatic`, a continued study replaces them.
    - `backends`: for each env, what `--vec-env auto` stands for. It is empty until the study is started or continued.
    - `max_eval_envs`: the limit on the default of `--n-eval-envs`. A continued study lowers it to its own count.
    """

    space: list[Dimension]

    def __init__(self, settings: Sequence[Setting], options: TuneSpec, trains_here: bool = True) -> None:
        if any(setting.path in [("resume",), ("upload_to",)] for setting in settings):
            raise InputError("a study takes neither --resume nor --upload-to; the same command continues it")
        if any(setting.path == ("like",) for setting in settings):
            raise InputError("a study takes no --like; give it the run's hyperparameters with -conf")
        self.options = options
        # Drawn values win over an experiment's settings. The command line wins over both, so what it sets is fixed.
        self._from_experiment, self._from_command = split_at_trial(settings)
        self._fixed_keys = _hyperparameter_keys(self._from_command)

        if options.envs:
            plans = [plan_run([*settings, _env_setting(env)]) for env in options.envs]
        else:
            plans = [plan_run(settings)]
        self.entries: dict[str, RunSpec] = {plan.spec.env: plan.spec for plan in plans}
        self.spec = plans[0].spec
        self.source = hashes_of(file for plan in plans for file in source_of(plan))
        # An id does not hold the file that its env was named by.
        self._envs_as_named = {id_without_file(env): env for env in options.envs}
        self._keys_set_by_user = {key for plan in plans for key in plan.overridden}
        self._from_study: dict[str, list[Setting]] = {env: [] for env in self.entries}
        self.cores: dict[str, str] = {env: spec.core for env, spec in self.entries.items()}
        self.is_core_automatic = "core" in plans[0].automatic
        self.backends: dict[str, VecBackend] = {}
        self._trains_here = trains_here
        self.max_eval_envs = min(spec.evaluation_env.n_envs for spec in self.entries.values())
        self._are_eval_envs_automatic = "n_eval_envs" in plans[0].automatic
        self.name = options.study_name or "+".join(self.entries)

        check_objective(options.objective, self.spec)
        self.use_space(search.read_space(self._space_file()))
        for spec in self.entries.values():
            check_buildable(spec, trains_here)

    @property
    def folder(self) -> StudyFolder:
        return StudyFolder.of(self.spec.log_folder, self.spec.algo, self.name, self.options.optimization_log_path)

    @property
    def n_evaluations(self) -> int:
        """How often a run that may be pruned is evaluated."""
        if self.options.n_evaluations:
            return self.options.n_evaluations
        by_budget = self.spec.hp.n_timesteps // _STEPS_PER_EVALUATION
        return min(max(by_budget, _MIN_EVALUATIONS), _MAX_EVALUATIONS)

    def use_space(self, space: Sequence[Dimension]) -> None:
        """Search `space`, without the keys that the command line fixes and the counts that exceed the budget."""
        self.space = [dimension for dimension in space if not self._is_fixed(dimension.key)]
        if not self.space:
            raise InputError("nothing is left to search: the command line fixes every key of the search space")
        self._check_space()
        self.space = search.narrow(self.space, [partial(self._fit_to_budget, env) for env in self.entries])

    def keep_entries_of(self, identity: Mapping[str, object]) -> None:
        """Take back what our table said when the study with this `identity` began, where it says otherwise today."""
        if self.spec.conf_file:
            return
        origin = Origin(Source.SAVED, "the study")
        for env, spec in self.entries.items():
            exported = export_spec(spec)["hp"]
            for key in exported.keys() - self._keys_set_by_user:
                value = identity.get(_identity_key(key, env), exported[key])
                if value != exported[key]:
                    self._from_study[env].append(Setting(("hp", key), value, origin))
            if self._from_study[env]:
                self.entries[env] = replace(spec, hp=self.plan(env, None).spec.hp)
        self.spec = self.entries[self.spec.env]

    def choose_backends(self) -> dict[str, VecBackend]:
        """Return the env backend of each entry, for a new study. On a cluster, `auto` is left to each trial's node."""
        backends = {}
        for env, spec in self.entries.items():
            backends[env] = spec.vec_env
            if spec.vec_env == "auto" and self._trains_here:
                backends[env] = choose_backend(with_share_of_cores(spec, self.options.n_jobs))
        return backends

    def entry_parameters(self) -> dict[str, object]:
        """Return the sampler's parameters for the entry, in those dimensions where one draw gives every env's value."""
        parameters = {}
        for dimension in self.space:
            values = [search.entry_value(spec.hp, dimension.key) for spec in self.entries.values()]
            if all(dimension.holds(value) for value in values):
                encoded = {dimension.encode(value) for value in values}
                if len(encoded) == 1:
                    parameters[dimension.name] = encoded.pop()
        return parameters

    def plan(self, env: str, drawn: Mapping[str, object] | None) -> ResolvedRun:
        """Plan a run in `env` with the `drawn` value for each searched key, or with None, the entry as it is."""
        from_trial = [] if drawn is None else self._settings_from(drawn, env)
        settings = [*self._from_study[env], *self._from_experiment, *from_trial, *self._from_command]
        if env in self._envs_as_named:
            settings.append(_env_setting(self._envs_as_named[env]))
        plan = self._on_backend_of_study(_plan_on_core(settings, self.cores[env]))
        return replace(plan, spec=self._with_eval_envs_of_study(plan.spec))

    def plan_all_envs(self, drawn: Mapping[str, object] | None) -> dict[str, ResolvedRun]:
        return {env: self.plan(env, drawn) for env in self.entries}

    def prepare_run(self, plan: ResolvedRun, seed: int, log_folder: Path, may_be_pruned: bool) -> ResolvedRun:
        """Make `plan` a run of this study: silent, never resumed, and evaluated only as often as pruning needs."""
        n_evaluations = self.n_evaluations if may_be_pruned else 1
        spec = replace(
            plan.spec,
            seed=seed,
            log_folder=str(log_folder),
            eval_freq=math.ceil(plan.spec.hp.n_timesteps / n_evaluations),
            state_interval=-1,
            verbose=0,
            progress=False,
        )
        return replace(plan, spec=spec)

    def final_score(self, run: Run) -> float:
        """Return what the study judges `run` by: the objective, in the evaluation of its final weights."""
        return score_by(self.options.objective, run.evaluations[run.timesteps])

    def identity(self) -> dict[str, object]:
        """Return what trials must share for their scores to be comparable, as JSON data with keys fit for messages."""
        identity: dict[str, object] = {"env": list(self.entries), "seeds_per_trial": self.options.seeds_per_trial}
        identity |= {"objective": self.options.objective, "direction": self.options.direction}
        options = export_spec(self._with_eval_envs_of_study(self.spec))
        identity |= {name: options[name] for name in _SHARED_OPTIONS}
        identity["trained_agent"] = _checksum(self.spec.trained_agent)
        if self.options.pruner != "none":  # A pruner compares the n-th evaluations of the trials.
            identity["n_evaluations"] = self.n_evaluations
        for env, spec in self.entries.items():
            exported = export_spec(spec)
            for key, value in exported["hp"].items():
                if key not in exported["live"]:  # A live object is only described, and not alike every time.
                    identity[_identity_key(key, env)] = value
        return identity

    def _on_backend_of_study(self, plan: ResolvedRun) -> ResolvedRun:
        spec = plan.spec
        if spec.vec_env != "auto" or spec.env not in self.backends:
            return plan
        backend = self.backends[spec.env]
        if backend == "workers" and runs_users_code(spec) and not runs_users_code(self.entries[spec.env]):
            return plan  # A drawn value has brought in code that could notice workers.
        return replace(plan, spec=replace(spec, vec_env=backend))

    def _with_eval_envs_of_study(self, spec: RunSpec) -> RunSpec:
        if not self._are_eval_envs_automatic:
            return spec
        return replace(spec, n_eval_envs=min(spec.evaluation_env.n_envs, self.max_eval_envs))

    def _space_file(self) -> Path:
        if self.options.search_space:
            return Path(self.options.search_space).expanduser()
        is_atari = all(describe_env(spec.env, spec.gym_packages).atari for spec in self.entries.values())
        return search.built_in_space(self.spec.algo, is_atari)

    def _is_fixed(self, key: str) -> bool:
        """Tell whether the command line sets `key`, a mapping that holds it, or anything inside it."""
        return any(_is_within(key, fixed) or _is_within(fixed, key) for fixed in self._fixed_keys)

    def _check_space(self) -> None:
        """Plan runs with both ends of each range and with every choice, so that a bad one is refused at once."""
        n_points = max(len(dimension.values) for dimension in self.space)
        for env in self.entries:
            for index in range(n_points):
                drawn = {}
                for dimension in self.space:
                    last_index = len(dimension.values) - 1
                    drawn[dimension.key] = dimension.values[min(index, last_index)]
                self.plan(env, drawn)

    def _fit_to_budget(self, env: str, drawn: Mapping[str, object]) -> dict[str, object]:
        spec = self.entries[env]
        return search.fit_to_budget(drawn, spec.hp, self._fixed_keys, _warm_up_per_env(spec))

    def _settings_from(self, drawn: Mapping[str, object], env: str) -> list[Setting]:
        """Turn drawn values into settings, with counts lowered to fit the budget, searched or not."""
        entry = self.entries[env].hp
        dimensions = {dimension.key: dimension for dimension in self.space}
        settings = []
        for key, value in self._fit_to_budget(env, drawn).items():
            if key in dimensions:
                settings.append(dimensions[key].setting(value, entry))
            else:
                settings.append(Setting(("hp", key), value, Origin(Source.TRIAL, "the budget")))
        return settings


def _identity_key(hyperparameter: str, env: str) -> str:
    return f"{hyperparameter} for {env}"


def _checksum(model_file: str | None) -> str | None:
    """Name the model of `-i` by its contents, since its path may differ between machines, or be written over."""
    if model_file is None:
        return None
    return f"sha256:{sha256_of(Path(model_file))[:16]}"


def _warm_up_per_env(spec: RunSpec) -> int | None:
    """Return how many steps of each env have to come before the first update, or None if that is unknown.

    HER samples only from episodes that have ended, so it needs as many as the env's time limit.
    """
    buffer_class = spec.hp.arguments.get("replay_buffer_class")
    if buffer_class is None or not issubclass(buffer_class.load(), HerReplayBuffer):
        return 0
    registered_limit = find_env(spec.env, spec.gym_packages).max_episode_steps
    time_limit = spec.hp.env_kwargs.get("max_episode_steps") or registered_limit
    if time_limit == -1:  # To Gymnasium, that means no limit.
        return None
    return time_limit


def _plan_on_core(settings: Sequence[Setting], core: str) -> ResolvedRun:
    """Plan a run in which `--core auto` stands for the study's `core`, whatever it would choose today."""
    plan = plan_run(settings)
    if plan.spec.core != core:
        # A drawn value may rule that core out, as a custom `rollout_buffer_class` does ours. Then `auto` decides.
        with suppress(InputError):
            return plan_run([*settings, Setting(("core",), core, Origin(Source.SAVED, "the study"))])
    return plan


def _env_setting(env: str) -> Setting:
    return Setting(("env",), env, Origin(Source.FLAG, "--env"))


def _hyperparameter_keys(settings: Sequence[Setting]) -> list[str]:
    """List the hyperparameters that `settings` set, by dotted keys such as `policy_kwargs.net_arch`."""
    return [".".join(map(str, setting.path[1:])) for setting in settings if setting.path[0] == "hp"]


def _is_within(key: str, outer_key: str) -> bool:
    return key == outer_key or key.startswith(f"{outer_key}.")
