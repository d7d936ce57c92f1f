"""Streams frames into an mp4 or a gif, through moviepy's writer and the ffmpeg that comes with it."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from moviepy.video.io.ffmpeg_writer import FFMPEG_VideoWriter

from rl_zoo.errors import WriteError
from rl_zoo.runs.files import atomic_path

_MAX_GIF_RATE = 50  # Browsers slow a faster gif down to 10 frames a second.
# A palette for each frame: one for the whole gif would make ffmpeg hold all frames.
_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"


@contextmanager
def video_file(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds an RGB frame. The file appears whole, or not at all."""
    writers: list[Any] = []

    def add(frame: np.ndarray) -> None:
        if any(size % 2 for size in frame.shape[:2]):  # Players need even sizes.
            frame = np.pad(frame, [(0, len(frame) % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
        if not writers:
            size = frame.shape[1::-1]
            writers.extend([FFMPEG_VideoWriter(str(partial), size, rate, logfile=log, **_options(path, rate)), size])
            stack.callback(_close, writers[0])
        if frame.shape[1::-1] != writers[1]:
            raise WriteError(f"cannot write {path}: the frames changed their size")
        try:
            writers[0].write_frame(frame)
        except OSError:
            raise failure() from None

    def failure() -> WriteError:
        log.seek(0)
        return WriteError(f"cannot write {path}: ffmpeg said: {' '.join(log.read().split()[-30:]) or 'nothing'}")

    with ExitStack() as stack:
        log, partial = stack.enter_context(tempfile.TemporaryFile("w+")), stack.enter_context(atomic_path(path))
        yield add
        if _close(writers[0]):  # moviepy does not look at how ffmpeg ended.
            raise failure()


def _options(path: Path, rate: float) -> dict[str, Any]:
    if path.suffix == ".gif":
        filters = f"fps={_MAX_GIF_RATE},{_PALETTE}" if rate > _MAX_GIF_RATE else _PALETTE
        return {"codec": "gif", "ffmpeg_params": ["-vf", filters, "-f", "gif"]}
    return {"preset": "veryfast", "ffmpeg_params": ["-crf", "18", "-movflags", "+faststart", "-f", "mp4"]}


def _close(writer: Any) -> int:
    process = writer.proc
    with suppress(OSError):
        writer.close()
    return process.wait() if process else 0
