"""Draws an mpe2 world. mpe2's own camera zooms at every step, which hides how things move."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIDE = 400  # pixels
FINE = 3  # drawn this much larger and shrunk, for smooth edges
LEAST_REACH = 1.2  # half the width of the view, in the world's units
TRAIL = 8  # steps


class Camera:
    """Stays still, and backs away only when an agent would leave the picture."""

    def __init__(self) -> None:
        self.reach = LEAST_REACH
        self.trails: list[np.ndarray] = []  # each [agents, 2]

    def draw(self, world: Any) -> np.ndarray:
        places = np.array([agent.state.p_pos for agent in world.agents])
        self.trails = [*self.trails[-TRAIL:], places]
        self.reach = max(self.reach, np.abs(places).max() + 0.2)
        image = Image.new("RGB", (FINE * SIDE,) * 2, "white")
        pen = ImageDraw.Draw(image, "RGBA")
        for landmark in sorted(world.landmarks, key=lambda each: -each.size):
            self._disc(pen, landmark, 255)
        for agent, trail in zip(world.agents, np.swapaxes(self.trails, 0, 1), strict=True):
            pen.line([self._pixel(p) for p in trail], _colour(agent, 90), 2 * FINE, "curve")
            self._disc(pen, agent, 170)
        speakers = [agent for agent in world.agents if not agent.silent and agent.state.c.any()]
        for line, agent in enumerate(speakers):
            said = agent.state.c
            words = "ABCDEFGHIJ"[said.argmax() % 10] if said.sum() == said.max() == 1 else said
            text = (
                f"{agent.name} says {words if isinstance(words, str) else said.round(1).tolist()}"
            )
            place = (10 * FINE, (8 + 18 * line) * FINE)
            pen.text(place, text, "#444444", ImageFont.load_default(13 * FINE))
        return np.asarray(image.reduce(FINE))

    def _pixel(self, place: np.ndarray) -> tuple[float, float]:
        x, y = (place * [1, -1] / self.reach + 1) * FINE * SIDE / 2
        return x, y

    def _disc(self, pen: ImageDraw.ImageDraw, entity: Any, opacity: int) -> None:
        if np.abs(entity.state.p_pos).max() < self.reach + entity.size:
            radius = entity.size / self.reach * FINE * SIDE / 2
            centre = self._pixel(entity.state.p_pos)
            pen.circle(centre, radius, _colour(entity, opacity), _colour(entity, 255), FINE)


def _colour(entity: Any, opacity: int) -> tuple[int, ...]:
    return (*(int(220 * min(level, 1)) for level in entity.color[:3]), opacity)
