"""simple_adversary: N agents reach a goal without giving it away to an adversary."""

import numpy as np

from oarlock.envs.particles.world import Agent, Scenario, World

ADVERSARY = 0


class Adversary(Scenario):
    goals = 1

    def __init__(self, N: int) -> None:
        self.agents = [Agent("adversary_0"), *(Agent(f"agent_{index}") for index in range(N))]
        self.landmark_radii = [0.08] * N

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        public = [world.to_landmarks(agent), world.to_others(agent)]
        return public if agent == ADVERSARY else [world.to_goal(agent), *public]

    def reward(self, world: World) -> np.ndarray:
        distance = world.goal_distance()
        reward = -distance
        reward[1:] = distance[ADVERSARY] - distance[1:].min(axis=0)
        return reward
