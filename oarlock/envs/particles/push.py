"""simple_push: an agent heads for its goal while an adversary shoves it away."""

import numpy as np

from oarlock.envs.particles.sight import of_slots
from oarlock.envs.particles.world import Agent, Scenario, World

ADVERSARY, AGENT = 0, 1
GOAL_COLOURS = np.array([[0.25, 0.75, 0.25], [0.25, 0.25, 0.75]]).T  # [channels, landmarks]
# [entities, channels, 1]: only those of the landmarks are observed.
COLOURS = np.array([[0, 0, 0], [0, 0, 0], [0.1, 0.9, 0.1], [0.1, 0.1, 0.9]])[..., None]


class Push(Scenario):
    agents = (Agent("adversary_0"), Agent("agent_0"))
    landmark_radii = (0.05,) * 2
    solid = 2
    goals = 1

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        if agent == ADVERSARY:
            return [world.velocity[agent], world.to_landmarks(agent), world.to_others(agent)]
        return [
            world.velocity[agent],
            world.to_goal(agent),
            GOAL_COLOURS.take(world.goal[0], axis=1),
            world.to_landmarks(agent),
            of_slots(COLOURS, world.seen_landmarks.slots[agent]),
            world.to_others(agent),
        ]

    def reward(self, world: World) -> np.ndarray:
        distance = world.goal_distance()
        return np.array([distance[AGENT] - distance[ADVERSARY], -distance[AGENT]])
