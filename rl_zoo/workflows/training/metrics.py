"""Where a run's metrics go: the console, TensorBoard, and Weights & Biases."""

import numbers
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, TensorBoardOutputFormat
from torch.utils.tensorboard import SummaryWriter

from rl_zoo.config.spec import RunSpec
from rl_zoo.errors import blame
from rl_zoo.runs.files import claim_folder, writing
from rl_zoo.runs.folder import folder_name
from rl_zoo.runs.record import RunRecord


class Tables(KVWriter):
    """SB3's tables, on whatever is stdout at the time: the progress bar swaps it."""

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        HumanOutputFormat(sys.stdout).write(key_values, key_excluded, step)

    def close(self) -> None:
        pass


def open_writers(spec: RunSpec, record: RunRecord, algorithm: str, stack: ExitStack) -> list[KVWriter]:
    """They go on from `record.timesteps` in the places that `record` names. New places are noted there."""
    writers = [stack.enter_context(_wandb(spec, record))] if spec.track else []
    if spec.tensorboard_log:
        with blame("--tensorboard-log"):
            parent = Path(spec.tensorboard_log).expanduser().absolute() / folder_name(spec.env)
            record.tensorboard = record.tensorboard or str(claim_folder(parent, algorithm))  # Named as in RL Zoo.
            writers.append(_TensorBoard(record.tensorboard, record.timesteps))
        stack.callback(writers[-1].close)
    return writers


class _TensorBoard(TensorBoardOutputFormat):
    def __init__(self, folder: str, timesteps: int) -> None:
        # TensorBoard then hides what earlier files hold from this step on.
        self.writer, self._is_closed = SummaryWriter(folder, purge_step=timesteps + 1), False

    def write(self, *arguments: Any, **keywords: Any) -> None:
        with writing(Path(self.writer.log_dir)):
            super().write(*arguments, **keywords)

    def close(self) -> None:
        with suppress(OSError):  # `write` has reported it.
            super().close()


class _WandbWriter(KVWriter):
    """W&B cannot take a point back, so work that is redone is not logged again."""

    def __init__(self, run: Any) -> None:
        self._run, self._logged_until = run, run.summary.get("global_step", -1) if run.resumed else -1

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        if step > self._logged_until:
            scalars = {key: value for key, value in key_values.items() if isinstance(value, numbers.Real)}
            self._run.log({**scalars, "global_step": step})

    def close(self) -> None:
        pass


@contextmanager
def _wandb(spec: RunSpec, record: RunRecord) -> Iterator[KVWriter]:
    with blame("--track"):
        import wandb

        run = wandb.init(
            id=record.wandb_id,
            resume="allow" if record.wandb_id else None,
            name=None if record.wandb_id else f"{spec.env}__{spec.algo}__{spec.seed}__{int(time.time())}",
            project=spec.wandb_project_name,
            entity=spec.wandb_entity,
            group=spec.wandb_group,
            tags=spec.wandb_tags,
            config=record.settings,
        )
    record.wandb_id, exit_code = run.id, 1
    try:
        run.define_metric("*", step_metric="global_step")
        yield _WandbWriter(run)
        exit_code = 0
    finally:
        run.finish(exit_code)
