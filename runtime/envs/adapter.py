"""What the Gymnasium and PettingZoo adapters share: the copies and their seeds."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.envs.batch import EnvBatch, Observation, Step
from oarlock.envs.checks import blame, check_action, check_copies
from oarlock.envs.codec import Codec
from oarlock.errors import InputError


class Adapter(EnvBatch):
    """Steps ordinary envs one after another. ``name`` is what errors call the env."""

    def __init__(self, factory: Callable[[], Any], copies: int = 1, name: str = "") -> None:
        check_copies(copies)
        self.copies = copies
        self.envs = [factory()]
        self.name = name or type(getattr(self.envs[0], "unwrapped", self.envs[0])).__name__
        try:
            self.codec = self._read_spaces(self.envs[0])
        except InputError as error:
            raise blame(self.name, error) from None
        self.team = self.codec.team
        self.envs += [factory() for _ in range(copies - 1)]
        if len(set(map(id, self.envs))) < copies:
            raise InputError(f"Env {self.name}: the factory must make a new env on each call.")
        # With its actions, an episode's seed is enough to replay it.
        self.episode_seeds = [0] * copies
        self._generators: list[np.random.Generator] = []

    def reset(self, seed: int) -> Observation:
        streams = np.random.SeedSequence(seed).spawn(self.copies)
        self._generators = [np.random.default_rng(stream) for stream in streams]
        try:
            return self._reset()
        except InputError as error:
            raise blame(self.name, error) from None

    def step(self, action: np.ndarray) -> Step:
        if not self._generators:
            raise RuntimeError("Call reset() before step().")
        check_action(action, self)
        try:
            return self._step(action)
        except InputError as error:
            raise blame(self.name, error) from None

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _new_episode(self, copy: int) -> tuple[Any, Any]:
        self.episode_seeds[copy] = int(self._generators[copy].integers(2**31))
        try:
            result = self.envs[copy].reset(seed=self.episode_seeds[copy])
        except TypeError as error:
            if "reset() got an unexpected keyword argument" not in str(error):
                raise
            raise InputError("reset() must take the arguments seed=None, options=None.") from error
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError("reset() must return (observation, info).")
        return result

    def _step_copy(self, copy: int, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        result = self.envs[copy].step(action)
        if not (isinstance(result, (tuple, list)) and len(result) == 5):
            raise InputError(
                "step() must return (observation, reward, terminated, truncated, info)."
            )
        return result[0], result[1], result[2], result[3], result[4]

    @abstractmethod
    def _read_spaces(self, env: Any) -> Codec: ...

    @abstractmethod
    def _reset(self) -> Observation: ...

    @abstractmethod
    def _step(self, action: np.ndarray) -> Step: ...
