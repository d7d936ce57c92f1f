"""Shows an env's frames in a window, at the env's own speed."""

from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.spec import EnvSpec
from rl_zoo.console import has_display
from rl_zoo.envs.catalog import render_modes
from rl_zoo.workflows.playing import frames


def choose_render_mode(spec: EnvSpec) -> tuple[str | None, str | None]:
    """The env's render mode, or why there can be no window."""
    if not has_display():
        return None, "there is no display"
    frames.prepare_to_render()
    import pygame

    try:
        pygame.display.init()
    except pygame.error as error:
        return None, str(error)
    modes = render_modes(spec.id, spec.packages)
    mode = next((mode for mode in ("rgb_array", "human") if mode in modes), None)
    return mode, None if mode else f"{spec.id} does not render"


class Window:
    def __init__(self, env: VecEnv, spec: EnvSpec) -> None:
        import pygame

        self._pygame, self._env, self._title = pygame, env, spec.id
        self._clock = pygame.time.Clock()
        self._fps = frames.frames_per_second(env, spec)

    def close(self) -> None:
        self._pygame.display.quit()

    def draw(self) -> bool:
        """False once the user has closed the window."""
        pygame = self._pygame
        picture = pygame.surfarray.make_surface(frames.picture(self._env).swapaxes(0, 1))
        screen = pygame.display.get_surface()
        if screen is None:
            screen = pygame.display.set_mode(picture.get_size())
            pygame.display.set_caption(self._title)
        screen.blit(picture, (0, 0))
        pygame.display.flip()
        self._clock.tick(self._fps)
        return not any(event.type == pygame.QUIT for event in pygame.event.get())
