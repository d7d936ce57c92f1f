"""Renders a vector env as RGB frames, for a window or a video. A frame has shape (height, width, 3), in uint8."""

import ctypes.util
import math
import os
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.spec import EnvSpec
from rl_zoo.console import has_display
from rl_zoo.envs.atari_protocol import atari_protocol

if TYPE_CHECKING:
    from PIL import ImageFont

_ATARI_FPS = 60
_DEFAULT_FPS = 30

# An env's image that is lower than the first is enlarged to the second, as far as all tiles stay within the third.
_SMALL_HEIGHT = 300
_TARGET_HEIGHT = 400
_MAX_TILED_HEIGHT = 1300

_CAPTION_HEIGHT = 32
_CAPTION_MARGIN = 8
_CAPTION_BACKGROUND = (24, 24, 24)
_LARGEST_FONT_SIZE = 18
_SMALLEST_FONT_SIZE = 8


def prepare_to_render() -> None:
    """Set the variables that pygame and MuJoCo read as they are imported, so call this before an env is loaded."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if can_draw_3d():
        return
    # With no display, MuJoCo has to be told what to draw with. EGL is faster, but may be there without a driver.
    for library in ("OSMesa", "EGL"):
        if ctypes.util.find_library(library):
            os.environ["MUJOCO_GL"] = library.lower()
            return


def can_draw_3d() -> bool:
    """Whether MuJoCo has a display or an off-screen library to draw with."""
    return has_display() or "MUJOCO_GL" in os.environ


def frames_per_second(env: VecEnv, env_spec: EnvSpec) -> float:
    """The rate at which a frame for each step shows the env in real time."""
    protocol = atari_protocol(env_spec)
    if protocol:
        return _ATARI_FPS / protocol.frame_skip
    metadata = env.unwrapped.get_attr("metadata", indices=0)[0]
    return metadata.get("render_fps") or _DEFAULT_FPS


def render_frame(env: VecEnv) -> np.ndarray:
    """One frame with the images of all envs side by side, enlarged if they are small."""
    return frame_of(env.get_images())


def frame_of(rendered: Sequence[Any]) -> np.ndarray:
    images = [_as_rgb(_as_bytes(np.asarray(image))) for image in rendered]
    frame = _tile(images)
    factor = _enlargement(image_height=len(images[0]), tiled_height=len(frame))
    if factor == 1:
        return frame
    return frame.repeat(factor, axis=0).repeat(factor, axis=1)


def with_width(frame: np.ndarray, width: int | None) -> np.ndarray:
    """Scale a frame, unless `width` is None. Enlarged pixels stay crisp, and shrunk ones are averaged."""
    from PIL import Image

    if width is None or width == frame.shape[1]:
        return frame
    height = max(round(frame.shape[0] * width / frame.shape[1]), 1)
    resampling = Image.Resampling.NEAREST if width > frame.shape[1] else Image.Resampling.BOX
    return np.asarray(Image.fromarray(frame).resize((width, height), resampling))


def _as_bytes(image: np.ndarray) -> np.ndarray:
    """As in matplotlib, floats run from 0 to 1, unless they plainly run to 255."""
    if image.dtype.kind in "fb" and image.max() <= 1:
        image = np.round(image * 255.0)
    return image.clip(0, 255).astype(np.uint8, copy=False)


def _as_rgb(image: np.ndarray) -> np.ndarray:
    """Turn a grey, RGB or RGBA image into RGB."""
    image = np.atleast_3d(image)
    if image.shape[2] > 1:
        return image[..., :3]
    return image.repeat(3, axis=2)


def _tile(images: Sequence[np.ndarray]) -> np.ndarray:
    """Arrange images of one size in a grid that is about square, with black in the spare places."""
    n_columns = math.ceil(math.sqrt(len(images)))
    n_spare = -len(images) % n_columns
    tiles = [*images] + [np.zeros_like(images[0])] * n_spare
    rows = [np.hstack(tiles[start : start + n_columns]) for start in range(0, len(tiles), n_columns)]
    return np.vstack(rows)


def _enlargement(image_height: int, tiled_height: int) -> int:
    """The factor to enlarge a frame by. Unless 1, it is even, so that pixels fit a video's 2x2 blocks of colour."""
    if image_height >= _SMALL_HEIGHT:
        return 1
    wanted = 2 * math.ceil(_TARGET_HEIGHT / (2 * image_height))
    largest = 2 * (_MAX_TILED_HEIGHT // (2 * tiled_height))
    return max(min(wanted, largest), 1)


def add_caption(frame: np.ndarray, left_text: str, right_text: str) -> np.ndarray:
    """Return the frame with a bar of text above it, so that none of the picture is hidden."""
    from PIL import Image, ImageDraw

    width = frame.shape[1]
    # The right text is a score. Sizing the font for the longest likely one keeps it from jumping as the score grows.
    longest_text = f"{left_text}   {right_text.ljust(14, '0')}"
    font = _largest_font_that_fits(longest_text, width - _CAPTION_MARGIN)

    bar = Image.new("RGB", (width, _CAPTION_HEIGHT), _CAPTION_BACKGROUND)
    draw = ImageDraw.Draw(bar)
    middle = _CAPTION_HEIGHT / 2
    draw.text((_CAPTION_MARGIN, middle), left_text, fill="white", font=font, anchor="lm")
    draw.text((width - _CAPTION_MARGIN, middle), right_text, fill="white", font=font, anchor="rm")
    return np.concatenate([np.asarray(bar), frame])


def _largest_font_that_fits(text: str, width: int) -> "ImageFont.FreeTypeFont | ImageFont.ImageFont":
    for size in range(_LARGEST_FONT_SIZE, _SMALLEST_FONT_SIZE, -1):
        if _font(size).getlength(text) < width:
            return _font(size)
    return _font(_SMALLEST_FONT_SIZE)


@cache
def _font(size: int) -> "ImageFont.FreeTypeFont | ImageFont.ImageFont":
    from PIL import ImageFont

    return ImageFont.load_default(size)
