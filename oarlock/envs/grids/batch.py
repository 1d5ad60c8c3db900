"""A grid world as an EnvBatch. Its outputs match those of an Adapter on the original package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from oarlock.backend.borrowing import borrowing
from oarlock.backend.limits import require_memory
from oarlock.envs.adapter import Adapter
from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import check_action
from oarlock.envs.steps import Observation, Step
from oarlock.errors import InputError

NEVER = 2**62  # a step limit that is never reached


class World(ABC):
    """The state and rules of many copies of a grid world.

    ``settings`` holds all of the original package's options. ``env`` is that package's env, made
    with them.
    """

    state: dict[str, np.ndarray]  # each [copies, ...], updated in place; "streams" is RNG state
    limit_option: ClassVar[str]  # the option that holds the package's time limit

    @abstractmethod
    def __init__(self, settings: Mapping[str, Any], env: Any, copies: int) -> None: ...

    @staticmethod
    @abstractmethod
    def uncovered(settings: Mapping[str, Any], env: Any) -> list[str]:
        """The options whose values this world cannot reproduce faithfully."""

    @abstractmethod
    def restart(self, which: np.ndarray, values: np.ndarray) -> None:
        """Starts episodes where ``which`` [copies] is true, and writes those rows of ``values``."""

    @abstractmethod
    def step(
        self, choices: np.ndarray, values: np.ndarray, reward: np.ndarray, over: np.ndarray
    ) -> int:
        """Applies ``choices`` [copies, agents] and writes ``values``, ``reward`` and ``over``.

        ``reward`` must be zeroed. ``over`` [copies] is the original package's `terminated`. Returns
        the number of copies that are over.
        """


def not_counts(settings: Mapping[str, Any], *keys: str) -> list[str]:
    """The keys whose values are not integers in [0, 2**24), or lists of them."""
    return [
        key
        for key in keys
        if not all(isinstance(x, Integral) and 0 <= int(x) < 2**24 for x in np.ravel(settings[key]))
    ]


class GridBatch(EnvBatch):
    """``sample`` is one env of the original package. ``on_package(n)`` makes n of them."""

    def __init__(
        self,
        kind: type[World],
        settings: Mapping[str, Any],
        sample: Adapter,
        copies: int,
        on_package: Callable[[int], Adapter],
        terminal_at_limit: bool,
    ) -> None:
        self.copies, self.codec, self.team = copies, sample.codec, sample.team
        env, self._on_package = sample.envs[0], on_package
        own_limit = NEVER
        if not terminal_at_limit and (given := settings[kind.limit_option]):
            # Disable the world's limit: this class truncates there instead.
            own_limit, settings = given, {**settings, kind.limit_option: NEVER}
        state = kind(settings, env.unwrapped, 1).state
        size = sum(each.nbytes for each in state.values()) + 12 * self.team.obs_size
        require_memory(copies * size, f"{copies:,} copies of {sample.name}", "env.copies")
        self.world = kind(settings, env.unwrapped, copies)
        # Any end at env.time_limit is a truncation. At Gymnasium's TimeLimit, a termination takes
        # priority.
        self._time_limit = sample.time_limit or NEVER
        self._cut = min(self._time_limit, env.spec.max_episode_steps or NEVER, own_limit)
        self.episode_limit = sample.episode_limit
        self._choices = np.zeros((copies, len(self.team)), np.int64)
        self._began = np.zeros(copies, np.int64)  # the step at which each episode began
        self._steps = self._next_cut = 0
        self._shapes = (copies, self.team.action_size), (copies, self.team.obs_size)
        self._package: Adapter | None = None  # replaces the world after resuming a package's state

    def reset(self, seed: int) -> Observation:
        self.close()
        streams = np.random.SeedSequence(seed).generate_state(self.copies, np.uint64)
        self.world.state["streams"][:] = streams
        self._began[:], self._steps, self._next_cut = 0, 0, self._cut
        values = np.empty(self._shapes[1], np.float32)
        self.world.restart(np.ones(self.copies, bool), values)
        return Observation(values)

    def step(self, action: np.ndarray) -> Step:
        """Python overhead dominates with few copies, so this returns early if no episode ends."""
        if self._package is not None:
            return self._package.step(action)
        if not self._next_cut:
            raise RuntimeError("Call reset() before step().")
        choices, (action_shape, obs_shape) = self._choices, self._shapes
        if action.shape != action_shape or not _choose(action, choices):
            check_action(action, self)
        values, ended = np.empty(obs_shape, np.float32), np.empty(self.copies, bool)
        reward, terminated = np.zeros(choices.shape, np.float32), np.zeros(choices.shape, bool)
        self._steps += 1
        if not self.world.step(choices, values, reward, ended) and self._steps < self._next_cut:
            obs = Observation(values)
            return Step(obs, reward, terminated, ended, obs)
        obs_values, limits = values.copy(), (self._time_limit, self._cut)
        oldest, any_over = _end(self._began, self._steps, limits, ended, terminated, values)
        self._next_cut = oldest + self._cut
        self.world.restart(ended, obs_values)
        obs = Observation(obs_values)
        final = Observation(values, ~terminated if any_over else None)
        return Step(obs, reward, terminated, ended, final)

    def render(self) -> np.ndarray:
        raise InputError("To draw this task, make it with make_envs(..., render=True).")

    def state_dict(self) -> dict[str, Any]:
        if self._package is not None:
            return self._package.state_dict()
        world = {name: values.copy() for name, values in self.world.state.items()}
        return {"world": world, "age": self._steps - self._began}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A state saved by the original package resumes on that package, to stay exact."""
        self.close()
        if "world" not in state:
            self._package = self._on_package(self.copies)
            self._package.reset(0)
            self._package.load_state_dict(state)
            return
        for name, values in self.world.state.items():
            values[...] = state["world"][name]
        self._steps, self._began = 0, -state["age"]
        self._next_cut = int(self._began.min()) + self._cut

    def close(self) -> None:
        if self._package is not None:
            self._package.close()
        self._package = None


@borrowing
def _choose(scores: np.ndarray, choices: np.ndarray) -> bool:
    """Writes each agent's argmax to ``choices``. Returns False if a score is NaN."""
    copies, agents = choices.shape
    count, is_sound = scores.shape[1] // agents, True
    for copy in range(copies):
        for agent in range(agents):
            best, top = 0, scores[copy, agent * count]
            for choice in range(count):
                score = scores[copy, agent * count + choice]
                is_sound &= score == score
                if score > top:
                    best, top = choice, score
            choices[copy, agent] = best
    return is_sound


@borrowing
def _end(
    began: np.ndarray,
    steps: int,
    limits: tuple[int, int],
    ended: np.ndarray,
    terminated: np.ndarray,
    values: np.ndarray,
) -> tuple[int, bool]:
    """Adds time-limit truncations to ``ended``, which on entry holds the world's own ends.

    Sets ``terminated`` and zeroes the observations of copies that terminate. Returns the start step
    of the oldest episode still running, and whether any copy terminated.
    """
    (time_limit, cut), oldest, any_over = limits, steps, False
    for copy in range(len(began)):
        age = steps - began[copy]
        if ended[copy] and age < time_limit:
            any_over = True
            for agent in range(terminated.shape[1]):
                terminated[copy, agent] = True
            for column in range(values.shape[1]):
                values[copy, column] = 0
        if ended[copy] or age >= cut:
            ended[copy], began[copy] = True, steps
        oldest = min(oldest, began[copy])
    return oldest, any_over
