"""The state and physics of many particle worlds, and what a scenario adds to them.

Copies are the last axis of every array, so NumPy's inner loops run along them. Entities are
the agents followed by the landmarks.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oarlock.backend.limits import require_memory

TIME_STEP = 0.1
VELOCITY_KEPT = 0.75
CONTACT_STIFFNESS = 100.0
CONTACT_SOFTNESS = 1e-3


@dataclass(frozen=True)
class Agent:
    name: str
    radius: float = 0.05
    acceleration: float = 5.0
    top_speed: float = np.inf
    moves: bool = True
    speaks: bool = False


class Scenario(ABC):
    """Who is in the world, what each agent sees, and what it is paid."""

    agents: Sequence[Agent]
    landmark_radii: Sequence[float]
    landmark_range = 1.0  # landmarks start within this of the origin on each axis; agents within 1
    solid = 0  # this many entities, from the first, collide: none, or all agents and then some
    words = 0  # the width of a message
    goals = 0  # how many landmarks are drawn, with replacement, for each episode

    @abstractmethod
    def observe(self, world: "World", agent: int) -> list[np.ndarray]:
        """The parts of one agent's observation, each [..., copies]."""

    @abstractmethod
    def reward(self, world: "World") -> np.ndarray:
        """[agents, copies]."""

    def succeeded(self, world: "World") -> np.ndarray | None:
        """[copies] bool: where the episode terminates. None if only time ends it."""
        return None


class World:
    offset: np.ndarray  # [agents, entities, 2, copies]: from each agent to each entity
    distance: np.ndarray  # [agents, entities, copies]

    def __init__(self, scenario: Scenario, copies: int) -> None:
        self.scenario, self.copies = scenario, copies
        self.agents = agents = len(scenario.agents)
        radii = np.array([*(agent.radius for agent in scenario.agents), *scenario.landmark_radii])
        # Offsets, distances, their temporaries and the observations, for each pair.
        needed = copies * agents * len(radii) * 12 * 8
        require_memory(needed, f"{copies:,} worlds of {agents} agents", "env.copies")
        self.position = np.zeros((len(radii), 2, copies))
        self.velocity = np.zeros((agents, 2, copies))
        self.message = np.zeros((agents, scenario.words, copies))
        self.goal = np.zeros((scenario.goals, copies), np.intp)  # indices among the landmarks
        self.reach = (radii[:agents, None] + radii)[..., None]  # the distance at which two touch
        self.others = [np.delete(np.arange(agents), agent) for agent in range(agents)]

        self._start_range = np.full((len(radii), 1, 1), scenario.landmark_range)
        self._start_range[:agents] = 1
        self._top_speed = np.array([[agent.top_speed] for agent in scenario.agents])
        self._has_top_speed = bool(np.isfinite(self._top_speed).any())
        self._each_copy = np.arange(copies)
        self.measure()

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
            force = force - self._contact_pull()
        self.position[: self.agents] += self.velocity * TIME_STEP  # by the old velocity
        self.velocity *= VELOCITY_KEPT
        self.velocity += force * TIME_STEP
        if self._has_top_speed:
            speed = np.sqrt(np.square(self.velocity).sum(axis=1))
            self.velocity /= np.maximum(speed / self._top_speed, 1)[:, None]
        self.measure()

    def measure(self) -> None:
        """Brings ``offset`` and ``distance`` up to date with ``position``."""
        self.offset = self.position - self.position[: self.agents, None]
        squares = np.square(self.offset)
        self.distance = np.sqrt(squares[:, :, 0] + squares[:, :, 1])

    def touching(self, agents: slice, entities: slice) -> np.ndarray:
        """[agents, entities, copies] bool. An agent touches itself."""
        return self.distance[agents, entities] < self.reach[agents, entities]

    def to_landmarks(self, agent: int) -> np.ndarray:
        """[landmarks, 2, copies]."""
        return self.offset[agent, self.agents :]

    def to_others(self, agent: int) -> np.ndarray:
        """[agents - 1, 2, copies]."""
        return self.offset[agent].take(self.others[agent], axis=0)

    def to_goal(self, agent: int) -> np.ndarray:
        """[2, copies]: the way to the first goal."""
        return self.offset[agent, self.agents + self.goal[0], :, self._each_copy].T

    def goal_distance(self, goal: int = 0) -> np.ndarray:
        """[agents, copies]."""
        return self.distance[:, self.agents + self.goal[goal], self._each_copy]

    def _contact_pull(self) -> np.ndarray:
        """Minus the contact force on each agent: a spring on the softplus of each overlap."""
        solid = self.scenario.solid
        distance = self.distance[:, :solid]
        overlap = (self.reach[:, :solid] - distance) / CONTACT_SOFTNESS
        # The floor spares exp its slow underflow. No radius is large enough to overflow it.
        depth = np.log(1 + np.exp(np.maximum(overlap, -40)))
        # An agent's offset from itself is zero, so with a finite divisor it adds nothing.
        strength = depth * (CONTACT_STIFFNESS * CONTACT_SOFTNESS) / np.maximum(distance, 1e-12)
        return (self.offset[:, :solid] * strength[:, :, None]).sum(axis=1)
