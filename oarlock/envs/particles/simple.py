"""simple: one agent goes to one landmark."""

import numpy as np

from oarlock.envs.particles.world import Agent, Scenario, World


class Simple(Scenario):
    agents = (Agent("agent_0"),)
    landmark_radii = (0.05,)

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        return [world.velocity[agent], world.to_landmarks(agent)]

    def reward(self, world: World) -> np.ndarray:
        return -np.square(world.distance[:, 1])
