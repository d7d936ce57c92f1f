"""Where a run's logged numbers go: `progress.csv`, the console, TensorBoard, and Weights & Biases."""

import math
import numbers
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, Logger

from rl_zoo.config.spec import RunSpec
from rl_zoo.envs.metrics import UnseenMetrics
from rl_zoo.errors import WriteError, blame, blame_settings
from rl_zoo.runs.files import claim_folder
from rl_zoo.runs.folder import folder_name
from rl_zoo.runs.progress import STEP_COLUMN, ProgressFile
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.scores import mean_of_given
from rl_zoo.workflows.training.tensorboard_writer import TensorBoardWriter, copy_events

if TYPE_CHECKING:
    import wandb


class RunLogger(Logger):
    """Logs the mean of each of `--metrics` beside that of the rewards, over the same recent episodes."""

    def __init__(self, folder: Path, writers: list[KVWriter], model: BaseAlgorithm, metrics: UnseenMetrics) -> None:
        super().__init__(str(folder), writers)
        self._model = model
        self._metrics = metrics

    def dump(self, step: int = 0) -> None:
        if "rollout/ep_rew_mean" in self.name_to_value:
            for key in self._metrics.all_keys:
                mean = mean_of_given(episode.get(key) for episode in self._model.ep_info_buffer or ())
                if key not in self._metrics.keys and not math.isnan(mean):
                    self.record(f"rollout/{key}", mean)
        super().dump(step)


class ProgressWriter(KVWriter):
    """Passes the scalars among the logged values on to `progress.csv`."""

    def __init__(self, file: ProgressFile, model: BaseAlgorithm) -> None:
        self._file = file
        self._model = model

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        scalars = {
            key: float(value)
            for key, value in key_values.items()
            if _is_scalar(value) and "csv" not in (key_excluded.get(key) or ())
        }
        if scalars:
            # A user's callback may dump without a step, or with a count of its own.
            self._file.add(int(scalars.get(STEP_COLUMN, self._model.num_timesteps)), scalars)

    def close(self) -> None:
        with suppress(WriteError):  # The run has ended, and this must not hide why.
            self._file.flush()


def _is_scalar(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.ndim == 0 and value.dtype.kind in "biuf"
    return isinstance(value, int | float) or (isinstance(value, torch.Tensor) and value.ndim == 0)


class ConsoleWriter(KVWriter):
    """SB3's tables, on whatever is stdout at the time, since the progress bar swaps it."""

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        HumanOutputFormat(sys.stdout).write(key_values, key_excluded, step)

    def close(self) -> None:
        pass


def open_writers(
    spec: RunSpec, record: RunRecord, algorithm_name: str, earlier_tensorboard: str | None, stack: ExitStack
) -> list[KVWriter]:
    """The writers for W&B and TensorBoard that `spec` asks for, which are closed when `stack` is.

    A resumed run goes on in the places that `record` names. New places are noted there, and a new folder for
    TensorBoard starts with the curves of `earlier_tensorboard`.
    """
    writers = []
    if spec.track:
        writers.append(stack.enter_context(_wandb_writer(spec, record)))
    if spec.tensorboard_log:
        with blame("--tensorboard-log"):
            if not record.tensorboard:
                parent = Path(spec.tensorboard_log).expanduser().absolute() / folder_name(spec.env)
                record.tensorboard = str(claim_folder(parent, algorithm_name))  # Named as in RL Zoo.
                if earlier_tensorboard:
                    copy_events(Path(earlier_tensorboard), Path(record.tensorboard))
            writer = TensorBoardWriter(Path(record.tensorboard), record.timesteps)
        stack.callback(writer.close)
        writers.append(writer)
    return writers


class _WandbWriter(KVWriter):
    """W&B cannot take a point back, so work that a resumed run does again is not logged again."""

    def __init__(self, run: "wandb.Run") -> None:
        self._run = run
        self._last_logged_step = run.summary.get("global_step", -1) if run.resumed else -1

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        if step > self._last_logged_step:
            scalars = {key: value for key, value in key_values.items() if isinstance(value, numbers.Real)}
            self._run.log({**scalars, "global_step": step})

    def close(self) -> None:
        pass


@contextmanager
def _wandb_writer(spec: RunSpec, record: RunRecord) -> Iterator[KVWriter]:
    is_resumed = record.wandb_id is not None
    new_name = f"{spec.env}__{spec.algo}__{spec.seed}__{int(time.time())}"  # As in RL Zoo.
    with blame_settings("--track"):
        import wandb

        run = wandb.init(
            id=record.wandb_id,
            resume="allow" if is_resumed else None,
            name=None if is_resumed else new_name,
            project=spec.wandb_project_name,
            entity=spec.wandb_entity,
            group=spec.wandb_group,
            tags=spec.wandb_tags,
            config=dict(record.settings),
        )
    record.wandb_id = run.id
    exit_code = 1
    try:
        run.define_metric("*", step_metric="global_step")
        yield _WandbWriter(run)
        exit_code = 0
    finally:
        run.finish(exit_code)
