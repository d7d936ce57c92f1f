"""Where a run's metrics go: the console, TensorBoard, and Weights & Biases."""

import numbers
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, TensorBoardOutputFormat

from rl_zoo.config.spec import RunSpec
from rl_zoo.errors import blame
from rl_zoo.runs.files import claim_folder
from rl_zoo.runs.folder import folder_name


class Tables(KVWriter):
    """SB3's tables, on whatever is stdout at the time: the progress bar swaps it."""

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        HumanOutputFormat(sys.stdout).write(key_values, key_excluded, step)

    def close(self) -> None:
        pass


def tensorboard_writer(root: str, env_id: str, algorithm: str) -> KVWriter:
    """Into `ROOT/ENV/ALGORITHM_N`, as in RL Zoo."""
    with blame("--tensorboard-log"):
        return TensorBoardOutputFormat(str(claim_folder(Path(root).expanduser() / folder_name(env_id), algorithm)))


class _WandbWriter(KVWriter):
    def __init__(self, run: Any) -> None:
        self.run = run

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        scalars = {key: value for key, value in key_values.items() if isinstance(value, numbers.Real)}
        self.run.log({**scalars, "global_step": step})

    def close(self) -> None:
        pass


@contextmanager
def wandb_writer(spec: RunSpec, settings: Mapping[str, Any]) -> Iterator[KVWriter]:
    with blame("--track"):
        import wandb

        run = wandb.init(
            name=f"{spec.env}__{spec.algo}__{spec.seed}__{int(time.time())}",
            project=spec.wandb_project_name,
            entity=spec.wandb_entity,
            group=spec.wandb_group,
            tags=spec.wandb_tags,
            config=dict(settings),
        )
    exit_code = 1
    try:
        run.define_metric("*", step_metric="global_step")
        yield _WandbWriter(run)
        exit_code = 0
    finally:
        run.finish(exit_code)
