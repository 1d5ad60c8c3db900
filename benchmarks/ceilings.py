"""The steps a second if the networks' dense matrix products, at NumPy's rate, were the only cost.

It is a yardstick and not a bound: Oarlock's kernels skip a ReLU's zeros, and can pass it.
"""

import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import threadpoolctl


def multiplications_a_second() -> float:
    """The BLAS's best rate on one thread, for large float32 matrices."""
    size, best = 768, 0.0
    left, right, out = np.random.default_rng(0).random((3, size, size), np.float32)
    with threadpoolctl.threadpool_limits(1):
        for _ in range(20):
            start = time.perf_counter()
            np.matmul(left, right, out)
            best = max(best, size**3 / (time.perf_counter() - start))
    return best


def off_policy(actor: Sequence[int], critic: Sequence[int], rows: float, algorithm: str) -> float:
    """For networks of these widths, inputs first, that learn from ``rows`` rows for each step."""
    (actor_in, *actor_rest), (critic_in, *critic_rest) = (
        [a * b for a, b in pairwise(widths)] for widths in (actor, critic)
    )
    actor_pass, critic_pass = actor_in + sum(actor_rest), critic_in + sum(critic_rest)
    # To learn is a forward pass, the weights' gradients, and those of all inputs but the first.
    count = 1 if algorithm == "ddpg" else 2
    critics = actor_pass + count * (4 * critic_pass - critic_in)
    judging = 2 * critic_pass - critic_in + actor[-1] * critic[1]  # of the actor, by one critic
    actors = 3 * actor_pass - actor_in + judging * (2 if algorithm == "sac" else 1)
    return multiplications_a_second() / (
        rows * (critics + actors / (2 if algorithm == "td3" else 1))
    )


def on_policy(widths: Sequence[int], epochs: int) -> float:
    """For an actor and a critic of these widths, which act once and learn in each epoch."""
    first, *rest = (a * b for a, b in pairwise(widths))
    return multiplications_a_second() / (
        2 * ((1 + 3 * epochs) * (first + sum(rest)) - epochs * first)
    )


def q_learning(widths: Sequence[int], rows: int) -> float:
    """For double DQN: three forward passes and one backward, on ``rows`` rows for each step."""
    first, *rest = (a * b for a, b in pairwise(widths))
    return multiplications_a_second() / (rows * (5 * (first + sum(rest)) - first))


def emulator(threads: int, copies: int = 16, steps: int = 200) -> float:
    """ale-py's own speed on Pong, with random actions and no network."""
    from ale_py.vector_env import AtariVectorEnv

    envs = AtariVectorEnv("pong", copies, num_threads=threads)
    actions = np.random.default_rng(0).integers(0, 6, (steps, copies))
    envs.reset(seed=0)
    start = time.perf_counter()
    for row in actions:
        envs.step(row)
    return steps * copies / (time.perf_counter() - start)
