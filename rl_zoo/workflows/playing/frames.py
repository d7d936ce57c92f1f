"""An env's pictures, for a window or a video."""

import ctypes.util
import math
import os
from functools import cache
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.spec import EnvSpec
from rl_zoo.console import has_display
from rl_zoo.envs.atari_protocol import atari_protocol

_SMALL_HEIGHT, _TARGET_HEIGHT, _MAX_TILED_HEIGHT = 300, 400, 1300
_CAPTION_HEIGHT, _MARGIN = 32, 8


def prepare_to_render() -> None:
    """Call this before the env's package is imported. With no display, MuJoCo has to be told what to draw with."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if not has_display() and "MUJOCO_GL" not in os.environ:
        for library in ("OSMesa", "EGL"):  # EGL is faster, but may be there without a driver.
            if ctypes.util.find_library(library):
                os.environ["MUJOCO_GL"] = library.lower()
                return


def can_draw_3d() -> bool:
    return has_display() or "MUJOCO_GL" in os.environ


def frames_per_second(env: VecEnv, spec: EnvSpec) -> float:
    """At which the env runs in real time."""
    if protocol := atari_protocol(spec):
        return 60 / protocol.frame_skip
    return env.unwrapped.get_attr("metadata", 0)[0].get("render_fps") or 30


def picture(env: VecEnv) -> np.ndarray:
    """Several envs are tiled. Small frames grow by an even factor, to fit a video's 2x2 blocks of colour."""
    images = [np.atleast_3d(np.asarray(image, np.uint8)) for image in env.get_images()]
    images = [image[..., :3] if image.shape[2] > 1 else image.repeat(3, 2) for image in images]
    columns = math.ceil(math.sqrt(len(images)))
    images += [np.zeros_like(images[0])] * (-len(images) % columns)
    tiled = np.vstack([np.hstack(images[start : start + columns]) for start in range(0, len(images), columns)])
    height = len(images[0])
    factor = min(-(-_TARGET_HEIGHT // (2 * height)), _MAX_TILED_HEIGHT // (2 * len(tiled))) * 2
    return tiled.repeat(factor, 0).repeat(factor, 1) if height < _SMALL_HEIGHT and factor else tiled


def captioned(frame: np.ndarray, left: str, right: str) -> np.ndarray:
    """With a bar above it, so that nothing of the picture is hidden."""
    from PIL import Image, ImageDraw

    bar = Image.new("RGB", (frame.shape[1], _CAPTION_HEIGHT), (24, 24, 24))
    # Sized for the longest likely score, so that the text does not jump as the score grows.
    room = f"{left}   {right:0<14}"
    font = next(
        (_font(size) for size in range(18, 8, -1) if _font(size).getlength(room) < bar.width - _MARGIN), _font(8)
    )
    draw = ImageDraw.Draw(bar)
    draw.text((_MARGIN, _CAPTION_HEIGHT / 2), left, "white", font, anchor="lm")
    draw.text((bar.width - _MARGIN, _CAPTION_HEIGHT / 2), right, "white", font, anchor="rm")
    return np.concatenate([np.asarray(bar), frame])


@cache
def _font(size: int) -> Any:
    from PIL import ImageFont

    return ImageFont.load_default(size)
