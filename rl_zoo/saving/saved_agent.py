"""`SavedAgent.read` is the one way to open an agent, ours or another tool's. It runs nothing that the files name."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from rl_zoo.envs.normalization import Statistics
from rl_zoo.errors import blame
from rl_zoo.runs.folder import RunFolder
from rl_zoo.saving.agent_description import AgentDescription, TrainedAs
from rl_zoo.saving.importers.sb3_agent import UserHints, describe_sb3_agent
from rl_zoo.saving.importers.zoo3_agent import describe_zoo3_agent, is_zoo3_run
from rl_zoo.saving.model_file import read_description
from rl_zoo.saving.sb3_zip import Sb3Zip
from rl_zoo.saving.trust import Trust


@dataclass(frozen=True)
class SavedAgent:
    """This is a model file with its description. Pass it to `vetted_settings` before anything is built from it."""

    file: Sb3Zip
    folder: RunFolder
    description: AgentDescription
    saved_by: Literal["rl_zoo", "zoo3", "sb3"]  # "sb3" is a plain `model.save`, which keeps no settings.

    @classmethod
    def read(cls, path: Path, trust_code: bool = False, hints: UserHints | None = None) -> Self:
        """Open the model file at `path`. `trust_code` is the flag `--trust-code`."""
        folder = RunFolder.holding(path)
        trust = Trust(agent_folder=path.absolute().parent, is_download=folder.is_download, trust_code=trust_code)
        file = Sb3Zip(path, trust)
        with blame(str(path)):
            description = read_description(path)
            if description is not None:
                return cls(file, folder, description, saved_by="rl_zoo")
            if is_zoo3_run(folder):
                return cls(file, folder, describe_zoo3_agent(file, folder), saved_by="zoo3")
            return cls(file, folder, describe_sb3_agent(file, hints or UserHints()), saved_by="sb3")

    @property
    def is_ours(self) -> bool:
        return self.saved_by == "rl_zoo"

    @property
    def path(self) -> Path:
        return self.file.path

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


def best_score(folder: RunFolder) -> float | None:
    """Return the mean reward of a run's best model, or None if it has none yet."""
    if not folder.best_model.is_file():
        return None
    return SavedAgent.read(folder.best_model).description.mean_reward
