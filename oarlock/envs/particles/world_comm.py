"""simple_world_comm: tag with food, forests to hide in, and a leader who sees all and speaks."""

import numpy as np

from oarlock.envs.particles.tag import hunter, prey, straying
from oarlock.envs.particles.world import Scenario, World

LEADER = 0
CATCH = 5.0
MEAL = 2.0


class WorldComm(Scenario):
    landmark_range = 0.9
    words = 4

    def __init__(
        self,
        num_good: int,
        num_adversaries: int,
        num_obstacles: int,
        num_food: int,
        num_forests: int,
    ) -> None:
        self.agents = [
            hunter("leadadversary_0", speaks=True),
            *(hunter(f"adversary_{index}") for index in range(num_adversaries - 1)),
            *(prey(f"agent_{index}", radius=0.045) for index in range(num_good)),
        ]
        self.landmark_radii = [0.2] * num_obstacles + [0.03] * num_food + [0.3] * num_forests
        self.solid = len(self.agents) + num_obstacles
        self.hunters, self.prey = slice(num_adversaries), slice(num_adversaries, len(self.agents))
        self.food = slice(self.solid, self.solid + num_food)
        self.forests = slice(self.food.stop, None)

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        others = world.others(agent)
        inside = world.touching(slice(None), self.forests)  # [agents, forests, copies]
        # Two agents see each other when they share a forest or are both in the open.
        share = (inside & inside[agent]).any(axis=1)
        in_the_open = ~(inside | inside[agent]).any(axis=1)
        visible = (share | in_the_open | (agent == LEADER))[:, None]  # [agents, 1, copies]

        common = [
            world.velocity[agent],
            world.position[agent],
            world.to_landmarks(agent),
            world.to_others(agent) * visible[others],
        ]
        prey_velocity = (world.velocity * visible)[others[others >= self.prey.start]]
        cover = np.where(inside[agent], 1.0, -1.0)
        if agent < self.prey.start:
            return [*common, prey_velocity, cover, world.message[LEADER]]
        return [*common, cover, prey_velocity]

    def reward(self, world: World) -> np.ndarray:
        catches = world.touching(self.prey, self.hunters).sum(axis=1)  # [prey, copies]
        nearest_prey = world.distance[self.hunters, self.prey].min(axis=1)
        reward = np.empty((world.agents, world.copies))
        reward[self.hunters] = CATCH * catches.sum(axis=0) - 0.1 * nearest_prey
        reward[self.prey] = (
            MEAL * world.touching(self.prey, self.food).sum(axis=1)
            - 0.05 * world.distance[self.prey, self.food].min(axis=1)
            - CATCH * catches
            - 2 * straying(world.position[self.prey])
        )
        return reward
