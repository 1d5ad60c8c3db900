"""A scripted prey for simple_tag, for predators to learn against.

oarlock train examples/chase.yaml
"""

import numpy as np

MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # stay, left, right, down, up
OBSTACLES, PREDATORS = 2, 3


def flee(observation: np.ndarray) -> int:
    """Takes the move that would leave it farthest from danger in half a second."""
    velocity, position = observation[:2], observation[2:4]
    others = observation[4 : 4 + 2 * (OBSTACLES + PREDATORS)].reshape(-1, 2)  # from the prey
    ahead = 0.3 * velocity + 0.25 * MOVES  # [moves, 2]
    gaps = np.linalg.norm(others - ahead[:, None], axis=2)  # [moves, others]
    predators = (1 / (gaps[:, OBSTACLES:] + 0.05)).sum(axis=1)
    obstacles = 10 * np.maximum(0.3 - gaps[:, :OBSTACLES], 0).sum(axis=1)
    outside = 20 * np.maximum(np.abs(position + ahead) - 0.9, 0).sum(axis=1)  # the env fines this
    return int(np.argmin(predators + obstacles + outside))
