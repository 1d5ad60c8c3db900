"""Makes a run's training envs."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from oarlock.config import Config
from oarlock.config.building_envs import build_envs
from oarlock.data.log import Log
from oarlock.data.spaces import stand_in_for_env
from oarlock.envs import EnvBatch
from oarlock.envs.adapter import Adapter
from oarlock.envs.shaping import unshaped
from oarlock.runs.scoring import scored_sides
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.joint_policy import random_steps


def training_envs(
    config: Config,
    search: Sequence[Path],
    stack: ExitStack,
    log: Log | None = None,
    copies: int | None = None,
) -> EnvBatch:
    """Makes the envs, and seeds the global generators until ``stack`` closes.

    With no env, it gives a stand-in that has the spaces of ``log``.
    """
    if copies is None:  # workers make their own; one tells us the spaces
        copies = 1 if config.cluster.workers else config.env.copies
    with ExitStack() as own:
        own.enter_context(global_seed(config.seed))
        if log is None or config.has_env:
            envs = build_envs(config, copies, search, threads=config.threads or 1)
        else:
            envs = stand_in_for_env(log, config)
        own.enter_context(closing(envs))
        scored_sides(config, envs.team.names)  # raises if a pattern matches no agent
        stack.push(own.pop_all())
    return envs


def copies_share_state(config: Config, search: Sequence[Path]) -> bool:
    """Plays two copies at random, for at most a fiftieth of the run."""
    with ExitStack() as stack:
        envs = training_envs(config, search, stack, copies=2)
        adapter = unshaped(envs)
        if not isinstance(adapter, Adapter):
            return False
        for _ in islice(random_steps(envs, config.seed), config.total_steps // 100):
            if not adapter.is_watching_for_shared_state:
                break
        return adapter.shares_state
