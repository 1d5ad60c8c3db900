"""The share of its own rate at which a vector env steps under Oarlock's adapter.

    python benchmarks/vector_cost.py

The two take turns, and times are the CPU's, so that other load moves the ratio little.
"""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import gymnasium
import numpy as np

from oarlock.envs import make_envs

COPIES, ROUNDS = 256, 15


def seconds(step: Callable[[Any], Any], actions: Sequence[Any]) -> float:
    began = time.process_time()
    for action in actions:
        step(action)
    return time.process_time() - began


def wrapped_loop(num_envs: int) -> gymnasium.vector.VectorEnv:
    envs = gymnasium.make_vec("CartPole-v1", num_envs, vectorization_mode="sync")
    return gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)


def native(num_envs: int) -> gymnasium.vector.VectorEnv:
    return gymnasium.make_vec("CartPole-v1", num_envs, vectorization_mode="vector_entry_point")


def main() -> None:
    for make, steps in ((native, 500), (wrapped_loop, 10)):
        own, ours = make(COPIES), make_envs(make, COPIES)
        own.reset(seed=0)
        ours.reset(0)
        choices = np.random.default_rng(0).integers(2, size=(steps, COPIES))
        rows = np.eye(2, dtype=np.float32)[choices]
        times = [(seconds(own.step, choices), seconds(ours.step, rows)) for _ in range(ROUNDS)]
        rate, share = steps * COPIES / median(x for x, _ in times), median(x / y for x, y in times)
        print(f"CartPole, {make.__name__}: {rate:,.0f} steps/s alone, and {share:.0%} of that")


if __name__ == "__main__":
    main()
