"""What the Gymnasium and PettingZoo adapters share: the copies, their seeds, and resuming."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from copy import copy as shallow_copy
from typing import Any

import numpy as np

from oarlock.envs.batch import EnvBatch, Observation, Step
from oarlock.envs.checks import as_picture, blame, check_action, check_copies, measures_in
from oarlock.envs.codec import Codec
from oarlock.envs.history import History, digest
from oarlock.errors import InputError
from oarlock.limits import require_memory, with_bytes_taken

MEASURED_FROM = 64  # copies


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
        if copies > MEASURED_FROM:
            env, size = with_bytes_taken(factory)
            self.envs.append(env)
            require_memory(copies * size, f"{copies:,} copies of {self.name}", "env.copies")
        self.envs += [factory() for _ in range(copies - len(self.envs))]
        if len(set(map(id, self.envs))) < copies:
            raise InputError(f"Env {self.name}: the factory must make a new env on each call.")
        # With its actions, an episode's seed is enough to replay it.
        self.episode_seeds = [0] * copies
        self._generators: list[np.random.Generator] = []
        self._history = History(copies)
        self._measures: dict[str, np.ndarray] = {}
        self.frames_per_second = getattr(self.envs[0], "metadata", {}).get("render_fps") or 30

    def reset(self, seed: int) -> Observation:
        streams = np.random.SeedSequence(seed).spawn(self.copies)
        self._generators = [np.random.default_rng(stream) for stream in streams]
        try:
            self._obs = self._reset()
        except InputError as error:
            raise blame(self.name, error) from None
        self._history = History(self.copies)
        return self._obs

    def step(self, action: np.ndarray) -> Step:
        if not self._generators:
            raise RuntimeError("Call reset() before step().")
        check_action(action, self)
        self._measures = {}
        try:
            step = self._step(action)
        except InputError as error:
            raise blame(self.name, error) from None
        self._history.add(action, step.ended)
        self._obs = step.obs
        return step._replace(measures=self._measures) if self._measures else step

    def render(self) -> np.ndarray:
        try:
            return as_picture(self.envs[0].render(), self.name)
        except NotImplementedError:
            return as_picture(None, self.name)

    def state_dict(self) -> dict[str, Any]:
        return {
            "seeds": list(self.episode_seeds),
            "generators": [generator.bit_generator.state for generator in self._generators],
            "history": self._history.state_dict(),
            "digests": [digest(self._obs, copy) for copy in range(self.copies)],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Plays each copy's episode again, and checks that it comes to the same observation."""
        self._history.load_state_dict(state["history"])
        alone = [self._replay(copy, seed) for copy, seed in enumerate(state["seeds"])]
        if [digest(each._obs, 0) for each in alone] != state["digests"]:
            raise ValueError(f"the same seed and actions led {self.name} somewhere else.")
        self._take_over(alone)
        self.episode_seeds = list(state["seeds"])
        for generator, saved in zip(self._generators, state["generators"], strict=True):
            generator.bit_generator.state = saved

    def _replay(self, copy: int, seed: int) -> "Adapter":
        """An adapter of that one copy, brought to where its episode stood."""
        alone: Any = shallow_copy(self)
        alone.envs, alone.copies, alone.episode_seeds = [self.envs[copy]], 1, [seed]
        alone._next_seed = lambda _: seed
        alone._obs = alone._reset()
        for action in self._history.episode(copy):
            step = alone._step(action[None])
            if step.ended[0]:
                raise ValueError(f"the same seed and actions ended {self.name}'s episode early.")
            alone._obs = step.obs
        return alone

    def _take_over(self, alone: list[Any]) -> None:
        """Gathers from each copy's own adapter what it knows of the episode."""
        each = [adapter._obs for adapter in alone]
        self._obs = Observation(np.concatenate([obs.values for obs in each]))

    def _next_seed(self, copy: int) -> int:
        return int(self._generators[copy].integers(2**31))

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _new_episode(self, copy: int) -> tuple[Any, Any]:
        self.episode_seeds[copy] = self._next_seed(copy)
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
        for name, value in self._measure(copy, result[4]).items():
            self._measures.setdefault(str(name), np.zeros(self.copies))[copy] += value
        return result[0], result[1], result[2], result[3], result[4]

    def _measure(self, copy: int, info: Any) -> Mapping[str, float]:
        """The task's own figures for this step."""
        return measures_in(info)

    @abstractmethod
    def _read_spaces(self, env: Any) -> Codec: ...

    @abstractmethod
    def _reset(self) -> Observation: ...

    @abstractmethod
    def _step(self, action: np.ndarray) -> Step: ...
