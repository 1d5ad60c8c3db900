"""simple_spread: N agents cover N landmarks without bumping into each other."""

import numpy as np

from oarlock.envs.particles.pairs import gaps
from oarlock.envs.particles.world import Agent, Scenario, World

COVERED_WITHIN = 0.1


class Spread(Scenario):
    words = 2
    alike = True

    def __init__(self, N: int, local_ratio: float, terminate_on_success: bool) -> None:
        self.agents = [Agent(f"agent_{index}", radius=0.15) for index in range(N)]
        self.landmark_radii = [0.05] * N
        self.solid = N
        self.local_ratio, self.terminate_on_success = local_ratio, terminate_on_success

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        return [
            world.velocity[agent],
            world.position[agent],
            world.to_landmarks(agent),
            world.to_others(agent),
            np.zeros_like(world.to_others(agent)),  # the others' messages: nobody speaks
        ]

    def reward(self, world: World) -> np.ndarray:
        bumps = world.contacts[1]
        return (self.local_ratio - 1) * _gaps(world).sum(axis=0) - self.local_ratio * bumps

    def succeeded(self, world: World) -> np.ndarray | None:
        return _gaps(world).max(axis=0) < COVERED_WITHIN if self.terminate_on_success else None


def _gaps(world: World) -> np.ndarray:
    return gaps(world.position, world.agents)
