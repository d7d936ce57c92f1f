"""Tells a run folder from a copy of it, whose record still names the original's logs in TensorBoard and W&B."""

from contextlib import suppress
from pathlib import Path

from rl_zoo.errors import InputError
from rl_zoo.runs.files import numbered_folders
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord


def note_place(folder: RunFolder, record: RunRecord) -> None:
    """Put into `record` what `is_original` will go by."""
    record.folder = str(folder.path.resolve())
    record.folder_inode = folder.path.stat().st_ino


def is_original(folder: RunFolder, record: RunRecord) -> bool:
    """Tell whether `folder` is the one that `record` was written in, though it may have been moved since.

    A folder that was moved to another file system cannot be told from a copy.
    """
    if record.folder is None:
        original = _find_among_numbered_runs(folder.env_name, record)
        return original is not None and original.samefile(folder.path)
    # The path is enough, so that a run which was fetched back from a backup or a bucket is still itself.
    return record.folder == str(folder.path.resolve()) or record.folder_inode == folder.path.stat().st_ino


def _find_among_numbered_runs(env_name: str, record: RunRecord) -> Path | None:
    """For a record of release 0.1, which names only its log folder: find the first run there with the same logs."""
    algo_folder = Path(record.settings["log_folder"]).expanduser() / record.algo
    for _, path in numbered_folders(algo_folder, env_name):
        with suppress(InputError):
            other = RunRecord.read(RunFolder(path, env_name).record)
            if (other.tensorboard, other.wandb_id) == (record.tensorboard, record.wandb_id):
                return path
    return None
