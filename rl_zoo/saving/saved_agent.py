"""`SavedAgent.read` is the one way to open an agent, ours or another tool's. It runs nothing that the files name."""

import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from rl_zoo.envs.normalization import Statistics
from rl_zoo.errors import blame
from rl_zoo.runs.folder import CLEANRL_SUFFIX, RunFolder
from rl_zoo.saving.agent_description import AgentDescription, TrainedAs
from rl_zoo.saving.importers.sb3_agent import UserHints, describe_sb3_agent
from rl_zoo.saving.importers.zoo3_agent import describe_zoo3_agent, is_zoo3_run
from rl_zoo.saving.model_file import read_description
from rl_zoo.saving.sb3_zip import Sb3Zip
from rl_zoo.saving.trust import Trust


@dataclass(frozen=True)
class SavedAgent:
    """This is a model file with its description. Pass it to `vetted_settings` before anything is built from it."""

    path: Path  # The file that the user has named.
    file: Sb3Zip  # The same file, unless it had to be converted.
    folder: RunFolder
    description: AgentDescription
    saved_by: Literal["rl_zoo", "zoo3", "sb3", "cleanrl"]  # "sb3" is a plain `model.save`, which keeps no settings.

    @classmethod
    def read(cls, path: Path, trust_code: bool = False, hints: UserHints | None = None) -> Self:
        """Open the model file at `path`. `trust_code` is the flag `--trust-code`."""
        folder = RunFolder.holding(path)
        trust = Trust(agent_folder=path.absolute().parent, is_download=folder.is_download, trust_code=trust_code)
        hints = hints or UserHints()
        with blame(str(path)):
            is_cleanrls = path.suffix == CLEANRL_SUFFIX
            file = _converted_from_cleanrl(path, trust, hints) if is_cleanrls else Sb3Zip(path, trust)
            description = read_description(file.path)
            if description is not None:
                return cls(path, file, folder, description, saved_by="cleanrl" if is_cleanrls else "rl_zoo")
            if is_zoo3_run(folder):
                return cls(path, file, folder, describe_zoo3_agent(file, folder), saved_by="zoo3")
            return cls(path, file, folder, describe_sb3_agent(file, hints), saved_by="sb3")

    @property
    def is_ours(self) -> bool:
        """Whether its settings are in our form, and mean what they do to us."""
        return self.saved_by in ("rl_zoo", "cleanrl")

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.description.settings

    @property
    def statistics(self) -> Statistics:
        return self.description.statistics

    @property
    def trained_as(self) -> TrainedAs:
        return self.description.trained_as

    @property
    def timesteps(self) -> int:
        return self.description.timesteps


def _converted_from_cleanrl(path: Path, trust: Trust, hints: UserHints) -> Sb3Zip:
    """The result lies in a temporary folder, for as long as anything refers to it."""
    from rl_zoo.saving.importers.cleanrl.converting import convert  # Few runs need msgpack.

    folder = tempfile.TemporaryDirectory()
    file = Sb3Zip(Path(folder.name, "converted.zip"), trust)
    weakref.finalize(file, folder.cleanup)
    convert(path, file.path, hints.stated_env)
    return file


def best_score(folder: RunFolder) -> float | None:
    """Return the mean reward of a run's best model, or None if it has none yet."""
    if not folder.best_model.is_file():
        return None
    return SavedAgent.read(folder.best_model).description.mean_reward
