"""A run's streams of random numbers, which all follow from its seed."""

import numpy as np

from oarlock.config import Config

AGENT, LEARNER, ENV, EVALUATION, PADDLE, RESTART, SAMPLING, OPPONENTS, RANDOM_PLAY = range(9)


def stream(config: Config, *key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(config.seed, spawn_key=key)


def seed_of(config: Config, *key: int) -> int:
    return int(stream(config, *key).generate_state(1)[0])
