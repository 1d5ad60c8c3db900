"""The state and physics of many particle worlds, and what a scenario adds to them.

Copies are the last axis of every array, so NumPy's inner loops run along them. Entities are
the agents followed by the landmarks.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.envs.particles import pairs
from oarlock.envs.particles.sight import Neighbours, Sight

TIME_STEP = 0.1
VELOCITY_KEPT = 0.75


@dataclass(frozen=True)
class Agent:
    name: str
    radius: float = 0.05
    acceleration: float = 5.0
    top_speed: float = np.inf
    moves: bool = True
    speaks: bool = False


class Scenario(ABC):
    """Defines a task's entities, observations and rewards."""

    agents: Sequence[Agent]
    landmark_radii: Sequence[float]
    landmark_range = 1.0  # landmarks start within this of the origin on each axis; agents within 1
    solid = 0  # the first `solid` entities collide: 0, or all agents and perhaps some landmarks
    words = 0  # the width of a message
    goals = 0  # how many landmarks are drawn, with replacement, for each episode
    sight = Sight()
    alike = False  # whether ``observe`` also takes a slice of agents, and gives [agents, ...]

    @abstractmethod
    def observe(self, world: "World", agent: int) -> list[np.ndarray]:
        """The parts of one agent's observation, each [..., copies]."""

    @abstractmethod
    def reward(self, world: "World") -> np.ndarray:
        """[agents, copies]."""

    def succeeded(self, world: "World") -> np.ndarray | None:
        """[copies] bool: where the episode terminates. None if only time ends it."""
        return None


class Seen(NamedTuple):
    slots: np.ndarray  # [agents, slots, copies]: indices of entities, or pairs.EMPTY
    ways: np.ndarray  # [agents, slots, 2, copies]: positions relative to the agent


class World:
    """Distances, contacts and neighbours are computed lazily from the positions, and cached."""

    def __init__(self, scenario: Scenario, copies: int) -> None:
        self.scenario, self.copies = scenario, copies
        self.agents = agents = len(scenario.agents)
        radii = np.array([*(agent.radius for agent in scenario.agents), *scenario.landmark_radii])
        sight, landmarks = scenario.sight, range(agents, len(radii))
        self.near_agents = Neighbours(
            agents, range(agents), sight.num_agent_neighbors, sight, copies
        )
        self.near_landmarks = Neighbours(
            agents, landmarks, sight.num_landmark_neighbors, sight, copies
        )
        # Offsets, distances, their temporaries and the observations, for each pair.
        seen = self.near_agents.count + self.near_landmarks.count
        needed = copies * agents * (seen if scenario.alike else max(seen, len(radii))) * 12 * 8
        require_memory(needed, f"{copies:,} worlds of {agents} agents", "env.copies")
        self.position = np.zeros((len(radii), 2, copies))
        self.velocity = np.zeros((agents, 2, copies))
        self.message = np.zeros((agents, scenario.words, copies))
        self.goal = np.zeros((scenario.goals, copies), np.intp)  # indices among the landmarks
        self.radii = radii

        self._start_range = np.full((len(radii), 1, 1), scenario.landmark_range)
        self._start_range[:agents] = 1
        self._top_speed = np.array([[agent.top_speed] for agent in scenario.agents])
        self._has_top_speed = bool(np.isfinite(self._top_speed).any())
        self._each_copy = np.arange(copies)

    def scatter(self, copies: np.ndarray, rng: np.random.Generator) -> None:
        """Starts new episodes in the copies with these indices."""
        shape = (len(self.position), 2, len(copies))
        self.position[..., copies] = rng.uniform(-1, 1, shape) * self._start_range
        self.velocity[..., copies] = 0
        self.message[..., copies] = 0
        if self.scenario.goals:
            landmarks = len(self.scenario.landmark_radii)
            self.goal[:, copies] = rng.integers(landmarks, size=(len(self.goal), len(copies)))
        self.measure()

    def advance(self, force: np.ndarray) -> None:
        """One time step under the agents' own ``force`` [agents, 2, copies]. Masses are 1."""
        if self.scenario.solid:
            force = force + self.contacts[0][: self.agents]
        self.position[: self.agents] += self.velocity * TIME_STEP  # by the old velocity
        self.velocity *= VELOCITY_KEPT
        self.velocity += force * TIME_STEP
        if self._has_top_speed:
            speed = np.sqrt(np.square(self.velocity).sum(axis=1))
            self.velocity /= np.maximum(speed / self._top_speed, 1)[:, None]
        self.measure()

    def measure(self) -> None:
        """Clears the cached quantities. Call it whenever ``position`` changes."""
        for name in ("distance", "contacts", "seen_agents", "seen_landmarks"):
            vars(self).pop(name, None)

    @cached_property
    def distance(self) -> np.ndarray:
        """[agents, entities, copies]."""
        squares = np.square(self.position - self.position[: self.agents, None])
        return np.sqrt(squares[:, :, 0] + squares[:, :, 1])

    @cached_property
    def contacts(self) -> tuple[np.ndarray, np.ndarray]:
        """The force on each solid entity, and how many others it touches."""
        return pairs.contacts(self.position, self.radii[: self.scenario.solid], self.agents)

    @cached_property
    def seen_agents(self) -> Seen:
        return self._seen(self.near_agents)

    @cached_property
    def seen_landmarks(self) -> Seen:
        return self._seen(self.near_landmarks)

    def touching(self, agents: slice, entities: slice) -> np.ndarray:
        """[agents, entities, copies] bool. An agent touches itself."""
        reach = self.radii[: self.agents][agents, None] + self.radii[entities]
        return self.distance[agents, entities] < reach[..., None]

    def others(self, agent: int) -> np.ndarray:
        each = np.arange(self.agents)
        return each[each != agent]

    def to_landmarks(self, agent: int) -> np.ndarray:
        """[slots, 2, copies]."""
        return self.seen_landmarks.ways[agent]

    def to_others(self, agent: int) -> np.ndarray:
        """[slots, 2, copies]."""
        return self.seen_agents.ways[agent]

    def to_goal(self, agent: int) -> np.ndarray:
        """[2, copies]: the first goal's position relative to the agent."""
        goal = self.position[self.agents + self.goal[0], :, self._each_copy].T
        return goal - self.position[agent]

    def goal_distance(self, goal: int = 0) -> np.ndarray:
        """[agents, copies]."""
        return self.distance[:, self.agents + self.goal[goal], self._each_copy]

    def _seen(self, neighbours: Neighbours) -> Seen:
        slots = neighbours.slots(self.position)
        return Seen(slots, pairs.offsets(self.position, slots))
