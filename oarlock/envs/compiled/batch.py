"""The copies of a compiled env, as an ``EnvBatch``."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from oarlock.backend.limits import require_memory
from oarlock.backend.plan import Plan
from oarlock.envs.actions import BoxActions, CompositeActions
from oarlock.envs.adapter import Adapter
from oarlock.envs.attributes import set_attributes
from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import blame, check_action
from oarlock.envs.codec import Codec
from oarlock.envs.compiled import driver
from oarlock.envs.compiled.driver import NEVER, Copies, Seen
from oarlock.envs.compiled.layout import is_same
from oarlock.envs.compiled.program import Program
from oarlock.envs.compiled.rollouts import PlannedSteps
from oarlock.envs.compiled.storage import Storage, bytes_of_a_copy
from oarlock.envs.steps import Observation, Step
from oarlock.errors import InputError

MEASURES = "measures."
LEAST_SHARE, MOST_SHARES = 16, 8  # the copies that are worth a thread's task, and the most tasks


class CompiledBatch(EnvBatch):
    """``sample`` is one uncompiled copy, whose spaces and ``time_limit`` it takes.

    ``cut`` is the limit of Gymnasium's ``TimeLimit``, at which a termination stays one.
    """

    is_compiled = True

    def __init__(self, program: Program, sample: Adapter, copies: int, cut: int | None) -> None:
        self.copies, self.codec, self.team, self.name = (
            copies,
            sample.codec,
            sample.team,
            sample.name,
        )
        self.episode_limit, self.has_goals = sample.episode_limit, sample.has_goals
        self.hides_information = sample.hides_information
        self._program, self._sample, team = program, sample, sample.team
        size = bytes_of_a_copy(program.layout) + 12 * team.obs_size
        require_memory(copies * size, f"{copies:,} copies of {self.name}", "env.copies")
        self.storage = Storage(program.layout, team, copies)
        if program.has_masks:
            self.codec.given_masks.update(team.names)
        records, (begin, advance, *show) = self.storage.records, program.addresses
        settings = [begin, advance, sum(show), records.ctypes.data, records.itemsize]
        settings += [sample.time_limit or NEVER, cut or NEVER, self.codec.by_name, 0]
        ends = [[0, *(part.stop for part in x)] for x in (team.obs_slices, team.action_slices)]
        shares = min(max(copies // LEAST_SHARE, 1), MOST_SHARES)
        self._cursors = np.full((shares, 16), -1, np.int64)  # a cache line apart
        self.tables = Copies(
            np.array(settings, np.int64),
            *_decoding(self.codec),
            np.array(ends, np.int64),
            np.zeros((len(program.layout.slots), 2), np.int64),
            np.zeros(copies, np.int64),
            np.zeros((copies, len(team)), bool),
            np.zeros((copies, team.action_size)),
            np.zeros((copies, 3 * len(team) + 1 + len(program.info_keys))),
            self._cursors[0, :1],
        )
        self.tables.outcome[:, 3 * len(team)] = 1  # until a step says that its agents end together
        self._has_begun = False
        self._action = np.zeros((1, copies, team.action_size), np.float32)
        planned, self._plan = PlannedSteps(self, 1), Plan()
        planned.add_to(self._plan, self._action)
        self._obs, self._final, self._outcomes = planned.rows_of(0)
        self._asked: Sequence[str] = ()
        self._set: set[str] = set()  # the attributes that a schedule has set

    def __reduce__(self) -> NoReturn:
        raise TypeError("Compiled envs cannot be copied. Make others, and use load_state_dict().")

    def shares(self) -> Iterator[tuple[Copies, int, int]]:
        """``driver.step``'s first arguments, for each run of copies that a thread may step."""
        count = len(self._cursors)
        for share, cursor in enumerate(self._cursors):
            first, stop = (self.copies * at // count for at in (share, share + 1))
            yield self.tables._replace(cursor=cursor[:1]), first, stop

    def new_rows(self, *leading: int) -> Seen:
        team, shape = self.team, (*leading, self.copies)
        return Seen(
            np.empty((*shape, team.obs_size), np.float32),
            np.empty((*shape, len(team)), bool),
            np.empty((*shape, team.action_size * self._program.has_masks), bool),
            np.empty((*shape, team.state_size), np.float32),
        )

    def new_outcomes(self, *leading: int) -> tuple[np.ndarray, ...]:
        """Room for the rewards, terminations, ends and infos."""
        shape = (*leading, self.copies, len(self.team))
        info = np.empty((*shape[:-1], len(self._program.info_keys)))
        return np.empty(shape, np.float32), np.empty(shape, bool), np.empty(shape[:-1], bool), info

    def reset(self, seed: int) -> Observation:
        self.storage.load({})
        self.storage.seed(seed)
        return self.restart()

    def restart(self) -> Observation:
        """Starts an episode in every copy, from the attributes and the generators as they are."""
        with self.faults_named():
            driver.restart(self.tables, obs := self.new_rows())
        self._has_begun = True
        return self.observation(obs, bool(self.team.seats))

    def step(self, action: np.ndarray) -> Step:
        if not self._has_begun:
            raise RuntimeError("Call reset() before step().")
        if action.shape != (self.copies, self.team.action_size):
            check_action(action, self)
        self._action[0] = action
        settings = self.tables.settings
        settings[driver.HAS_ABSENT] = bool(self.team.seats)
        try:
            is_refused = self._plan.run(1)
        except Exception as error:
            self._fail(error)
        if is_refused:
            check_action(action, self)
        obs = _copied(self._obs)
        final = _copied(self._final) if settings[driver.HAS_ABSENT] else obs
        return self.as_step(obs, final, *[x.copy() for x in self._outcomes])

    def as_step(self, obs: Seen, final: Seen, *outcomes: np.ndarray) -> Step:
        """``final`` is ``obs`` itself if every agent goes on."""
        reward, terminated, ended, info = outcomes
        after = self.observation(obs, final is not obs)
        last = after if final is obs else self.observation(final, True)
        if self.team.seats:
            last = last._replace(alive=final.alive, mask=None)
        measures = self._measures(info, ended) if info.size else None
        return Step(after, reward, terminated, ended, last, None, measures or None)

    def observation(self, seen: Seen, may_lack_agents: bool) -> Observation:
        values, alive, mask, state = seen
        return Observation(
            values if self.team.frame_shape is None else values.astype(np.uint8),
            alive if may_lack_agents and 0 in alive.tobytes() else None,
            mask if mask.size else None,
            state if state.size else None,
        )

    def _measures(self, info: np.ndarray, ended: np.ndarray) -> dict[str, np.ndarray]:
        measures = {}
        for key, values in zip(self._program.info_keys, info.T, strict=True):
            if key.startswith(MEASURES):
                measures[key.removeprefix(MEASURES)] = np.where(np.isnan(values), 0, values)
            if key == "is_success" and (is_told := ended & ~np.isnan(values)).any():
                measures["success_rate"] = (is_told & (values > 0)).astype(np.float64)
            if key in self._asked:
                measures[f"info/{key}"] = values
        return measures

    def planned_steps(self, count: int) -> PlannedSteps | None:
        team = self.team
        ends_apart = len(team) > 1 and self.tables.outcome[0, 3 * len(team)]
        return None if team.seats or team.frame_shape or ends_apart else PlannedSteps(self, count)

    @contextmanager
    def faults_named(self) -> Iterator[None]:
        """An error that arises within the env's own code is raised as ``_fail`` words it."""
        try:
            yield
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> NoReturn:
        """Raises what compiled code raised, with the copy, its step and the line."""
        if self._cursors.max() < 0:  # no copy was running
            raise error
        self._has_begun, copy = False, self._cursors[self._cursors >= 0].min()
        self._cursors[...] = -1
        step, place = (
            self.tables.age[copy],
            self._program.places[self.storage.records["place"][copy]],
        )
        when = f"at step {step:,} of its episode" if step else "in reset()"
        raise type(error)(
            f"Env {self.name}, copy {copy}, {when}: {error}." + (f"\n{place}" if place else "")
        ) from None

    def set_attributes(self, values: Mapping[str, float]) -> None:
        """They apply from each copy's next episode."""
        layout, records = self._program.layout, self.storage.records
        try:
            set_attributes([layout.new], values)
        except InputError as error:
            raise blame(self.name, error) from None
        self._refuse_compiled_in()
        pending, self._set = [], self._set | values.keys()
        for name, slot in layout.slots.items():
            if slot.form == "number" and (name in self._set or not slot.is_state):
                now = eval(f"env.{name}", {"env": layout.new})  # a setter may have changed it
                if slot.dtype.kind != "f" and (now != int(now) or slot.dtype.kind == "b"):
                    raise InputError(
                        f"Env {self.name}: env.schedule sets {name} to {now:g}, so make it a "
                        "float in __init__."
                    )
                bits = np.array(now, slot.dtype).view(np.int64)
                pending.append((records.dtype.fields[slot.field][1], bits))
        self.tables.pending[: len(pending)] = np.reshape(pending, (-1, 2))

    def _refuse_compiled_in(self) -> None:
        """Only a number is read as the env runs."""
        layout = self._program.layout
        arrays = {name: x.first for name, x in layout.slots.items() if x.is_state and x.shape}
        for path, first in (layout.read | arrays).items():
            is_read = path in layout.slots and layout.slots[path].form == "number"
            is_fixed = not is_read and (first is not None or path in layout.read)
            if is_fixed and not is_same(first, eval(f"env.{path}", {"env": layout.new})):
                raise InputError(
                    f"Env {self.name}: env.schedule changes {path}, and in a compiled env it can "
                    "change only numbers. Make it a float in __init__, or set env.compile=false."
                )

    def measure_info(self, keys: Sequence[str]) -> None:
        self._asked = keys

    def judge_goals(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._sample.judge_goals(rows)

    def state_dict(self) -> dict[str, Any]:
        generators = [each.bit_generator.state for each in self.storage.generators]
        episodes = {"age": self.tables.age.copy(), "acting": self.tables.acting.copy()}
        return {"world": self.storage.changed(), "generators": generators} | episodes

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "world" not in state:
            raise ValueError(f"{self.name} was not compiled when they were saved.")
        self.storage.load(state["world"])
        for generator, saved in zip(self.storage.generators, state["generators"], strict=False):
            generator.bit_generator.state = saved
        self.tables.age[:], self.tables.acting[:] = state["age"], state["acting"]
        self._has_begun = True

    def close(self) -> None:
        self._sample.close()


def _copied(seen: Seen) -> Seen:
    values, alive, mask, state = seen
    return Seen(values.copy(), alive.copy(), mask.copy(), state.copy())


def _decoding(codec: Codec) -> tuple[np.ndarray, np.ndarray]:
    """The driver's ``packing`` and ``scales``. In a game, every player's action is in one place."""
    packing, scales = [], []
    for agent, actions in enumerate(codec._actions):
        column = codec.team.action_slices[agent].start
        parts = (
            actions.parts if isinstance(actions, CompositeActions) else [((), actions, slice(0))]
        )
        for _, part, _ in sorted(parts, key=lambda each: each[2].start):
            if isinstance(part, BoxActions):
                scales += np.vstack([part.centre, part.half_width, part.low, part.high]).T.tolist()
            else:
                scales += [[start, 0, 0, 0] for start in part.starts]
            for count in part.shape.choices or [0] * part.shape.size:
                packing.append(
                    (column, count, agent, isinstance(part, BoxActions) and part.rounded)
                )
                column += count or 1
    return np.array(packing, np.int64), np.array(scales, np.float64)
