"""Opens the run that `--like` names, and says what stands between a new run and that one's very weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rl_zoo.algorithms.registry import registered_class_name
from rl_zoo.config.roles import Role
from rl_zoo.config.settings import MergedSettings, Origin, Setting, Source
from rl_zoo.config.spec import options_with_role
from rl_zoo.console import warn
from rl_zoo.errors import InputError
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import FIRST_WEIGHTS_KEY, RunRecord
from rl_zoo.runs.source import changed_files, latest_copies, latest_hashes
from rl_zoo.saving.saved_settings import saved_settings

# Of the options for output, only those that decide which files the folder gets. A name would make it the same run.
_REPEATED_OPTIONS = (
    *options_with_role(Role.TASK, Role.LEARNING, Role.SCORING, Role.ROUNDING),
    *("learner_device", "truncate_last_trajectory", "eval_freq", "save_freq", "keep_checkpoints", "save_replay_buffer"),
)


@dataclass(frozen=True)
class Original:
    folder: RunFolder
    record: RunRecord

    @classmethod
    def open(cls, path: str | Path) -> Self:
        folder = RunFolder.at(Path(path).expanduser())
        if not folder.record.is_file():
            advice = f"; for RL Zoo's, try -conf {folder.config}" if folder.config.is_file() else ""
            raise InputError(f"{path} is not a run folder of rl_zoo{advice}")
        return cls(folder, RunRecord.read(folder.record))

    def settings(self, overrides: Sequence[Setting]) -> list[Setting]:
        """The run's settings, with what it left to us settled as it was then. `overrides` may give its live objects."""
        record = self.record
        saved = record.settings
        if record.registered_class and not registered_class_name(record.algo):
            raise InputError(f"{self.folder.path} needs a script that registers {record.registered_class}")
        keys = set(saved["hp"])
        has_new_callback = any(setting.path == ("hp", "callback") for setting in overrides)
        if "callback" in saved["live"] and not saved["conf_file"]:
            keys.remove("callback")
            if not has_new_callback:
                warn(f"{self.folder.path} had a callback that could not be saved, and this run goes without it")

        origin = Origin(Source.SAVED, str(self.folder.path))
        as_used = {"num_threads": record.num_threads, "vec_env": record.vec_env}
        if record.device == "cpu":  # A GPU is left to `auto`, so that a machine without one can still train.
            as_used["device"] = "cpu"
        settings = saved_settings(saved, origin, keys, overrides, _REPEATED_OPTIONS)
        return settings + [Setting((name,), value, origin) for name, value in as_used.items()]

    def first_weights(self) -> str | None:
        """The model that the run started from with `-i`, if it did."""
        path = self.record.settings["trained_agent"]
        if path and not Path(path).is_file():
            raise InputError(f"--like: {self.folder.path} started from {path}, which is gone; name it with -i")
        return path

    def overridden_with(self, merged: MergedSettings) -> list[str]:
        """The hyperparameters that were set on purpose, for the original or for its repeat with `merged`."""
        changed = merged.keys_not_from((Source.SAVED, Source.TABLE, Source.DEFAULT), "hp")
        return list(dict.fromkeys([*self.record.overridden, *changed]))

    def obstacles(self, new: RunRecord) -> Iterator[str]:
        """Yield each reason, other than settings that the user has changed, why `new` may learn other weights."""
        old = self.record
        changed = changed_files(latest_hashes(old), new.source)
        if changed:
            yield f"the code differs in {', '.join(changed)}; the old is in {latest_copies(self.folder, old)}"
        if old.source is None and new.source:
            yield f"its code was not recorded, so {', '.join(new.source)} may have changed"
        for name, version in old.versions.items():
            if new.versions.get(name, version) != version:
                yield f"it had {name} {version}, and this has {new.versions[name]}"
        for name in ("device", "num_threads", "ranks"):
            if getattr(old, name) != getattr(new, name):
                yield f"it had {name} {getattr(old, name)}, and this has {getattr(new, name)}"
        first_weights = new.requested.get(FIRST_WEIGHTS_KEY)
        if old.requested.get(FIRST_WEIGHTS_KEY, first_weights) != first_weights:
            yield "the model that it started from has changed"
        for resume in old.resumes:
            reasons = list(resume["inexact_because"])
            if "budget_before" in resume:
                reasons.append(f"a budget of {resume['budget_before']:,} steps until then")
            if reasons:
                yield f"it was resumed at step {resume['timesteps']:,}, with {' and '.join(reasons)}"
        if old.status != "finished":
            yield f"it has not finished, and is at step {old.timesteps:,}"
