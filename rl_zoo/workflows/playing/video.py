"""Streams frames into an mp4 or a gif, through moviepy's writer and the ffmpeg that comes with it."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
from moviepy.config import FFMPEG_BINARY
from moviepy.video.io.ffmpeg_writer import FFMPEG_VideoWriter

from rl_zoo.errors import WriteError
from rl_zoo.runs.files import atomic_path

_MAX_GIF_FPS = 50  # Browsers slow a faster gif down to 10 frames a second.
_QUOTED_LOG_WORDS = 30


@contextmanager
def video_file(path: Path, fps: float) -> Iterator["VideoEncoder"]:
    """Open a video to add frames to: a gif if `path` ends in .gif, else an mp4. It appears whole, or not at all."""
    is_gif = path.suffix == ".gif"
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        partial_path = stack.enter_context(atomic_path(path))
        encoded = Path(stack.enter_context(tempfile.TemporaryDirectory()), "frames") if is_gif else partial_path
        encoder = VideoEncoder(path, encoded, fps, log)
        try:
            yield encoder
            exit_status = encoder.close()
        finally:
            encoder.kill()  # After an error or a signal, ffmpeg has to be gone before its file is removed.
        if is_gif and not exit_status:
            exit_status = _make_gif(encoded, partial_path, fps, log)
        if exit_status:  # moviepy does not look at how ffmpeg ended.
            raise encoder.ffmpeg_error()


def _make_gif(frames: Path, gif: Path, fps: float, log: IO[str]) -> int:
    """Turn a lossless video into a gif, and return ffmpeg's exit status.

    With one palette for all frames, a gif need store only what changes. Finding that palette takes a pass of its own,
    or ffmpeg would hold all frames in memory.
    """
    palette = frames.with_name("palette.png")
    rate = f"fps={_MAX_GIF_FPS}" if fps > _MAX_GIF_FPS else "null"
    ffmpeg = [FFMPEG_BINARY, "-y", "-loglevel", "error", "-i", str(frames)]
    passes = [
        ["-vf", "palettegen", str(palette)],
        ["-i", str(palette), "-lavfi", f"[0]{rate}[all];[all][1]paletteuse=dither=none", "-f", "gif", str(gif)],
    ]
    for options in passes:
        exit_status = subprocess.run([*ffmpeg, *options], stdin=subprocess.DEVNULL, stderr=log, check=False).returncode
        if exit_status:
            return exit_status
    return 0


class VideoEncoder:
    """Feeds frames to an ffmpeg process, which starts at the first frame, since it has to know their size.

    ffmpeg writes the video to `partial_path` and its messages to `log`. `path` is where the video will end up.
    """

    def __init__(self, path: Path, partial_path: Path, fps: float, log: IO[str]) -> None:
        self._path = path
        self._partial_path = partial_path
        self._fps = fps
        self._log = log
        self._writer: FFMPEG_VideoWriter | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._size: tuple[int, int] | None = None

    def add(self, frame: np.ndarray) -> None:
        """Append an RGB frame of shape (height, width, 3). All frames must have one size."""
        frame = _pad_to_even_size(frame)
        height, width = frame.shape[:2]
        if self._writer is None:
            self._size = (width, height)
            self._writer = self._start_ffmpeg()
            self._process = self._writer.proc  # The writer forgets it on closing.
        if (width, height) != self._size:
            raise WriteError(f"cannot write {self._path}: the frames changed their size")
        try:
            self._writer.write_frame(frame)
        except OSError:
            raise self.ffmpeg_error() from None

    def close(self) -> int:
        """Wait for ffmpeg to finish the file, and return its exit status."""
        if self._writer is None or self._process is None:
            return 0
        with suppress(OSError):
            self._writer.close()
        return self._process.wait()

    def kill(self) -> None:
        """End ffmpeg at once, if it is still running."""
        if self._process is not None:
            self._process.kill()
            self.close()

    def ffmpeg_error(self) -> WriteError:
        """An error that quotes the end of ffmpeg's messages."""
        self._log.seek(0)
        last_words = " ".join(self._log.read().split()[-_QUOTED_LOG_WORDS:])
        return WriteError(f"cannot write {self._path}: ffmpeg said: {last_words or 'nothing'}")

    def _start_ffmpeg(self) -> FFMPEG_VideoWriter:
        # "-f" names the format, which ffmpeg cannot tell from the name of the partial file.
        if self._path.suffix == ".gif":
            options = {"codec": "ffv1", "ffmpeg_params": ["-pix_fmt", "bgr0", "-f", "nut"]}  # See `_make_gif`.
        else:
            options = {"preset": "veryfast", "ffmpeg_params": ["-crf", "18", "-movflags", "+faststart", "-f", "mp4"]}
        return FFMPEG_VideoWriter(str(self._partial_path), self._size, self._fps, logfile=self._log, **options)


def _pad_to_even_size(frame: np.ndarray) -> np.ndarray:
    """Repeat the last row or column where their number is odd, since video players need even sizes."""
    extra_rows = frame.shape[0] % 2
    extra_columns = frame.shape[1] % 2
    if not (extra_rows or extra_columns):
        return frame
    return np.pad(frame, [(0, extra_rows), (0, extra_columns), (0, 0)], mode="edge")
