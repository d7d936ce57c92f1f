"""Shows an env's frames in a window, at the env's own speed."""

import os
import sys

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import tile_images

from rl_zoo.config.spec import EnvSpec
from rl_zoo.envs.catalog import render_modes

_MIN_HEIGHT = 600


def choose_render_mode(spec: EnvSpec) -> tuple[str | None, str | None]:
    """The env's render mode, or why there can be no window."""
    if sys.platform == "linux" and not any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        return None, "there is no display"
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    try:
        pygame.display.init()
    except pygame.error as error:
        return None, str(error)
    modes = render_modes(spec.id, spec.packages)
    mode = next((mode for mode in ("rgb_array", "human") if mode in modes), None)
    return mode, None if mode else f"{spec.id} does not render"


class Window:
    """Several envs are tiled, and small frames are scaled up by a whole factor."""

    def __init__(self, env: VecEnv, title: str) -> None:
        import pygame

        self._pygame, self._env, self._title = pygame, env, title
        self._clock = pygame.time.Clock()
        self._fps = env.unwrapped.get_attr("metadata", 0)[0].get("render_fps") or 30

    def close(self) -> None:
        self._pygame.display.quit()

    def draw(self) -> bool:
        """False once the user has closed the window."""
        pygame = self._pygame
        frame = tile_images([np.asarray(image) for image in self._env.get_images()])
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        picture = pygame.transform.scale_by(picture, max(1, round(_MIN_HEIGHT / len(frame) - 0.25)))
        screen = pygame.display.get_surface()
        if screen is None:
            screen = pygame.display.set_mode(picture.get_size())
            pygame.display.set_caption(self._title)
        screen.blit(picture, (0, 0))
        pygame.display.flip()
        self._clock.tick(self._fps)
        return not any(event.type == pygame.QUIT for event in pygame.event.get())
