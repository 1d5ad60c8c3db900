"""Random draws inside compiled code, from a stream for each copy: SplitMix64 (Steele et al. 2014).

numba takes longer to receive a NumPy Generator than a world takes to step.
"""

import numpy as np

from oarlock.backend.borrowing import borrowing, inner


@borrowing
def below(count: int, streams: np.ndarray, copy: int) -> np.int64:
    """A random integer in [0, count). ``streams`` is [copies] uint64."""
    streams[copy] += np.uint64(0x9E3779B97F4A7C15)
    bits = streams[copy]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)) % count


@inner
def draw_order(order: np.ndarray, streams: np.ndarray, copy: int) -> None:
    """Fills ``order`` with its own indices, shuffled."""
    for last in range(len(order)):
        other = below(last + 1, streams, copy)
        order[last] = order[other]
        order[other] = last
