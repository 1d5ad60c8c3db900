"""A trained policy, read back from its run: to act with, or to score."""

import os
from collections.abc import Collection
from contextlib import closing
from typing import Any

import numpy as np

from oarlock import device
from oarlock.agents import Agent
from oarlock.config import Config
from oarlock.envs import Codec
from oarlock.errors import InputError
from oarlock.experience import mask_absent
from oarlock.sampling.evaluation import evaluate
from oarlock.training import storage
from oarlock.training.run import Run, code_folders, read_codec, read_config
from oarlock.training.trainer import scoring_envs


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


def load(run: str | os.PathLike[str], *, trust: bool = False) -> Policy:
    """The final policy of a run, or its latest if it was cut short. The env is never imported.

    A run whose model or algorithm is the user's own code opens only with ``trust=True``.
    """
    run = Run(run)
    return _build(run, read_config(run, trust, needs_env=False))


def score_run(run: Run, episodes: int | None, seed: int, trust: bool) -> dict[str, Any]:
    """Plays the run's policy in its env, for the config's count of episodes by default."""
    config = read_config(run, trust, needs_env=True)
    episodes = episodes or config.eval.episodes
    with (
        device.configured("auto", 1, config.kernels),
        closing(scoring_envs(config, episodes, code_folders(run))) as envs,
    ):
        policy = _build(run, config)
        if envs.team != policy._codec.team:
            raise InputError(
                f"{config.env.id} has changed since {run.path} was trained: it was "
                f"{policy._codec.team}, and is {envs.team}."
            )
        return evaluate(policy.agent.exploit, envs, episodes, seed, config.eval.max_steps)


def _build(run: Run, config: Config) -> Policy:
    path = run.path / "policy.safetensors"
    if not path.exists():
        raise InputError(f"{run.path} has no policy yet: it did not reach its first checkpoint.")
    codec = read_codec(run)
    agent = config.build_agent(codec.team, np.random.SeedSequence(config.seed), code_folders(run))
    agent.set_weights(storage.read_arrays(path))
    return Policy(agent, codec)
