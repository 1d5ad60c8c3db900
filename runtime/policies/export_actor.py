"""Finds the least that one agent's exported file must hold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import paddle

from oarlock.agents import Agent
from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.models import DDPGModel, DQNModel, MADDPGModel, MAPPOModel, QMIXModel, SACModel

ALL = slice(None)


class Actor(NamedTuple):
    """A function in Paddle operators, and which of its columns are one agent's."""

    model: paddle.nn.Layer
    step: Callable[..., Any]  # obs to scores; with memory, (obs, state) to (scores, next state)
    obs_size: int
    initial: np.ndarray  # [state size]; empty without memory
    obs: slice = ALL
    action: slice = ALL
    state: slice = ALL


def actor_of(agent: Agent, team: Team, index: int) -> Actor:
    model, initial = agent.alg.model, agent.initial_state(1)
    ours = all(type(each).__module__.startswith("oarlock.") for each in (agent, agent.alg))
    if ours and type(model) in (MADDPGModel, DDPGModel, SACModel, MAPPOModel, DQNModel, QMIXModel):
        alone = model._alone(index)  # the file need not hold the rest of the team
        return Actor(alone, _step(alone), team.obs_sizes[index], np.zeros(alone.actor.memory_size))
    columns = team.obs_slices[index], team.action_slices[index]
    if initial is None:
        return Actor(model, agent.greedy, team.obs_size, np.zeros(0), *columns)
    step, slices = getattr(agent, "greedy_step", None), getattr(agent, "state_slices", None)
    if step is None:
        raise InputError(
            f"To be exported, {type(agent).__name__} needs greedy_step(obs, state), which gives "
            "the best action rows and the next state in Paddle operators alone."
        )
    return Actor(model, step, team.obs_size, initial[0], *columns, slices[index] if slices else ALL)


def _step(model: MADDPGModel | MAPPOModel | DQNModel) -> Callable[..., Any]:
    if isinstance(model, DQNModel):
        return model.unroll if model.memory_size else model
    if isinstance(model, SACModel):
        return lambda obs: model.action_head.squash(model.policy(obs)[0])
    if isinstance(model, MADDPGModel):
        return model.policy
    if model.memory_size:
        return lambda obs, state: model.actor.unroll(obs, memory=state)
    return model.actor
