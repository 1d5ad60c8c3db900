"""A trained policy, read back from its run."""

import os
from collections.abc import Collection
from typing import Any

import numpy as np

from oarlock.agents import Agent
from oarlock.config import Config
from oarlock.envs.codec import Codec
from oarlock.experience import mask_absent
from oarlock.training import storage
from oarlock.training.run import (
    Run,
    code_folders,
    policy_file,
    read_codec,
    read_config,
)


class Policy:
    """Acts in the env's own terms. ``agent`` is the Agent beneath, which works on joint rows."""

    def __init__(self, agent: Agent, codec: Codec) -> None:
        self.agent = agent
        self._codec = codec

    def predict(self, obs: Any, info: Any = None, agents: Collection[Any] | None = None) -> Any:
        """The action for an observation as the env gives it: for PettingZoo, dicts by agent.

        Pass ``info`` too if the env puts its action masks there. A stack of Box observations of a
        Gymnasium env gives a stack of actions. If agents can leave in mid-episode, pass
        ``agents=env.agents``: PettingZoo gives a last observation to those who must not act.
        """
        if agents is not None:
            obs = {agent: obs[agent] for agent in agents}
        rows = self._codec.encode(obs, info)
        action = self.agent.exploit(mask_absent(self._codec.team, rows))
        if self._codec.is_batch(obs):
            return self._codec.decode_rows(action)
        return self._codec.decode(action, rows.alive)


def load(run: str | os.PathLike[str], *, best: bool = False, trust: bool = False) -> Policy:
    """The final policy of a run, or its latest if it was cut short. The env is never imported.

    ``best`` takes the one that was evaluated highest. A run whose model or algorithm is the user's
    own code opens only with ``trust=True``.
    """
    run = Run(run)
    return build_policy(run, read_config(run, trust, needs_env=False), best)


def build_policy(run: Run, config: Config, best: bool) -> Policy:
    weights, codec = storage.read_arrays(policy_file(run, best)), read_codec(run)
    agent = config.build_agent(codec.team, np.random.SeedSequence(config.seed), code_folders(run))
    agent.set_weights(weights)
    return Policy(agent, codec)
