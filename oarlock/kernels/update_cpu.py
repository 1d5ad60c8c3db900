"""Adam with clipping, and the soft target update, over all of a model's tensors in one call."""

import numpy as np

from oarlock.backend.compiled import compiled, helper
from oarlock.kernels.native import FLOAT_BYTES, ZERO, floats, part_of

# A dead unit's moments decay into denormal numbers, on which a CPU is many times slower.
TINY = np.float32(1e-30)
WHOLE = (0, 1)  # the share of a task that is the only one
SUMS = 128  # independent partial sums, so that the loop vectorises


@helper
def _sum_of_squares(values: np.ndarray) -> float:
    totals = np.zeros(SUMS)
    for first in range(0, values.size, SUMS):
        part = values[first : first + SUMS]
        for index in range(part.size):
            totals[index] += np.float64(part[index]) ** 2
    return totals.sum()


@helper
def adam_of_one(
    weights: np.ndarray,
    grads: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    scale: np.float32,
    constants: np.ndarray,
) -> None:
    """One step for one tensor, whose gradient is first multiplied by ``scale``."""
    rate, epsilon, forget1, forget2 = constants[0], constants[1], constants[2], constants[3]
    for index in range(weights.size):
        grad = grads[index] * scale
        mean = means[index] + forget1 * (grad - means[index])
        square = squares[index] + forget2 * (grad * grad - squares[index])
        means[index] = ZERO if abs(mean) < TINY else mean
        squares[index] = ZERO if square < TINY else square
        weights[index] -= rate * mean / (np.sqrt(square) + epsilon)


@helper
def _any_gradient(grads: np.ndarray, sizes: np.ndarray, network: int) -> bool:
    for tensor, size in enumerate(sizes):
        for value in floats(
            grads[tensor] + FLOAT_BYTES * network * size, size * (grads[tensor] != 0)
        ):
            if value != ZERO:
                return True
    return False


@compiled
def adam(
    weights: np.ndarray,
    grads: np.ndarray,
    sizes: np.ndarray,
    moments: int,
    networks: int,
    max_norm: float,
    constants: np.ndarray,
    share: tuple[int, int],
) -> None:
    """One step for each of ``networks``, which own equal, consecutive parts of every tensor.

    ``weights`` and ``grads`` are addresses, and ``sizes`` count one network's part of each.
    ``moments`` is the address of [2, networks, sum of sizes]; ``constants`` are the step size,
    epsilon, 1 - beta1 and 1 - beta2, with the bias corrections folded in. A tensor whose gradient's
    address is 0 is left alone, and so is one of several networks that has no gradient at all.
    ``share`` is (task, tasks): each task updates its part of every tensor.
    """
    total = 0
    for size in sizes:
        total += size
    for network in range(networks):
        if networks > 1 and not _any_gradient(grads, sizes, network):
            continue
        scale = 1.0
        if max_norm < np.inf:
            squared = 0.0
            for tensor, size in enumerate(sizes):
                part = FLOAT_BYTES * network * size
                squared += _sum_of_squares(
                    floats(grads[tensor] + part, size * (grads[tensor] != 0))
                )
            scale = max_norm / max(np.sqrt(squared), max_norm)
        means = moments + FLOAT_BYTES * network * total
        for tensor, size in enumerate(sizes):
            first, count = part_of(size, share[0], share[1])
            part, own = FLOAT_BYTES * (network * size + first), means + FLOAT_BYTES * first
            adam_of_one(
                floats(weights[tensor] + part, count * (grads[tensor] != 0)),
                floats(grads[tensor] + part, count),
                floats(own, count),
                floats(own + FLOAT_BYTES * networks * total, count),
                np.float32(scale),
                constants,
            )
            means += FLOAT_BYTES * size


@compiled
def blend(
    targets: np.ndarray, sources: np.ndarray, sizes: np.ndarray, tau: float, share: tuple[int, int]
) -> None:
    """``target = (1 - tau) * target + tau * source`` for each pair of addresses."""
    take = np.float32(tau)
    keep = np.float32(1) - take
    for tensor, size in enumerate(sizes):
        first, count = part_of(size, share[0], share[1])
        target = floats(targets[tensor] + FLOAT_BYTES * first, count)
        source = floats(sources[tensor] + FLOAT_BYTES * first, count)
        for index in range(count):
            value = take * source[index] + (keep * target[index] if keep else ZERO)
            target[index] = ZERO if abs(value) < TINY else value
