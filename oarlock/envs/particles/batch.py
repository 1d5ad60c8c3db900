"""A particle scenario behind the EnvBatch interface, with mpe2's spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import check_action
from oarlock.envs.codec import Codec
from oarlock.envs.particles.world import Agent, Scenario, World
from oarlock.envs.steps import Observation, Step
from oarlock.errors import InputError

# [2, 5]: the direction of stay, left, right, down and up.
DIRECTIONS = np.array([[0.0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])
MOVES = DIRECTIONS.shape[1]


class ParticleBatch(EnvBatch):
    def __init__(
        self,
        scenario: Scenario,
        copies: int,
        max_cycles: int,
        continuous: bool,
        state: bool = False,
    ) -> None:
        self.scenario, self.copies = scenario, copies
        self.max_cycles, self.continuous = max_cycles, continuous
        self.world, self.episode_limit = World(scenario, copies), max_cycles
        self.codec = Codec(
            {
                agent.name: (self._observation_space(index), self._action_space(agent))
                for index, agent in enumerate(scenario.agents)
            },
            by_name=True,
        )
        if state:  # mpe2's state is all observations, concatenated
            self.codec = self.codec.changed(state_size=self.codec.team.obs_size)
        self.team = self.codec.team
        self._age = np.zeros(copies, np.int64)
        self._rng: np.random.Generator | None = None

        self._acceleration = np.array([[[a.acceleration * a.moves]] for a in scenario.agents])
        self._speakers = [index for index, agent in enumerate(scenario.agents) if agent.speaks]
        # [agents, 2]: the columns that push left and down; right and up come one after them.
        # Those of an agent that cannot move are arbitrary, since its acceleration is zero.
        first = [
            own.start * a.moves
            for own, a in zip(self.team.action_slices, scenario.agents, strict=True)
        ]
        self._backward = np.add.outer(first, [1, 3])
        self._forward = self._backward + 1
        # [agents, most choices]: each agent's columns, with its last one repeated to fill the row.
        starts, stops = np.array([[own.start, own.stop] for own in self.team.action_slices]).T
        self._choices = np.minimum(
            np.add.outer(starts, range(max(stops - starts))), stops[:, None] - 1
        )

    def reset(self, seed: int) -> Observation:
        self._rng = np.random.default_rng(np.random.SeedSequence(seed))
        return self._restart(np.arange(self.copies))

    def render(self) -> np.ndarray:
        raise InputError("To draw a particle task, make it with make_envs(..., render=True).")

    def step(self, action: np.ndarray) -> Step:
        if self._rng is None:
            raise RuntimeError("Call reset() before step().")
        check_action(action, self)
        direction = self._blend(action) if self.continuous else self._choose(action)
        self.world.advance(direction * self._acceleration)
        self._age += 1

        obs = final = self._observe()
        reward = self.scenario.reward(self.world).T.astype(np.float32, order="C")
        terminated = np.zeros(reward.shape, bool)
        ended = self._age >= self.max_cycles
        succeeded = self.scenario.succeeded(self.world)
        if succeeded is not None:
            terminated[succeeded] = True
            ended |= succeeded
            final = self.codec.only(~terminated, final.values, None, final.state)
        if np.count_nonzero(ended):
            obs = self._restart(np.flatnonzero(ended))
        return Step(obs, reward, terminated, ended, final)

    def state_dict(self) -> dict[str, Any]:
        assert self._rng is not None
        return self._moving_parts() | {"rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, values in self._moving_parts().items():
            values[...] = state[name]
        self.world.measure()
        self._rng = np.random.default_rng()
        self._rng.bit_generator.state = state["rng"]

    def _moving_parts(self) -> dict[str, Any]:
        world = self.world
        bodies = {"position": world.position, "velocity": world.velocity}
        return bodies | {"message": world.message, "goal": world.goal, "age": self._age}

    def _blend(self, action: np.ndarray) -> np.ndarray:
        """Sends continuous messages and returns directions [agents, 2, copies]."""
        level = np.minimum(np.maximum(action.T, -1, order="C"), 1) * 0.5 + 0.5  # mpe2's Box(0, 1)
        for agent in self._speakers:
            self.world.message[agent] = level[self.team.action_slices[agent]][
                -self.scenario.words :
            ]
        return level.take(self._forward, axis=0) - level.take(self._backward, axis=0)

    def _choose(self, action: np.ndarray) -> np.ndarray:
        """Sends discrete messages and returns directions [agents, 2, copies]."""
        choice = action.take(self._choices, axis=1).argmax(axis=2).T
        for agent in self._speakers:
            word = choice[agent] // (MOVES if self.scenario.agents[agent].moves else 1)
            self.world.message[agent] = np.arange(self.scenario.words)[:, None] == word
        return DIRECTIONS.take(choice % MOVES, axis=1).swapaxes(0, 1)

    def _restart(self, copies: np.ndarray) -> Observation:
        assert self._rng is not None
        self.world.scatter(copies, self._rng)
        self._age[copies] = 0
        return self._observe()

    def _observe(self) -> Observation:
        count = len(self.team)
        groups: Any = [slice(count)] if self.scenario.alike else range(count)
        shape = (count if self.scenario.alike else 1, -1, self.copies)
        parts = [x.reshape(shape) for own in groups for x in self.scenario.observe(self.world, own)]
        columns = np.concatenate(parts, axis=1, dtype=np.float32).reshape(-1, self.copies)
        values = np.ascontiguousarray(columns.T)
        return Observation(values, state=values.copy() if self.team.state_size else None)

    def _observation_space(self, agent: int) -> spaces.Space:
        size = sum(part.size for part in self.scenario.observe(self.world, agent)) // self.copies
        return spaces.Box(-np.inf, np.inf, (size,))

    def _action_space(self, agent: Agent) -> spaces.Space:
        moves, words = MOVES * agent.moves, self.scenario.words * agent.speaks
        if self.continuous:
            return spaces.Box(0, 1, (moves + words,))
        return spaces.Discrete(max(moves, 1) * max(words, 1))
