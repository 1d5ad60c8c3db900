"""simple_reference: each of two agents knows the landmark that the other must reach."""

import numpy as np

from oarlock.envs.particles.world import Agent, Scenario, World

COLOURS = 0.25 + 0.5 * np.eye(3)  # [channels, landmarks]


class Reference(Scenario):
    agents = (Agent("agent_0", speaks=True), Agent("agent_1", speaks=True))
    landmark_radii = (0.05,) * 3
    words = 10
    goals = 2  # goal i is known to agent i

    def __init__(self, local_ratio: float) -> None:
        self.local_ratio = local_ratio

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        return [
            world.velocity[agent],
            world.to_landmarks(agent),
            COLOURS.take(world.goal[agent], axis=1),
            world.message[1 - agent],
        ]

    def reward(self, world: World) -> np.ndarray:
        own = -np.array([world.goal_distance(agent)[1 - agent] for agent in (0, 1)])
        return (1 - self.local_ratio) * own.mean(axis=0) + self.local_ratio * own
