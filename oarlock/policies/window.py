"""Shows an env's frames in a window, at their natural speed."""

import os

import numpy as np

from oarlock.errors import InputError

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


class Window:
    """Once the user closes it, the episodes go on unseen and at full speed."""

    def __init__(self, title: str, fps: float) -> None:
        import pygame  # a dependency of mpe2

        self._pygame, self._fps, self._clock = pygame, fps, pygame.time.Clock()
        try:
            pygame.display.init()
            driver = pygame.display.get_driver()
        except pygame.error:
            driver = None
        if driver in (None, "offscreen", "dummy") and driver != os.environ.get(
            "SDL_VIDEODRIVER", ""
        ):
            raise InputError("--show needs a display, and there is none. Use `oarlock video`.")
        pygame.display.set_caption(title)
        self.is_open = True

    def show(self, frame: np.ndarray) -> None:
        pygame, size = self._pygame, frame.shape[1::-1]
        screen = pygame.display.get_surface() or pygame.display.set_mode(size)
        screen.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
        pygame.display.flip()
        self._clock.tick(self._fps)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.close()

    def close(self) -> None:
        self.is_open = False
        self._pygame.display.quit()
