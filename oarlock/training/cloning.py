"""Teaches a new agent to act as a policy that was learned from data does.

Their networks, and their actions' bounds, may differ, so the weights cannot be copied. The agent is
fitted to the policy's actions on the logged observations.
"""

import math
from pathlib import Path

import numpy as np
from paddle import Tensor

from oarlock.agents import Agent
from oarlock.algorithms import SAC, OnPolicyAlgorithm
from oarlock.algorithms.bc import cloning_loss
from oarlock.backend import device
from oarlock.config import Config
from oarlock.data.dataset import Dataset
from oarlock.data.layout import Layout
from oarlock.data.reading import log_of
from oarlock.data.spaces import stand_in_for_env
from oarlock.envs import EnvBatch
from oarlock.errors import InputError
from oarlock.models import ActionHead, Distribution, adapted
from oarlock.optim import Adam
from oarlock.runs.opponents import unstacked_codec
from oarlock.runs.run import Run, learned_offline, read_codec, team_difference
from oarlock.runs.stored_config import read_config, read_keys
from oarlock.runs.stored_policy import read_policy, run_of

UPDATES, BATCH_SIZE, LEARNING_RATE = 2000, 256, 3e-3
SPREAD = 0.2  # of a stochastic policy's first actions, where they range over [-1, 1]
SLIPS = 0.1  # the share of its first choices that are random


def is_imitated(run: Run, config: Config, envs: EnvBatch) -> bool:
    """Whether ``run`` learned from data alone, and its weights would mean something else here."""
    is_alike = read_keys(run)[0].get("algorithm") == config.algorithm
    then, now = read_codec(run).team, envs.team
    same_actions = (then.actions, then.action_bounds) == (now.actions, now.action_bounds)
    return learned_offline(run) and not (is_alike and same_actions)


def imitate(agent: Agent, envs: EnvBatch, config: Config, path: Path) -> None:
    """``path`` is a run, or one of its policy files."""
    if adapted(agent.alg.model).memory_size or config.fixed or config.init.agents:
        raise InputError(
            "A policy that was learned from data cannot start a run that sets recurrent, fixed or "
            "init.agents."
        )
    theirs = read_config(run := run_of(path), False, needs_env=False)
    policy, log = read_policy(path, theirs, False), log_of(run, theirs, [])
    assert log is not None
    codec = unstacked_codec(envs if theirs.has_env else stand_in_for_env(log, theirs))
    if theirs.has_env and (difference := team_difference(policy.team, envs.team)):
        raise InputError(f"It was trained for other spaces: {difference}.")
    taught = Dataset(log, codec, theirs)
    data = Dataset(log, unstacked_codec(envs), theirs.model_copy(update={"env": config.env}))
    logged, own = Layout.of_actions(policy.codec), Layout.of_actions(envs.codec)

    teacher, rng = policy.agent(np.random.SeedSequence(0)), np.random.default_rng(0)
    head, optimizer = ActionHead(envs.team.actions), Adam(agent.alg.model.parameters(), 0.0)
    for update in range(UPDATES):
        at = rng.choice(taught.training, BATCH_SIZE)
        chosen = own.nearest(logged.values(teacher.exploit(taught.observed(at))))
        obs = data.observed(at)
        agent.observe(obs.values, obs.alive)
        inputs = device.tensor(agent.inputs(obs.values, obs.alive))
        mask = None if obs.mask is None else device.tensor(obs.mask)
        wanted = device.tensor(_with_slips(head, own.rows(chosen), obs.mask, rng))
        loss = cloning_loss(head, agent.greedy(inputs), wanted, mask).mean()
        if not head.all_discrete and (log_std := _log_std(agent, head, inputs)) is not None:
            loss = loss + 0.1 * (log_std - math.log(SPREAD)).square().mean()
        optimizer.learning_rate = LEARNING_RATE * (1 - update / UPDATES)
        optimizer.minimise(loss)


def _with_slips(
    head: ActionHead, action: np.ndarray, mask: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Some choices are random, so that the agent is not left too sure to explore."""
    slips = (rng.random((len(action), 1)) < SLIPS) & head.discrete
    return head.choose(np.where(slips, rng.random(action.shape, np.float32), action), mask)


def _log_std(agent: Agent, head: ActionHead, inputs: Tensor) -> Tensor | None:
    if isinstance(agent.alg, SAC):
        return agent.alg.distribution(inputs).log_std
    if isinstance(agent.alg, OnPolicyAlgorithm):
        return Distribution.of_policy(head, agent.alg.model.policy(inputs)).log_std
    return None
