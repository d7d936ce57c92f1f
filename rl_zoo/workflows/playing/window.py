"""Shows an env's frames in a pygame window, at the env's own speed."""

from typing import NamedTuple

from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.spec import EnvSpec
from rl_zoo.console import has_display
from rl_zoo.envs.catalog import render_modes
from rl_zoo.workflows.playing import frames


class Rendering(NamedTuple):
    """The render mode to make an env with, or else the reason why it cannot be shown."""

    mode: str | None = None
    obstacle: str | None = None


def choose_rendering(env_spec: EnvSpec) -> Rendering:
    """Choose "rgb_array", which `Window` shows, or else "human", in which the env opens a window itself."""
    if not has_display():
        return Rendering(obstacle="there is no display")
    frames.prepare_to_render()
    import pygame

    try:
        pygame.display.init()
    except pygame.error as error:
        return Rendering(obstacle=str(error))
    supported_modes = render_modes(env_spec.id, env_spec.packages)
    for mode in ("rgb_array", "human"):
        if mode in supported_modes:
            return Rendering(mode)
    return Rendering(obstacle=f"{env_spec.id} does not render")


class Window:
    """A window on a vector env whose render mode is "rgb_array". It opens when the first frame is drawn."""

    def __init__(self, env: VecEnv, env_spec: EnvSpec) -> None:
        import pygame  # Not before `frames.prepare_to_render`, which silences its greeting.

        self._pygame = pygame
        self._env = env
        self._title = env_spec.id
        self._clock = pygame.time.Clock()
        self._fps = frames.frames_per_second(env, env_spec)

    def draw(self) -> None:
        """Show the env as it is now, and wait until the next frame is due."""
        pygame = self._pygame
        frame = frames.render_frame(self._env)
        surface = pygame.surfarray.make_surface(frame.swapaxes(0, 1))  # pygame takes (width, height, 3).
        screen = pygame.display.get_surface()
        if screen is None:
            screen = pygame.display.set_mode(surface.get_size())
            pygame.display.set_caption(self._title)
        screen.blit(surface, (0, 0))
        pygame.display.flip()
        self._clock.tick(self._fps)

    def was_closed(self) -> bool:
        """Whether the user has closed the window since this was last asked."""
        return any(event.type == self._pygame.QUIT for event in self._pygame.event.get())

    def close(self) -> None:
        self._pygame.display.quit()
