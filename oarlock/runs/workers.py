"""Puts together what samples for a run, in the learner's process or in a cluster's job."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.config import Config
from oarlock.config.fixed import has_past
from oarlock.envs import EnvBatch, Team
from oarlock.runs.opponents import Opponents
from oarlock.runs.scoring import spare_agent
from oarlock.sampling.pool import Past, SelfPlay
from oarlock.sampling.turn_worker import TurnWorker
from oarlock.sampling.worker import Worker


def own_past(config: Config, team: Team, seed: int, search: Sequence[Path]) -> SelfPlay | None:
    """Where ``fixed`` has ``past``: the pool of the run's own policies, which is still empty."""
    if not has_past(config.fixed):
        return None

    def new_agent(place: int) -> Any:
        return spare_agent(config, team, np.random.SeedSequence([seed, place]), search)

    every = config.pool.every or max(config.total_steps // 100, 1)
    return SelfPlay(team, Past(new_agent, config.pool.size, every), config.stochastic)


def new_worker(
    config: Config,
    envs: EnvBatch,
    opponents: Opponents,
    own: SelfPlay | None,
    agent: Any,
    team: Team,
    seed: int,
) -> Worker:
    """``envs`` are as ``opponents.within`` gives them, and ``agent`` was built for ``team``."""
    parts = envs, agent, seed, config.curriculum(), None if own is None else own.past
    if envs.team.seats:
        return TurnWorker(*parts, team, partial(opponents.parts, own=own))
    return Worker(*parts)
