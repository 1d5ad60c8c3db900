"""Plays a batch of turn-based games with an exploring agent."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.envs import EnvBatch, Observation, Team
from oarlock.errors import InputError, note_raised_in_env
from oarlock.sampling.curriculum import Curriculum
from oarlock.sampling.experience import Experience
from oarlock.sampling.joint_policy import Part
from oarlock.sampling.player import Actor, Wrapped, start_episodes
from oarlock.sampling.players_state import hear_results, load_players, players_state
from oarlock.sampling.pool import Past, Pool
from oarlock.sampling.seats import Seats
from oarlock.sampling.turn_steps import TurnSteps
from oarlock.sampling.worker import Worker

MOST_IDLE = 20_000  # moves in every copy with no step for the learner


class TurnWorker(Worker):
    """``team`` is the one that the agent was built for. ``opponents`` gives the fixed players.

    Where it meets only its own past, an agent that can play every seat takes one at random.
    """

    def __init__(
        self,
        envs: EnvBatch,
        agent: Actor,
        seed: int,
        curriculum: Curriculum | None,
        past: Past | None,
        team: Team,
        opponents: Callable[[np.random.Generator], Sequence[Part]],
    ) -> None:
        super().__init__(envs, agent, seed, curriculum, past)
        self.team = team
        self.player = self._seats = Seats(envs.team, team, agent, explore=True)
        self._steps, self._rng = (
            TurnSteps(self._seats, envs.copies),
            np.random.default_rng([seed, 1]),
        )
        self._parts = opponents(self._rng)
        self._fixed = Wrapped(self._fixed_moves, *(act for _, act in self._parts))
        self._learners = ~np.any([np.zeros(len(envs.team), bool), *(x for x, _ in self._parts)], 0)
        self._may_swap = len(team) == 1 and len(self._seats.members) == len(envs.team)
        self._roles = np.zeros((envs.copies, len(envs.team)), np.int64)  # whose part each seat has
        self._start(np.ones(envs.copies, bool))

    def collect(self, steps: int) -> tuple[list[Experience], list[np.ndarray]]:
        self._prepare()
        finished: list[np.ndarray] = []
        for _ in range(steps + MOST_IDLE * steps):
            if len(self._steps) >= steps:
                return self._steps.take(steps), finished
            finished += self._move()
        names = ", ".join(np.array(self.envs.team.names)[self._learners])
        raise InputError(f"The turn hardly ever comes to {names}, so there is nothing to learn.")

    def _move(self) -> list[np.ndarray]:
        """Makes a move in every copy, and gives the learners' returns in the games that it ends."""
        learns = self._learners[self._roles]
        action, moves = self._seats.move(self._seen_by(learns))
        if moves is not None:
            self._steps.add_moves(moves)
        if self._parts:
            action += self._fixed(self.obs)
        try:
            step = self.envs.step(action)
        except BaseException as error:
            if not isinstance(error, InputError):
                note_raised_in_env(error)
            raise
        self._steps.add_outcome(step, learns)
        self.obs, self.returns = step.obs, self.returns + step.points
        if not step.ended.any():
            return []
        by_role = np.take_along_axis(self.returns, self._roles.argsort(axis=1), axis=1)
        hear_results(self._fixed, step.ended, by_role, self._learners)
        self.returns[step.ended] = 0
        self._start(step.ended)
        return list(by_role[step.ended][:, self._learners])

    def _seen_by(self, seats: np.ndarray) -> Observation:
        return self.obs._replace(alive=seats if self.obs.alive is None else seats & self.obs.alive)

    def _fixed_moves(self, obs: Observation) -> np.ndarray:
        sizes = self.envs.team.action_sizes
        action = np.zeros((self.copies, sum(sizes)), np.float32)
        for chosen, act in self._parts:
            seats = chosen[self._roles]
            action += np.where(seats.repeat(sizes, axis=1), act(self._seen_by(seats)), 0)
        return action

    def _start(self, ended: np.ndarray) -> None:
        self._seats.reset(ended)
        self._roles[ended] = np.arange(len(self.envs.team))
        if not self._parts:
            return
        start_episodes(self._fixed, ended)
        swaps = ended & self._may_swap
        for _, act in self._parts:
            swaps &= act.is_past(self.copies) if isinstance(act, Pool) else False
        self._roles[swaps] = self._rng.permuted(self._roles[swaps], axis=1)

    def state_dict(self) -> dict[str, Any]:
        own = {"steps": self._steps.state_dict(), "roles": self._roles}
        own |= {"rng": self._rng.bit_generator.state, "players": players_state(self._fixed)}
        return super().state_dict() | own

    def resume(self, state: dict[str, Any], seed: int) -> str | None:
        if reason := super().resume(state, seed):
            self._steps.clear()
            self.returns[...] = 0
            self._start(np.ones(self.copies, bool))
            return reason
        self._steps.load_state_dict(state["steps"])
        self._roles, self._rng.bit_generator.state = state["roles"].copy(), state["rng"]
        load_players(self._fixed, state["players"])
        return None
