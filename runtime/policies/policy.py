"""A trained policy, read back from its run."""

import os
import sys
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from oarlock.agents import Agent
from oarlock.backend import device as devices
from oarlock.config import Config
from oarlock.envs.codec import Codec
from oarlock.errors import InputError
from oarlock.runs import storage
from oarlock.runs.run import (
    Run,
    code_folders,
    policy_file,
    read_codec,
    read_config,
)
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.player import Player


class Policy:
    """Acts in the env's own terms. ``agent`` is the Agent beneath, which works on joint rows."""

    def __init__(self, agent: Agent, codec: Codec, device: str | None = None) -> None:
        self.agent = agent
        self._codec, self._device = codec, device
        self._player = Player(agent)

    def reset(self, ended: Any = None) -> None:
        """Starts an episode: clears a recurrent policy's memory, and does nothing to any other.

        If ``predict`` is given stacks, ``ended`` may say with a flag for each row which to clear.
        """
        memory = self._player.memory
        if ended is not None and memory is not None:
            ended = np.atleast_1d(ended)
            if ended.shape != (len(memory),) or not np.isin(ended, (0, 1)).all():
                raise InputError(
                    f"reset takes a flag for each of the {len(memory)} rows that predict was last "
                    f"given, not {ended.tolist()!r:.80}."
                )
        self._player.reset(ended)

    def predict(self, obs: Any, info: Any = None, agents: Collection[Any] | None = None) -> Any:
        """The action for an observation as the env gives it: for PettingZoo, dicts by agent.

        Pass ``info`` too if the env puts its action masks there. A stack of Box observations of a
        Gymnasium env gives a stack of actions. If agents can leave in mid-episode, pass
        ``agents=env.agents``: PettingZoo gives a last observation to those who must not act.

        A recurrent policy takes each call for the next step of an episode, until ``reset``. The
        rows of a stack are then envs side by side, each with its own memory, and not steps.
        """
        if agents is not None:
            obs = {agent: obs[agent] for agent in agents}
        rows = self._codec.encode(obs, info)
        memory = self._player.memory
        if memory is not None and len(memory) != len(rows.values):
            raise InputError(
                f"This policy remembers {len(memory)} episodes, one for each row, and was given "
                f"{len(rows.values)} observations. Call reset() before changing their number."
            )
        self._player.agent = self.agent  # a public attribute, which may have been set
        with _on(self._device):
            action = self._player(mask_absent(self._codec.team, rows))
        if self._codec.is_batch(obs):
            return self._codec.decode_rows(action)
        return self._codec.decode(action, rows.alive)


def load(
    run: str | os.PathLike[str],
    *,
    best: bool = False,
    trust: bool = False,
    device: str | None = None,
) -> Policy:
    """The final policy of a run, or its latest if it was cut short. The env is never imported.

    ``best`` takes the one that was evaluated highest. A run whose model or algorithm is the user's
    own code opens only with ``trust=True``. ``device`` is as the config key; by default it is the
    process's own.
    """
    run = Run(run)
    config = read_config(run, trust, needs_env=False)
    return build_policy(run, config, best, device and choose_device(run, config, device))


def choose_device(run: Run, config: Config, device: str) -> str:
    """The device for a run's policy. If ``auto`` had a GPU to consider, it says what it chose."""
    chosen, reason = devices.choose(str(device).lower(), lambda: _new_agent(run, config).alg.model)
    if reason:
        print(f"Playing on {chosen}: {reason}.", file=sys.stderr)
    return chosen


def build_policy(run: Run, config: Config, best: bool, device: str | None = None) -> Policy:
    weights = storage.read_arrays(policy_file(run, best))
    with _on(device):
        agent = _new_agent(run, config)
        agent.set_weights(weights)
    return Policy(agent, read_codec(run), device)


def _new_agent(run: Run, config: Config) -> Agent:
    seed = np.random.SeedSequence(config.seed)
    return config.build_agent(read_codec(run).team, seed, code_folders(run))


def _on(device: str | None) -> AbstractContextManager[None]:
    return devices.placed(device) if device else nullcontext()
