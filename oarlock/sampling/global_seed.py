"""Seeds ``random`` and ``np.random``, which many envs use instead of the seed they are given."""

# ruff: noqa: NPY002
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


@contextmanager
def global_seed(seed: int) -> Iterator[None]:
    """Seeds both global generators for a block, and then puts them back as they were."""
    before = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


def generators() -> dict[str, Any]:
    """The state of both global generators. Paddle's is not saved: see ``seed_paddle``."""
    _, words, next_gaussian = random.getstate()
    return {"random": [np.array(words), next_gaussian], "numpy": list(np.random.get_state())}


def restore_generators(saved: dict[str, Any]) -> None:
    words, next_gaussian = saved["random"]
    random.setstate((random.Random.VERSION, tuple(words.tolist()), next_gaussian))
    np.random.set_state(tuple(saved["numpy"]))


def seed_paddle(seed: int, count: int) -> None:
    """Seeds Paddle's generator, which dropout uses, from a run's ``seed`` and a ``count``.

    Only some Paddle builds can save their generator, so it is reseeded at each point where a run
    may resume.
    """
    import paddle

    # The CPU generator uses only 32 bits. The multiplier keeps neighbouring seeds' streams far
    # apart.
    paddle.seed((seed * 0x9E3779B1 + count) % (2**32 - 1) + 1)
