"""Opens a run that is to go on in its own folder."""

import shlex
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace

from rl_zoo.config.roles import Role
from rl_zoo.config.spec import RunSpec, options_with_role
from rl_zoo.console import warn
from rl_zoo.errors import InputError
from rl_zoo.runs.files import remove_partial_files
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.lock import locked
from rl_zoo.runs.record import RunRecord, now
from rl_zoo.runs.state_file import SavedState, newest_whole_state

# The record has the device and the thread count that were really used, and every env backend takes the same steps.
_ROUNDING = [
    name for name in options_with_role(Role.ROUNDING, Role.HARDWARE) if name not in ("device", "num_threads", "vec_env")
]


@dataclass(frozen=True)
class Resumption:
    """`state` is None for a run that ended before its first step."""

    folder: RunFolder
    record: RunRecord
    state: SavedState | None

    @classmethod
    def open(cls, folder: RunFolder, stack: ExitStack) -> "Resumption":
        stack.enter_context(locked(folder, is_new=False))
        record, state = RunRecord.read(folder.record), newest_whole_state(folder, warn)
        if state is None and (record.timesteps or folder.newest_model()):
            raise InputError(f"{folder.path} has no resume state; -i starts a new run from its model")
        remove_partial_files(folder.path)
        return cls(folder, record, state)

    @property
    def timesteps(self) -> int:
        return self.state.timesteps if self.state else 0

    def carry_on(self, new: RunRecord) -> RunRecord:
        """The record of this process, with the run's past."""
        old = self.record
        if old.ranks != new.ranks:
            raise InputError(
                f"{self.folder.path} was trained by {old.ranks} ranks of torchrun, and needs as many again"
            )
        changed = [name for name in ("device", "num_threads", "versions") if getattr(old, name) != getattr(new, name)]
        changed += [name for name in _ROUNDING if old.settings.get(name) != new.settings[name]]
        if changed:
            warn(f"rounding may differ from that of an unbroken run, since {' and '.join(changed)} changed")
        entry = {
            "timesteps": self.timesteps,
            "time": now(),
            "command": shlex.join(sys.orig_argv),
            "inexact_because": [f"{name} changed" for name in changed],
        }
        same_boards = old.settings["tensorboard_log"] == new.settings["tensorboard_log"]
        return replace(
            new,
            timesteps=self.timesteps,
            best_mean_reward=old.best_mean_reward,
            overridden=old.overridden,
            start_time=old.start_time,
            tensorboard=old.tensorboard if same_boards else None,
            wandb_id=old.wandb_id,
            resumes=[*old.resumes, entry],
        )

    def describe(self, spec: RunSpec) -> str:
        text = f"Resuming from step {self.timesteps:,}"
        before, budget = self.record.total_timesteps, spec.hp.n_timesteps
        if budget == before:
            return text
        return (
            f"{text}. The budget grows from {before:,} to {budget:,} steps, and schedules stretch with it: "
            f"they go on from {self.timesteps / budget:.0%} of their course, not {min(self.timesteps / before, 1):.0%}"
        )
