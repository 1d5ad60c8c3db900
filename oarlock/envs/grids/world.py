"""What Foraging and the warehouse have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from oarlock.envs.compiled import CompiledEnv

NEVER = 2**62  # a step limit that is never reached


class World(CompiledEnv, ABC):
    """``settings`` holds all the options of the original package, and ``env`` is made with them.

    It keeps its flags as whole numbers, so that one compilation serves every task.
    """

    limit_option: ClassVar[str]  # the option that holds the package's time limit

    def __init__(self, settings: Mapping[str, Any], env: Any) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.seen = np.zeros((len(env.action_space), *env.observation_space[0].shape), np.float32)
        self.paid = np.zeros(len(env.action_space), np.float32)
        self.stream, self.steps = np.uint64(0), 0

    @staticmethod
    @abstractmethod
    def uncovered(settings: Mapping[str, Any], env: Any) -> list[str]:
        """The options whose values this world cannot reproduce faithfully."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        if seed is not None or not self.stream:
            self.stream = np.uint64(self.np_random.random() * 2.0**63)
        self.steps = 0

    def below(self, count: int) -> int:
        """A random integer in [0, count), by SplitMix64 (Steele et al. 2014).

        Stored runs hold this stream, and go on from it when they are resumed.
        """
        self.stream += np.uint64(0x9E3779B97F4A7C15)
        bits = self.stream
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1)) % count  # type: ignore[return-value]


def not_counts(settings: Mapping[str, Any], *keys: str) -> list[str]:
    """The keys whose values are not integers in [0, 2**24), or lists of them."""
    return [
        key
        for key in keys
        if not all(isinstance(x, Integral) and 0 <= int(x) < 2**24 for x in np.ravel(settings[key]))
    ]
