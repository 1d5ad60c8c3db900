"""The chance with which an agent takes each discrete choice."""

import numpy as np
from scipy.special import softmax

from oarlock.agents import Agent, ExploringAgent
from oarlock.algorithms import Algorithm
from oarlock.envs import Observation
from oarlock.envs.team import FORBIDDEN
from oarlock.errors import InputError
from oarlock.sampling.player import Notes


class Chances:
    """Stands in for an agent, and gives those chances in place of its action rows.

    An agent whose policy is not stochastic takes its best choice for certain.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self.initial_state, self.memory_owners = agent.initial_state, agent.memory_owners

    def act(
        self, obs: Observation, state: np.ndarray | None, *, explore: bool
    ) -> tuple[np.ndarray, Notes, np.ndarray | None]:
        agent = self._agent
        if not isinstance(agent, ExploringAgent):
            raise InputError(f"probabilities needs an ExploringAgent, not {type(agent).__name__}.")
        scores = agent.scores(agent.acting_inputs(obs, False), state)[0]
        if not (isinstance(agent.alg, Algorithm) and agent.alg.gives_logits):
            return agent.head.choose(scores, obs.mask), {}, state
        chances = scores.copy() if obs.mask is None else np.where(obs.mask, scores, FORBIDDEN)
        for start, stop in agent.head.groups:
            chances[:, start:stop] = softmax(chances[:, start:stop], axis=1)
        return chances, {}, state
