"""Writes a run's models: checkpoints, the best one and the final one."""

import pickle
from dataclasses import dataclass

from stable_baselines3.common.base_class import BaseAlgorithm

from rl_zoo.config.spec import RunSpec
from rl_zoo.runs.files import atomic_write
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord
from rl_zoo.saving.model_file import save_agent


@dataclass(frozen=True)
class ModelFiles:
    """Each method saves `model` as it is at that moment."""

    model: BaseAlgorithm
    spec: RunSpec
    folder: RunFolder
    record: RunRecord

    def save_checkpoint(self, timesteps: int) -> None:
        """Save under the name for `timesteps`, and remove those that `--keep-checkpoints` has no room for."""
        save_agent(self.folder.checkpoint(timesteps), self.model, self.record.settings)
        if self.spec.keep_checkpoints:
            # Later ones are from work that was lost before a resume, and will be written again.
            steps_so_far = [steps for steps in self.folder.checkpoint_steps() if steps <= timesteps]
            for steps in steps_so_far[: -self.spec.keep_checkpoints]:
                self.folder.checkpoint(steps).unlink(missing_ok=True)

    def save_best(self, mean_reward: float) -> None:
        save_agent(self.folder.best_model, self.model, self.record.settings, mean_reward)
        self._save_normalizer()

    def save_final(self) -> None:
        save_agent(self.folder.final_model, self.model, self.record.settings)
        self._save_normalizer()

    def save_replay_buffer(self) -> None:
        """Save it if that was asked for. It may be far larger than all else, so call this last."""
        if self.spec.save_replay_buffer and hasattr(self.model, "save_replay_buffer"):
            with atomic_write(self.folder.replay_buffer) as file:
                self.model.save_replay_buffer(file)

    def _save_normalizer(self) -> None:
        """This file is for RL Zoo's tools. Ours read the statistics inside each model file."""
        normalizer = self.model.get_vec_normalize_env()
        if normalizer:
            with atomic_write(self.folder.normalizer) as file:
                pickle.dump(normalizer, file)
