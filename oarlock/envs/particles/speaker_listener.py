"""simple_speaker_listener: one agent knows the goal, and the other can move."""

import numpy as np

from oarlock.envs.particles.world import Agent, Scenario, World

SPEAKER, LISTENER = 0, 1
COLOURS = 0.15 + 0.5 * np.eye(3)  # [channels, landmarks]


class SpeakerListener(Scenario):
    agents = (Agent("speaker_0", moves=False, speaks=True), Agent("listener_0"))
    landmark_radii = (0.04,) * 3
    words = 3
    goals = 1

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        if agent == SPEAKER:
            return [COLOURS.take(world.goal[0], axis=1)]
        return [world.velocity[agent], world.to_landmarks(agent), world.message[SPEAKER]]

    def reward(self, world: World) -> np.ndarray:
        shared = -np.square(world.goal_distance()[LISTENER])
        return np.array([shared, shared])
