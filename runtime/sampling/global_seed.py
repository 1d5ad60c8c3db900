"""Many envs draw from ``random`` or ``np.random`` and ignore the seed that they are given."""

# ruff: noqa: NPY002
import random
from collections.abc import Iterator
from contextlib import contextmanager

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
