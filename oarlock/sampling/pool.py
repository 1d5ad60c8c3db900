"""A pool of opponents, of which each episode meets one, and a run's own past policies."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from oarlock.envs import Observation, Team
from oarlock.sampling.player import Act, Actor, Player, Wrapped

Weights = Mapping[str, np.ndarray]
FORGETTING = 0.02  # the share by which an episode moves an opponent's mean lead
TEMPERATURE = 0.1  # in deviations of an episode's lead
EVEN_SHARE = 0.2  # of the draws, so that an opponent that was beaten is met in case it wins again


class Weighted(Actor, Protocol):
    def acting_weights(self) -> dict[str, np.ndarray]: ...
    def set_acting_weights(self, weights: Weights) -> None: ...


class Past:
    """Up to ``size`` earlier policies, taken ``every`` so many steps, and spread over the run.

    ``new_agent`` makes the agent for a place in the list, which keeps it as its weights change.
    """

    def __init__(self, new_agent: Callable[[int], Weighted], size: int, every: int) -> None:
        self._new_agent, self._size, self._every = new_agent, size, every
        self.agents: list[Weighted] = []
        self.steps: list[int] = []  # at which each was taken

    def follow(self, agent: Any, step: int) -> None:
        if not self.steps or step // self._every > max(self.steps) // self._every:
            self.add(agent.acting_weights(), step)

    def add(self, weights: Weights, step: int) -> None:
        """When it is full, the policy whose neighbours in time are nearest each other makes way."""
        place = len(self.steps)
        if place == self._size:
            order = np.argsort(self.steps)
            times = np.array([0, *np.array(self.steps)[order], step])
            place = order[np.argmin(times[2:] - times[:-2])]
        self._put(place, weights, step)

    def state_dict(self) -> dict[str, Any]:
        weights = [agent.acting_weights() for agent in self.agents]
        agents = [*map(without_networks, self.agents)]
        return {"steps": list(self.steps), "weights": weights, "agents": agents}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for place, saved in enumerate(zip(state["weights"], state["steps"], strict=True)):
            self._put(place, *saved)
            load_without_networks(self.agents[place], state["agents"][place])

    def _put(self, place: int, weights: Weights, step: int) -> None:
        if place == len(self.agents):
            self.agents.append(self._new_agent(place))
            self.steps.append(step)
        self.agents[place].set_acting_weights(weights)
        self.steps[place] = step


class SelfPlay(NamedTuple):
    """A run's own policies as opponents."""

    team: Team  # that their agents are built for
    past: Past
    sample: bool


class Pool(Wrapped):
    """Draws an opponent for each episode of each copy, the more often the more it still wins.

    The opponents are ``members``, and a player that ``of_agent`` makes for each agent of ``past``.
    ``chosen`` [agents] says whom they all play.
    """

    def __init__(
        self,
        chosen: np.ndarray,
        members: Sequence[Act],
        rng: np.random.Generator,
        past: Past | None = None,
        of_agent: Callable[[Any], Act] = Player,
    ) -> None:
        self._chosen, self._players, self._rng = chosen, list(members), rng
        self._past, self._of_agent, self._first_past = past, of_agent, len(members)
        self._drawn = np.zeros(0, np.int64)  # each copy's opponent
        # By how much each has lately beaten the learners, and the same over all of them: a weight,
        # and the weighted sums of the leads and of their squares.
        self._leads, self._overall = np.zeros((len(members), 2)), np.zeros(3)
        self._steps: list[int] = []  # of the past policies that those leads are of

    @property
    def inner(self) -> list[Act]:  # type: ignore[override]
        if self._past is not None and self._steps != self._past.steps:
            for place, step in enumerate(self._past.steps):
                if place >= len(self._steps):
                    self._players.append(self._of_agent(self._past.agents[place]))
                    self._leads = np.vstack([self._leads, [0, 0]])
                elif step != self._steps[place]:
                    self._leads[self._first_past + place] = 0
            self._steps = list(self._past.steps)
        return self._players

    def __call__(self, obs: Observation) -> np.ndarray:
        action = None
        drawn, players = self._drawn_for(len(obs.values)), self.inner
        alive = np.ones((len(drawn), len(self._chosen)), bool) if obs.alive is None else obs.alive
        for index in np.unique(drawn).tolist():
            meets = (drawn == index)[:, None]
            own = players[index](obs._replace(alive=alive & meets))
            action = own if action is None else np.where(meets, own, action)
        assert action is not None
        return action

    def start_episodes(self, ended: np.ndarray | None) -> None:
        super().start_episodes(ended)
        if ended is None:
            self._drawn = np.zeros(0, np.int64)
        else:
            ended = np.asarray(ended, bool)
            self._drawn_for(len(ended))[ended] = self._draw(int(ended.sum()))

    def is_past(self, copies: int) -> np.ndarray:
        """[copies] bool: whether a copy's opponent is an earlier policy of the run's own."""
        return self._drawn_for(copies) >= self._first_past

    def hear_results(self, ended: np.ndarray, returns: np.ndarray, learners: np.ndarray) -> None:
        """``returns`` is [copies, agents]. An opponent's lead is its return less the learners'."""
        lead = returns[:, self._chosen].mean(axis=1) - returns[:, learners].mean(axis=1)
        for index, each in zip(self._drawn[ended], lead[ended], strict=True):
            self._leads[index] += FORGETTING * ((1, each) - self._leads[index])
            self._overall += FORGETTING / 10 * ((1, each, each * each) - self._overall)

    def state_dict(self) -> dict[str, Any]:
        arrays = {"drawn": self._drawn, "leads": self._leads, "overall": self._overall}
        return arrays | {"steps": list(self._steps)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        count = self._first_past + len(state["steps"])
        self._players, self._steps = self.inner[:count], list(state["steps"])
        self._drawn, self._leads, self._overall = (
            state[name].copy() for name in ("drawn", "leads", "overall")
        )

    def _drawn_for(self, copies: int) -> np.ndarray:
        if len(self._drawn) != copies:
            self._drawn = self._draw(copies)
        return self._drawn

    def _draw(self, count: int) -> np.ndarray:
        """By the softmax of the leads, in which an opponent that is new counts as average."""
        size, (mean, square) = len(self.inner), self._overall[1:] / (self._overall[0] or 1)
        leads = self._leads[:, 1] + (1 - self._leads[:, 0]) * mean
        spread = TEMPERATURE * np.sqrt(max(square - mean * mean, 0))
        weights = np.exp((leads - leads.max()) / (spread or np.inf))
        chances = (1 - EVEN_SHARE) * weights / weights.sum() + EVEN_SHARE / size
        return np.searchsorted(chances.cumsum()[:-1], self._rng.random(count))


def load_without_networks(agent: Actor, state: dict[str, Any]) -> None:
    agent.load_state_dict(state | {"alg": agent.state_dict()["alg"] | state["alg"]})


def without_networks(agent: Actor) -> dict[str, Any]:
    """The agent's state, keeping only the random generators from its algorithm's state."""
    state = agent.state_dict()
    drawing = {
        k: v for k, v in state["alg"].items() if isinstance(v, dict) and "bit_generator" in v
    }
    return state | {"alg": drawing}
