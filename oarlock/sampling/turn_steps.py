"""Turns the moves of games into the steps that any learner takes.

A player's step runs from its move to its next, with all that it was paid meanwhile. When a game
ends, its steps are dealt to the shortest of some queues, so each queue reads as one env copy does.
With one network for all seats, each seat's steps are an episode. With a network for each, a game is
an episode of the team, whose row k has each player's step k.
"""

from typing import Any

import numpy as np

from oarlock.envs import Observation, Step, Team
from oarlock.sampling.experience import Experience, mask_absent_in_team
from oarlock.sampling.seats import Moves, Seats

LONGEST = 200  # steps of a game that wait for its end, after which they are dealt as if cut short
_NOTE, _SUM, _COUNT = "note ", "sum ", "count "


class TurnSteps:
    """Holds steps in numbered slots until they are taken. ``seats`` is the learner's player."""

    def __init__(self, seats: Seats, copies: int) -> None:
        self._seats, self._team, self._copies = seats, seats.team, copies
        self._is_shared = len(self._team) == 1
        self._fields: dict[str, np.ndarray] = {}
        self.clear()

    def clear(self) -> None:
        shape = self._copies, len(self._seats.whole)
        self._fields, self._free, self._size = {}, list[int](), 0
        self._queues: list[list[int]] = [[] for _ in range(self._copies)]
        # The slots of each episode under way: of each copy's seats, or of each copy.
        self._open: list[list[int]] = [[] for _ in range(shape[0] * shape[1])]
        self._counts, self._last = np.zeros(shape, np.int64), np.full(shape, -1)
        self._early = np.zeros(shape, np.float32)  # what a seat was paid before its first move

    def __len__(self) -> int:
        """How many steps every queue has."""
        return min(map(len, self._queues))

    def add_moves(self, moves: Moves) -> None:
        self._moved = np.full(self._copies, -1)  # the slot of each copy's move, if a learner's
        for seat, member, copies, rows in moves.movers:
            slots, before = self._next_slots(copies, seat), self._last[copies, seat]
            seen, done = self._team.obs_slices[member], self._team.action_slices[member]
            self._write_observation(slots, "", moves.obs, rows, member)
            self._field("action", moves.action)[slots, done] = moves.action[rows, done]
            for name, values in moves.notes.items():
                field = self._field(_NOTE + name, values)
                if self._is_shared:
                    field[slots] = values[rows]
                else:
                    own = self._owners(name, values) == member
                    field[slots[:, None], own] = values[rows][:, own]
            self._of_members("reward", np.float32)[slots, member] = self._early[copies, seat]
            self._early[copies, seat], self._last[copies, seat] = 0, slots
            self._moved[copies] = slots

            before, slots = before[before >= 0], slots[before >= 0]
            for name, columns in (("obs", seen), ("mask", done), ("alive", member)):
                if name in self._fields:
                    now = self._fields[name]
                    self._field(f"next_{name}", now)[before, columns] = now[slots, columns]
            self._of_members("stays")[before, member] = True

    def add_outcome(self, step: Step, learns: np.ndarray) -> None:
        """``learns`` [copies, seats] says which seats the learner has."""
        for seat, member in self._seats.members.items():
            last, paid = self._last[:, seat], step.reward[:, seat] * learns[:, seat]
            has_moved = last >= 0
            if paid.any():
                self._of_members("reward", np.float32)[last[has_moved], member] += paid[has_moved]
                self._early[:, seat] += paid * ~has_moved
            self._of_members("terminated")[last[has_moved & step.terminated[:, seat]], member] = (
                True
            )
        for name, values in (step.measures or {}).items():
            given = (self._moved >= 0) & np.isfinite(values)
            self._field(_SUM + name, values)[self._moved[given]] += values[given]
            self._field(_COUNT + name, values)[self._moved[given]] += 1
        assert step.final.alive is not None
        if (cut := step.final.alive & (self._last >= 0)).any():
            final = step.final._replace(alive=cut)
            rows = self._seats.rows_of(final, movers := self._seats.movers(final))
            for seat, member, copies, own in movers:
                self._write_observation(self._last[copies, seat], "next_", rows, own, member)
        for copy in step.ended.nonzero()[0].tolist():
            for index in range(copy * len(learns.T), (copy + 1) * len(learns.T)):
                self._deal(index, len(self._open[index]))
        self._counts[step.ended], self._last[step.ended], self._early[step.ended] = 0, -1, 0
        if self._counts.max() > LONGEST:
            self._deal_long_games()

    def take(self, steps: int) -> list[Experience]:
        slots = np.array([queue[:steps] for queue in self._queues]).T
        self._queues = [queue[steps:] for queue in self._queues]
        rows = {name: field[slots] for name, field in self._fields.items()}
        for field in self._fields.values():
            field[slots] = 0
        self._free += slots.ravel().tolist()
        # With no observation to go on from, a player that left counts as terminated.
        rows["terminated"] |= rows["alive"] & ~rows["next_alive"]
        return [self._experience({name: x[at] for name, x in rows.items()}) for at in range(steps)]

    def state_dict(self) -> dict[str, Any]:
        lists = {"queues": self._queues, "open": self._open, "free": self._free}
        arrays = {"counts": self._counts, "last": self._last, "early": self._early}
        return {"fields": dict(self._fields), "size": self._size} | lists | arrays

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._fields = {name: values.copy() for name, values in state["fields"].items()}
        self._queues, self._open = ([*map(list, state[name])] for name in ("queues", "open"))
        self._free, self._size = list(state["free"]), state["size"]
        self._counts, self._last, self._early = (
            state[x].copy() for x in ("counts", "last", "early")
        )

    def _experience(self, row: dict[str, np.ndarray]) -> Experience:
        def observation(prefix: str, alive: np.ndarray) -> Observation:
            mask = row.get(f"{prefix}mask")
            if mask is not None and not self._is_shared:
                mask = mask & alive.repeat(self._team.action_sizes, axis=1)
            return mask_absent_in_team(self._team, Observation(row[f"{prefix}obs"], alive, mask))

        final = following = observation("next_", row["next_alive"])
        if not self._is_shared:
            following = observation("next_", row["stays"] | row["ended"])
        measures = {
            name: row[_SUM + name] / np.where(row[_COUNT + name], row[_COUNT + name], np.nan)
            for name in (key.removeprefix(_SUM) for key in row if key.startswith(_SUM))
        }
        outcome = row["reward"], row["terminated"], row["ended"][:, 0]
        step = Step(following, *outcome, final, measures=measures or None)
        notes = {k.removeprefix(_NOTE): x for k, x in row.items() if k.startswith(_NOTE)}
        return Experience(observation("", row["alive"]), row["action"], step, notes)

    def _next_slots(self, copies: np.ndarray, seat: int) -> np.ndarray:
        if len(self._free) < len(copies):
            self._grow(len(copies))
        slots, first = [], copies * len(self._seats.whole) + seat * self._is_shared
        for index, count in zip(first.tolist(), self._counts[copies, seat].tolist(), strict=True):
            episode = self._open[index]
            if count == len(episode):
                episode.append(self._free.pop())
            slots.append(episode[count])
        self._counts[copies, seat] += 1
        return np.array(slots)

    def _deal(self, index: int, count: int) -> None:
        """Moves the first ``count`` steps of an open episode to a queue."""
        if count:
            steps, self._open[index] = self._open[index][:count], self._open[index][count:]
            self._fields["ended"][steps[-1]] = True
            min(self._queues, key=len).extend(steps)

    def _deal_long_games(self) -> None:
        """Each player's last step stays, since it may yet be paid for it."""
        seats = len(self._seats.whole)
        for copy, seat in np.argwhere(self._counts > LONGEST).tolist():
            counts = self._counts[copy, seat : seat + 1] if self._is_shared else self._counts[copy]
            done = int(counts[counts > 0].min()) - 1
            self._deal(copy * seats + seat * self._is_shared, done)
            counts[counts > 0] -= done

    def _write_observation(
        self, slots: np.ndarray, prefix: str, obs: Observation, rows: slice, member: int
    ) -> None:
        seen, done = self._team.obs_slices[member], self._team.action_slices[member]
        self._field(f"{prefix}obs", obs.values)[slots, seen] = obs.values[rows, seen]
        self._of_members(f"{prefix}alive")[slots, member] = True
        if obs.mask is not None and "mask" not in self._fields:  # earlier steps allowed anything
            for name in ("mask", "next_mask"):
                self._field(name, obs.mask)[...] = True
        if "mask" in self._fields:
            allowed = True if obs.mask is None else obs.mask[rows, done]
            self._fields[f"{prefix}mask"][slots, done] = allowed

    def _owners(self, name: str, note: np.ndarray) -> np.ndarray:
        """The member of the team that each of a note's columns is about."""
        return _owners(self._team, name, note, self._seats.agent.memory_owners)

    def _of_members(self, name: str, kind: type = bool) -> np.ndarray:
        if name not in self._fields:
            self._fields[name] = np.zeros((self._size, len(self._team)), kind)
        return self._fields[name]

    def _field(self, name: str, like: np.ndarray) -> np.ndarray:
        if name not in self._fields:
            self._fields[name] = np.zeros((self._size, *like.shape[1:]), like.dtype)
        return self._fields[name]

    def _grow(self, needed: int) -> None:
        self._fields.setdefault("ended", np.zeros((0, 1), bool))
        more = max(self._size // 2, 4 * needed)
        for name, field in self._fields.items():
            self._fields[name] = np.concatenate(
                [field, np.zeros((more, *field.shape[1:]), field.dtype)]
            )
        self._free += range(self._size, self._size + more)
        self._size += more


def _owners(team: Team, name: str, note: np.ndarray, of_memory: np.ndarray) -> np.ndarray:
    if name in ("memory", "next_memory"):
        return of_memory
    by_value = [action.continuous + len(action.choices) for action in team.actions]
    # Where two of these have the same width, they are the same.
    for widths in ([1] * len(team), by_value, team.action_sizes):
        if note.shape[1:] == (sum(widths),):
            return np.arange(len(team)).repeat(widths)
    raise ValueError(
        f"In a game of turns, the note {name!r} needs a column for each agent, or for each part of "
        f"an action. It is shaped {list(note.shape)}."
    )
