"""simple_crypto: Alice tells Bob a secret, under a shared key, while Eve listens."""

import numpy as np

from oarlock.envs.particles.world import Agent, Scenario, World

EVE, BOB, ALICE = 0, 1, 2
SECRET, KEY = 0, 1  # the two goals
CODES = np.eye(4)  # [words, landmarks]; only the first two columns are ever drawn


class Crypto(Scenario):
    agents = tuple(Agent(name, moves=False, speaks=True) for name in ("eve_0", "bob_0", "alice_0"))
    landmark_radii = (0.05,) * 2
    words = 4
    goals = 2

    def observe(self, world: World, agent: int) -> list[np.ndarray]:
        if agent == EVE:
            return [world.message[ALICE]]
        if agent == BOB:
            return [_code(world, KEY), world.message[ALICE]]
        return [_code(world, SECRET), _code(world, KEY)]

    def reward(self, world: World) -> np.ndarray:
        # Saying nothing at all counts as no error.
        spoke = world.message.any(axis=1)
        error = np.square(world.message - _code(world, SECRET)).sum(axis=1) * spoke
        lead = error[EVE] - error[BOB]
        return np.array([-error[EVE], lead, lead])


def _code(world: World, goal: int) -> np.ndarray:
    return CODES.take(world.goal[goal], axis=1)
