"""Writes a run's metrics for TensorBoard, in the thread that logs them.

torch's own writer leaves that to a second thread, which meets a full disk with a traceback, and tells the run late
or never.
"""

import os
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

from stable_baselines3.common.logger import TensorBoardOutputFormat
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import FileWriter, SummaryWriter

from rl_zoo.runs.files import writing

_EVENT_FILE_PREFIX = "events.out.tfevents."


class TensorBoardWriter(TensorBoardOutputFormat):
    """Goes on from `timesteps`. TensorBoard hides what earlier files in the folder hold after that step."""

    def __init__(self, folder: Path, timesteps: int) -> None:
        # SB3's constructor sets only these two. Users' callbacks write to `writer` themselves.
        self.writer = _SummaryWriter(str(folder), purge_step=timesteps + 1)
        self._is_closed = False


def copy_events(source: Path, target: Path) -> None:
    """Give the folder `target` the curves of the folder `source`, if that is still there."""
    for path in source.glob(f"{_EVENT_FILE_PREFIX}*"):
        with writing(target / path.name):
            shutil.copyfile(path, target / path.name)


class _EventFile:
    """A new file of events in `folder`, with the methods of TensorBoard's `EventFileWriter`."""

    def __init__(self, folder: Path) -> None:
        # TensorBoard reads a folder's files in the order of their names.
        self._path = folder / f"{_EVENT_FILE_PREFIX}{time.time():.6f}.{socket.gethostname()}.{os.getpid()}"
        with writing(self._path):
            folder.mkdir(parents=True, exist_ok=True)
            self._records = RecordWriter(self._path.open("ab"))

    def get_logdir(self) -> str:
        return str(self._path.parent)

    def add_event(self, event: Event) -> None:
        with writing(self._path):
            self._records.write(event.SerializeToString())
            self._records.flush()

    def flush(self) -> None:
        """Nothing is held back."""

    def close(self) -> None:
        with suppress(OSError):  # Only a write that failed can be left, and `add_event` has reported that.
            self._records.close()


class _FileWriter(FileWriter):
    def __init__(self, folder: Path) -> None:
        # torch's constructor sets only this.
        self.event_writer = _EventFile(folder)


class _SummaryWriter(SummaryWriter):
    file_writer: FileWriter | None  # type: ignore[assignment]
    all_writers: dict[str, FileWriter] | None  # type: ignore[assignment]

    def _get_file_writer(self) -> FileWriter:
        """Open a file unless one is open, as torch does."""
        if self.file_writer is None:
            self.file_writer = _FileWriter(Path(self.log_dir))
            self.all_writers = {self.log_dir: self.file_writer}
            self.file_writer.add_event(Event(file_version="brain.Event:2"))
            if self.purge_step is not None:
                # TensorBoard takes only a second start in a folder for a restart, so every file has one.
                self.file_writer.add_event(Event(session_log=SessionLog(status=SessionLog.START)), self.purge_step)
                self.purge_step = None
        return self.file_writer
