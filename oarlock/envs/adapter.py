"""What the Gymnasium and PettingZoo adapters share: the copies, their seeds, and resuming."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy as shallow_copy
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.backend.limits import require_memory, with_bytes_taken
from oarlock.envs.attributes import set_attributes
from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import as_picture, blame, check_action, check_copies
from oarlock.envs.codec import Codec
from oarlock.envs.goals import goal_fields, judged
from oarlock.envs.history import History, digest
from oarlock.envs.old_gym import as_space, five_values, render_rgb, reset_any
from oarlock.envs.sharing import SharedState, require_distinct
from oarlock.envs.steps import Observation, Step
from oarlock.envs.values import as_numbers, forget_warnings, info_value, warn_once
from oarlock.envs.wrappers import declared_limit, layers, made_ready, method_of, wrapper_warnings
from oarlock.errors import InputError, env_fault

MEASURED_FROM = 64  # with more copies than this, check that they fit in memory
LARGEST_EXACT = 2**24  # float32 holds every integer up to this


class Adapter(EnvBatch):
    """Steps ordinary envs one after another. ``name`` identifies the env in errors.

    ``time_limit`` truncates each episode at that step. A termination on that step also counts as a
    truncation. With ``state``, observations include the env's ``state()``.
    """

    is_batched = False
    shares_state = False  # whether the copies have been seen to change something that they share
    _first_copy = 0  # the first copy's index in a batch that is split across processes

    def __init__(
        self,
        factory: Callable[[], Any],
        copies: int = 1,
        name: str = "",
        *,
        time_limit: int | None = None,
        state: bool = False,
    ) -> None:
        check_copies(copies)
        self.copies, self.name, self.time_limit = copies, name, time_limit
        self.envs: list[Any] = []
        try:
            self._make_copies(factory, state)
        except BaseException:
            self.close()
            raise
        # With its actions, an episode's seed is enough to replay it.
        self.episode_seeds = [0] * copies
        self._generators: list[np.random.Generator] = []
        self._history = History(copies, self.codec)
        self._measures: dict[str, np.ndarray] = {}
        self._ended: Sequence[int] = ()  # the copies whose episodes the last step ended
        self._shared = SharedState(*self.envs[:2]) if copies > 1 else None
        self.frames_per_second = getattr(self.envs[0], "metadata", {}).get("render_fps") or 30
        self.episode_limit = time_limit or declared_limit(self.envs[0])
        self._info_keys: Sequence[str] = ()
        self._attributes: dict[str, float] = {}  # what the next episodes start with
        self._episode_attributes = [self._attributes] * copies
        self._goals = goal_fields(self.codec)
        self.has_goals = bool(self._goals and method_of(self.envs[0], "compute_reward"))

    def _make_copies(self, factory: Callable[[], Any], state: bool) -> None:
        first = self._add_copy(factory)
        self.name = self.name or type(getattr(first, "unwrapped", first)).__name__
        try:
            self.codec = self._read_spaces(first)
            if state:
                self.codec = self.codec.changed(state_size=self._state_size())
        except InputError as error:
            raise blame(self.name, error) from None
        self.team = self.codec.team
        for problem in wrapper_warnings(first):
            warn_once(self, f"Env {self.name}: {problem}")
        if self.copies > MEASURED_FROM:
            _, size = with_bytes_taken(lambda: self._add_copy(factory))
            what = f"{self.copies:,} copies of {self.name}"
            require_memory(self.copies * size, what, "env.copies")
        while len(self.envs) < self.copies:
            self._add_copy(factory)
        require_distinct(self.envs, self.name)

    def _add_copy(self, factory: Callable[[], Any]) -> Any:
        try:
            self.envs.append(made_ready(factory()))
        except (Exception, SystemExit) as error:
            fault = error if isinstance(error, InputError) else env_fault(error, self.name)
            if self.envs:
                fault.add_note(
                    f"Copy {len(self.envs) + 1} of {self.name} could not be made. If it allows one "
                    "instance at a time, set env.copies=1 and env.single_instance=true."
                )
            raise fault  # noqa: B904
        return self.envs[-1]

    def reset(self, seed: int) -> Observation:
        self._generators = [
            np.random.default_rng(
                np.random.SeedSequence(seed, spawn_key=(self._first_copy + copy,))
            )
            for copy in range(self.copies)
        ]
        self._history, self._ended = History(self.copies, self.codec), ()
        try:
            self._obs = self._reset()
        except InputError as error:
            raise blame(self.name, error) from None
        if np.abs(self._obs.values).max().item() > LARGEST_EXACT:
            warn_once(
                self,
                f"Env {self.name}: an observation is beyond {LARGEST_EXACT:,}, and networks read "
                "float32, which keeps 7 digits. If the last digits matter, subtract an offset.",
            )
        return self._obs

    def step(self, action: np.ndarray) -> Step:
        if not self._generators:
            raise RuntimeError("Call reset() before step().")
        if action.shape != (self.copies, self.team.action_size) or 1 in np.isnan(action).tobytes():
            check_action(action, self)
        try:
            step = self._advance(self.codec.pack(action))
        except InputError as error:
            raise blame(self.name, error) from None
        if self._shared is not None:
            self._watch(self._shared)
        return step._replace(measures=self._measures) if self._measures else step

    def _advance(self, packed: np.ndarray) -> Step:
        self._measures, self._ended = {}, ()
        for key in self._info_keys:
            self._measures[f"info/{key}"] = np.full(self.copies, np.nan)
        step = self._step(packed)
        self._history.actions.append(packed)
        self._history.steps += 1
        if self._ended:
            self._history.end(self._ended)
        self._obs = step.obs
        return step

    def _watch(self, shared: SharedState) -> None:
        if place := shared.look(bool(self._ended)):
            warn_once(
                self,
                f"Env {self.name}: all copies share {place}, which changes as they play. If it "
                "is part of an episode's state, they corrupt each other: make it in __init__ or "
                "reset, as an attribute of `self`.",
            )
        if place or shared.is_done:
            self._shared, self.shares_state = None, bool(place)

    @property
    def is_watching_for_shared_state(self) -> bool:
        return self._shared is not None

    def set_attributes(self, values: Mapping[str, float]) -> None:
        """They apply from each copy's next episode, which can then be replayed."""
        self._attributes = dict(values)

    def measure_info(self, keys: Sequence[str]) -> None:
        self._info_keys = keys

    def judge_goals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._call(judged, self.envs[0], self._goals, rows)

    def render(self) -> np.ndarray:
        try:
            return as_picture(self._call(render_rgb, self.envs[0]), self.name)
        except NotImplementedError:
            return as_picture(None, self.name)

    def state_dict(self) -> dict[str, Any]:
        attributes = {"attributes": list(self._episode_attributes)} if self._attributes else {}
        return attributes | {
            "seeds": list(self.episode_seeds),
            "generators": [generator.bit_generator.state for generator in self._generators],
            "history": self._history.state_dict(self.name),
            "digests": [digest(self._obs, copy) for copy in range(self.copies)],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Replays each copy's episode, and checks that it reaches the saved observation."""
        if "history" not in state:
            raise ValueError(f"{self.name} was compiled when they were saved.")
        self._history.load_state_dict(state["history"])
        self._episode_attributes = list(state.get("attributes", self._episode_attributes))
        alone = [self._replay(copy, seed) for copy, seed in enumerate(state["seeds"])]
        if [digest(each._obs, 0) for each in alone] != state["digests"]:
            raise ValueError(f"the same seed and actions led {self.name} somewhere else.")
        self._take_over(alone)
        self.episode_seeds = list(state["seeds"])
        for generator, saved in zip(self._generators, state["generators"], strict=True):
            generator.bit_generator.state = saved

    def _replay(self, copy: int, seed: int) -> "Adapter":
        """Replays one copy's current episode, and returns an adapter of that copy alone."""
        alone: Any = shallow_copy(self)
        alone.envs, alone.copies, alone.episode_seeds = [self.envs[copy]], 1, [seed]
        alone._next_seed = lambda _: seed
        alone._attributes, alone._episode_attributes = self._episode_attributes[copy], [{}]
        alone._history, alone._ended = History(1, self.codec), ()
        alone._obs = alone._reset()
        for packed in self._history.episode(copy):
            if alone._advance(packed[None]).ended[0]:
                raise ValueError(f"the same seed and actions ended {self.name}'s episode early.")
        return alone

    def _take_over(self, alone: list[Any]) -> None:
        """Merges the episode state of the single-copy adapters from ``_replay`` into this one."""
        each = [adapter._obs for adapter in alone]
        state = np.concatenate([obs.state for obs in each]) if self.team.state_size else None
        self._obs = Observation(np.concatenate([obs.values for obs in each]), state=state)

    def _next_seed(self, copy: int) -> int:
        return int(self._generators[copy].integers(2**31))

    def close(self) -> None:
        """Only logs close errors, which must not hide an earlier error or fail a finished run."""
        forget_warnings(self)
        for env in self.envs:
            try:
                if hasattr(env, "close"):
                    env.close()
            except (Exception, SystemExit) as error:
                logging.getLogger("oarlock").warning("Env %s: close() raised %r.", self.name, error)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls the env's own code, and attributes any exception to the env."""
        try:
            return function(*arguments)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise env_fault(error, self.name)  # noqa: B904

    def _start_episode(self, copy: int) -> int:
        """Readies a copy for its next episode, and gives that one's seed."""
        self.episode_seeds[copy] = self._next_seed(copy)
        if self._attributes:
            set_attributes(layers(self.envs[copy]), self._attributes)
            self._episode_attributes[copy] = self._attributes
        return self.episode_seeds[copy]

    def _new_episode(self, copy: int) -> tuple[Any, Any]:
        return self._call(reset_any, self.envs[copy], self._start_episode(copy))

    def _step_copy(self, copy: int, action: Any) -> tuple[Any, ...]:
        return five_values(self._call(self.envs[copy].step, action))

    def _out_of_time(self, copy: int) -> bool:
        """Whether the step under way is the last that ``time_limit`` allows."""
        return self.time_limit is not None and self._history.length(copy) + 1 >= self.time_limit

    def _add_measures(self, copy: int, measures: Mapping[str, float]) -> None:
        for name, value in measures.items():
            self._measures.setdefault(str(name), np.zeros(self.copies))[copy] += value

    def _add_info(self, copy: int, infos: Iterable[Any]) -> None:
        """Measures each key that was asked for, as the mean over the ``infos`` that have it."""
        infos = list(infos)
        for key in self._info_keys:
            if values := [x for info in infos if (x := info_value(info, key)) is not None]:
                self._measures[f"info/{key}"][copy] = sum(values) / len(values)

    def _state(self, copies: Sequence[int], rest: np.ndarray | None = None) -> np.ndarray | None:
        """The state [copies, state_size]: read for ``copies``, and from ``rest`` for the others."""
        size = self.team.state_size
        if not size:
            return None
        rows = np.empty((self.copies, size), np.float32) if rest is None else rest.copy()
        for copy in copies:
            try:
                state = self._state_of(self.envs[copy])
            except Exception:
                if rest is not None or copy not in self._ended or self._obs.state is None:
                    raise
                state = self._obs.state[copy]  # some envs tear down their state when done
            if state.size != size:
                raise InputError(f"state() gave {state.size} values, and at first {size}.")
            rows[copy] = state
        if not np.isfinite(rows).all():
            raise InputError(f"state() holds {rows[~np.isfinite(rows)][0]}.")
        return rows

    def _state_of(self, env: Any) -> np.ndarray:
        method = method_of(env, "state") or method_of(env, "get_state")
        if method is None:
            raise NotImplementedError
        given = self._call(method)
        space = as_space(getattr(getattr(env, "unwrapped", env), "state_space", None))
        if isinstance(space, spaces.Space) and not isinstance(space, spaces.Box):
            given = spaces.flatten(space, given)
        state = as_numbers(given)
        if state is None or not state.size:
            raise InputError(f"state() must give numbers or fit `state_space`, not {given!r:.80}.")
        return state.ravel()

    def _state_size(self) -> int:
        """Measured by calling ``state()``, since many envs declare no ``state_space``."""
        self._call(reset_any, self.envs[0], 0)
        try:
            return self._state_of(self.envs[0]).size
        except NotImplementedError:
            raise InputError(
                "it has no state(), which env.state asks for. Without that key, central critics "
                "read all the agents' observations."
            ) from None

    @abstractmethod
    def _read_spaces(self, env: Any) -> Codec: ...

    @abstractmethod
    def _reset(self) -> Observation: ...

    @abstractmethod
    def _step(self, packed: np.ndarray) -> Step:
        """Steps all copies, and lists in ``_ended`` those that it restarted."""
