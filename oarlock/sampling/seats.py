"""Plays a game's turns with an agent, which sees only the observations of those who must move."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oarlock.envs import Observation, Team
from oarlock.envs.sides import members_of
from oarlock.sampling.experience import mask_absent_in_team
from oarlock.sampling.player import Actor, Notes, Player


class Movers(NamedTuple):
    """The copies in which one seat is to move, and their rows among those that the agent gets."""

    seat: int
    member: int  # which agent of the model's team plays that seat
    copies: np.ndarray
    rows: slice


class Moves(NamedTuple):
    movers: list[Movers]
    obs: Observation  # as the agent got it
    action: np.ndarray
    notes: Notes


class Seats(Player):
    """``team`` is the one that the agent was built for. Its hidden state is kept for each seat.

    One network for every seat gets a row for each move. With a network for each seat, the moves of
    different games share a row, so that none runs for a player who is waiting.
    """

    def __init__(self, whole: Team, team: Team, agent: Actor, explore: bool = False) -> None:
        super().__init__(agent, explore)
        self.whole, self.team, self.members = whole, team, members_of(team, whole)

    def act(self, obs: Observation) -> tuple[np.ndarray, Notes]:
        return self.move(obs)[0], {}

    def move(self, obs: Observation) -> tuple[np.ndarray, Moves | None]:
        """The game's action rows, and what the agent saw and did; None if it had no move."""
        action = np.zeros((len(obs.values), self.whole.action_size), np.float32)
        if not (movers := self.movers(obs)):
            return action, None
        given = self.rows_of(obs, movers)
        state = self.state_of(movers, len(obs.values), len(given.values))
        done, notes, after = self.agent.act(given, state, explore=self.explores)
        for seat, member, copies, rows in movers:
            action[copies, self.whole.action_slices[seat]] = done[
                rows, self.team.action_slices[member]
            ]
            if self.hidden_state is not None and after is not None:
                self.hidden_state[copies, seat] = after[rows]
        return action, Moves(movers, given, done, notes)

    def reset(self, ended: np.ndarray | None = None) -> None:
        if ended is None:
            self.hidden_state = None
        elif self.hidden_state is not None:
            initial = np.asarray(self.agent.initial_state(1))
            self.hidden_state = np.where(
                np.asarray(ended, bool)[:, None, None], initial, self.hidden_state
            )

    def movers(self, obs: Observation) -> list[Movers]:
        everyone, taken, found = np.arange(len(obs.values)), [0] * len(self.team), []
        for seat, member in self.members.items():
            copies = everyone if obs.alive is None else obs.alive[:, seat].nonzero()[0]
            if len(copies):
                first, taken[member] = taken[member], taken[member] + len(copies)
                found.append(Movers(seat, member, copies, slice(first, taken[member])))
        return found

    def rows_of(self, obs: Observation, movers: list[Movers]) -> Observation:
        """The movers' observations as the agent takes them."""
        whole, team, needed = self.whole, self.team, max(each.rows.stop for each in movers)
        # The agent is compiled for each count of rows, so there are few of those.
        count = needed if needed == len(obs.values) else 1 << (needed - 1).bit_length()
        values = np.zeros((count, team.obs_size), np.float32)
        mask = None if obs.mask is None else np.ones((count, team.action_size), bool)
        alive = np.zeros((count, len(team)), bool)
        for seat, member, copies, rows in movers:
            own, size = values[rows, team.obs_slices[member]], whole.obs_sizes[seat]
            own[:, :size] = obs.values[copies, whole.obs_slices[seat]]
            if own.shape[1] > size:
                own[:, size + team.seats.index(whole.names[seat])] = 1
            alive[rows, member] = True
            if mask is not None and obs.mask is not None:
                mask[rows, team.action_slices[member]] = obs.mask[copies, whole.action_slices[seat]]
        return mask_absent_in_team(team, Observation(values, alive, mask))

    def state_of(self, movers: list[Movers], copies: int, rows: int) -> np.ndarray | None:
        """The hidden state that goes with those rows."""
        if (state := self.agent.initial_state(rows)) is None:
            return None
        if self.hidden_state is None:
            self.hidden_state = np.tile(state[0], (copies, len(self.whole), 1))
        for each, own in zip(movers, self._memory_columns(movers), strict=True):
            state[each.rows, own] = self.hidden_state[each.copies, each.seat][:, own]
        return state

    def _memory_columns(self, movers: list[Movers]) -> Iterator[slice | np.ndarray]:
        for each in movers:
            yield slice(None) if len(self.team) == 1 else self.agent.memory_owners == each.member
