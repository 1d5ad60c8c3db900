"""simple_tag: slow hunters chase fast prey round obstacles."""

import numpy as np

from oarlock.envs.particles.pairs import EMPTY
from oarlock.envs.particles.sight import of_slots
from oarlock.envs.particles.world import Agent, Scenario, World

CATCH = 10.0


class Tag(Scenario):
    landmark_range = 0.9

    def __init__(
        self, num_good: int, num_adversaries: int, num_obstacles: int, terminate_on_success: bool
    ) -> None:
        self.agents = [
            *(hunter(f"adversary_{index}") for index in range(num_adversaries)),
            *(prey(f"agent_{index}", radius=0.05) for index in range(num_good)),
        ]
        self.landmark_radii = [0.2] * num_obstacles
        self.solid = len(self.agents) + num_obstacles
        self.hunters, self.prey = slice(num_adversaries), slice(num_adversaries, len(self.agents))
        self.terminate_on_success = terminate_on_success

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        slots = world.seen_agents.slots[agent]
        if not world.near_agents.is_sorted:  # unsorted slots include velocities only for prey
            slots = slots[self.prey.start - (agent < self.prey.start) :]
        return [
            world.velocity[agent],
            world.position[agent],
            world.to_landmarks(agent),
            world.to_others(agent),
            of_slots(world.velocity, np.where(slots < self.prey.start, EMPTY, slots)),
        ]

    def reward(self, world: World) -> np.ndarray:
        catches = world.touching(self.prey, self.hunters).sum(axis=1)  # [prey, copies]
        reward = np.empty((world.agents, world.copies))
        reward[self.hunters] = CATCH * catches.sum(axis=0)
        reward[self.prey] = -CATCH * catches - straying(world.position[self.prey])
        return reward

    def succeeded(self, world: World) -> np.ndarray | None:
        if not self.terminate_on_success:
            return None
        return np.asarray(world.touching(self.prey, self.hunters).any(axis=1).all(axis=0))


def hunter(name: str, speaks: bool = False) -> Agent:
    return Agent(name, radius=0.075, acceleration=3.0, top_speed=1.0, speaks=speaks)


def prey(name: str, radius: float) -> Agent:
    return Agent(name, radius, acceleration=4.0, top_speed=1.3)


def straying(position: np.ndarray) -> np.ndarray:
    """[agents, copies]: the cost of leaving the arena, linear from 0.9 and exponential from 1."""
    out = np.abs(position)
    near = 10 * np.maximum(out - 0.9, 0)
    far = np.exp(np.minimum(2 * out - 2, np.log(10)))
    return np.where(out < 1, near, far).sum(axis=1)
