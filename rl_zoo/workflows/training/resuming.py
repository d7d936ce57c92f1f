"""Opens a run that is to go on in its own folder."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from rl_zoo.config.roles import Role
from rl_zoo.config.spec import RunSpec, VecBackend, options_with_role
from rl_zoo.console import warn
from rl_zoo.errors import InputError
from rl_zoo.runs.copies import is_original
from rl_zoo.runs.files import remove_partial_files
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import locked
from rl_zoo.runs.record import RunRecord, now
from rl_zoo.runs.source import changed_files, latest_copies, latest_hashes
from rl_zoo.runs.state_file import SavedState, newest_whole_state

# The record has what was really used, where the settings may only say `auto`.
_AS_RECORDED = ("device", "num_threads", "versions")


@dataclass(frozen=True)
class Resumption:
    """A stopped run, as it was found. `state` is None if it ended before its first step."""

    folder: RunFolder
    record: RunRecord
    state: SavedState | None

    @classmethod
    def open(cls, folder: RunFolder, stack: ExitStack) -> Self:
        """Lock the run until `stack` closes, and read its newest whole state."""
        stack.enter_context(locked(folder, is_new=False))
        record = RunRecord.read(folder.record)
        state = newest_whole_state(folder, warn)
        if state is None and (record.timesteps or folder.newest_model()):
            raise InputError(f"{folder.path} has no resume state; -i starts a new run from its model")
        remove_partial_files(folder.path)
        return cls(folder, record, state)

    @property
    def timesteps(self) -> int:
        """The step from which it goes on."""
        return self.state.timesteps if self.state else 0

    def with_recorded_backend(self, spec: RunSpec) -> RunSpec:
        """`spec`, with `--vec-env auto` standing for the backend that the run has used so far."""
        if spec.vec_env != "auto":
            if (spec.vec_env == "native") != (self.record.vec_env == "native"):  # It takes other steps than the rest.
                raise InputError(f"--resume: {self.folder.path} has vec_env {self.record.vec_env}, not {spec.vec_env}")
            return spec
        return replace(spec, vec_env=cast(VecBackend, self.record.vec_env))

    def add_past_to(self, new: RunRecord, command: str) -> RunRecord:
        """`new`, the record of this process, with the run's past and an entry for this resume."""
        old = self.record
        if old.ranks != new.ranks:
            raise InputError(
                f"{self.folder.path} was trained by {old.ranks} ranks of torchrun, and needs as many again"
            )
        if old.registered_class and not new.registered_class:
            raise InputError(
                f"{self.folder.path} was trained with {old.registered_class} as {old.algo}; "
                "pass --resume to the script that registers that class"
            )
        changed = _changes_to_rounding(old, new)
        if changed:
            warn(f"rounding may differ from that of an unbroken run, since {' and '.join(changed)} changed")
        this_resume: dict[str, Any] = {
            "timesteps": self.timesteps,
            "time": now(),
            "command": command,
            "inexact_because": [f"{name} changed" for name in changed],
            "error_before": old.error,
        }
        if new.total_timesteps != old.total_timesteps:
            this_resume["budget_before"] = old.total_timesteps
        if self.timesteps:  # Otherwise nothing is left of what the old code did.
            this_resume = self._with_changed_code(this_resume, new)
            new = replace(new, source=old.source, git_commit=old.git_commit, git_dirty=old.git_dirty)
        keeps_logs = self._owns_its_logs()
        if not keeps_logs:
            warn(f"{self.folder.path} may be a copy of another run, so it gets new logs in TensorBoard and W&B")
        keeps_tensorboard = keeps_logs and old.settings["tensorboard_log"] == new.settings["tensorboard_log"]
        return replace(
            new,
            timesteps=self.timesteps,
            best_mean_reward=old.best_mean_reward,
            evaluation_seconds=old.evaluation_seconds,
            like=old.like,
            overridden=old.overridden,
            requested=old.requested,
            start_time=old.start_time,
            tensorboard=old.tensorboard if keeps_tensorboard else None,
            wandb_id=old.wandb_id if keeps_logs else None,
            resumes=[*old.resumes, this_resume],
        )

    def describe(self, spec: RunSpec) -> str:
        """What to tell the user as the run goes on."""
        text = f"Resuming from step {self.timesteps:,}"
        old_budget = self.record.total_timesteps
        new_budget = spec.hp.n_timesteps
        if new_budget == old_budget:
            return text
        old_progress = min(self.timesteps / old_budget, 1)
        new_progress = self.timesteps / new_budget
        return (
            f"{text}. The budget grows from {old_budget:,} to {new_budget:,} steps, and schedules stretch with it: "
            f"they go on from {new_progress:.0%} of their course, not {old_progress:.0%}"
        )

    def _with_changed_code(self, this_resume: dict[str, Any], new: RunRecord) -> dict[str, Any]:
        this_resume = this_resume | {"git_commit": new.git_commit, "git_dirty": new.git_dirty}
        changed = changed_files(latest_hashes(self.record), new.source)
        if changed:
            warn(
                f"{', '.join(changed)} has changed, so the run goes on with other code than it has had so far; "
                f"that is in {latest_copies(self.folder, self.record)}"
            )
            this_resume["inexact_because"] += [f"{name} changed" for name in changed]
            this_resume["source"] = new.source
        return this_resume

    def _owns_its_logs(self) -> bool:
        """These lie outside the run's folder, so a copy that went on in them would overwrite the original's curves."""
        has_logs = self.record.tensorboard or self.record.wandb_id
        return not has_logs or is_original(self.folder, self.record)


def _changes_to_rounding(old: RunRecord, new: RunRecord) -> list[str]:
    """The names of all that differs between two processes of a run and may change the last bits of its results."""
    changed = [name for name in _AS_RECORDED if getattr(old, name) != getattr(new, name)]
    for name in options_with_role(Role.ROUNDING, Role.HARDWARE):
        if name in _AS_RECORDED or name == "vec_env":  # Every env backend takes the same steps.
            continue
        if old.settings.get(name) != new.settings[name]:
            changed.append(name)
    return changed
