"""Which entities each agent sees: mpe2's options for partial observability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oarlock.envs.particles import pairs


@dataclass(frozen=True)
class Sight:
    """``knn_mode`` "compact" sorts slots by distance. "masked" gives each entity a fixed slot."""

    num_agent_neighbors: int | None = None
    num_landmark_neighbors: int | None = None
    radius: float | None = None
    knn_mode: str = "compact"


class Neighbours:
    """Finds each agent's ``most`` nearest visible ``entities``, excluding itself."""

    def __init__(
        self, agents: int, entities: range, most: int | None, sight: Sight, copies: int
    ) -> None:
        self._agents, self._entities, self._copies = agents, entities, copies
        self._candidates = len(entities) - (entities.start < agents)
        self._most = self._candidates if most is None else most
        self._radius = np.inf if sight.radius is None else float(sight.radius)
        self._sees_all = most is None and sight.radius is None
        self.is_sorted = not self._sees_all and sight.knn_mode == "compact"
        self.count = self._most if self.is_sorted else self._candidates  # of an agent's slots

    def slots(self, position: np.ndarray) -> np.ndarray:
        """[agents, count, copies]: indices of entities, or ``pairs.EMPTY``."""
        if self._sees_all or not self.count:
            return self._everyone
        first, stop = self._entities.start, self._entities.stop
        order = np.ascontiguousarray(position[first:stop, 0].T).argsort(axis=1) + first
        found = pairs.nearest(
            position, self._agents, order, min(self._most, self.count), self._radius
        )
        if self.is_sorted:
            return found
        seen = np.zeros((self._agents, stop + 1, self._copies), bool)  # the last is for EMPTY
        np.put_along_axis(seen, found, True, axis=1)
        return np.where(
            np.take_along_axis(seen, self._everyone, axis=1), self._everyone, pairs.EMPTY
        )

    @cached_property
    def _everyone(self) -> np.ndarray:
        places = np.tile(np.arange(self._candidates), (self._agents, 1)) + self._entities.start
        if self._entities.start < self._agents:
            places += places >= np.arange(self._agents)[:, None]
        return places[..., None].repeat(self._copies, axis=2)


def of_slots(values: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """[slots, size, copies] from ``values`` [entities, size, copies]; zero for an empty slot."""
    return np.take_along_axis(values, slots[:, None], axis=0) * (slots != pairs.EMPTY)[:, None]
