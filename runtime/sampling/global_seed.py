"""Many envs draw from ``random`` or ``np.random`` and ignore the seed that they are given."""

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
    """Where the process-wide generators stand, Paddle's too, which dropout draws from."""
    import paddle

    _, words, next_gaussian = random.getstate()
    numbers = [each.__getstate__() for each in paddle.get_rng_state()]
    return {
        "random": [np.array(words), next_gaussian],
        "numpy": list(np.random.get_state()),
        "paddle": [[*each[:-1], np.array(each[-1], np.uint8)] for each in numbers],
    }


def restore_generators(saved: dict[str, Any]) -> None:
    import paddle

    words, next_gaussian = saved["random"]
    random.setstate((random.Random.VERSION, tuple(words.tolist()), next_gaussian))
    np.random.set_state(tuple(saved["numpy"]))
    now = paddle.get_rng_state()
    if [each.__getstate__()[0] for each in now] == [each[0] for each in saved["paddle"]]:  # devices
        states = [each.__class__.__new__(each.__class__) for each in now]
        for blank, (*counts, engine) in zip(states, saved["paddle"], strict=True):
            blank.__setstate__((*counts, engine.tolist()))
        paddle.set_rng_state(states)
