"""Finds the least that one agent's exported file must hold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import Tensor

from oarlock.agents import A2CAgent, Agent
from oarlock.algorithms import SAC
from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.models import (
    ActionHead,
    DDPGModel,
    DQNModel,
    MADDPGModel,
    MAPPOModel,
    QMIXModel,
    SACModel,
)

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


def actor_of(agent: Agent, team: Team, index: int, samples: bool) -> Actor:
    model, initial = agent.alg.model, agent.initial_state(1)
    ours = all(type(each).__module__.startswith("oarlock.") for each in (agent, agent.alg))
    if ours and type(model) in (MADDPGModel, DDPGModel, SACModel, MAPPOModel, DQNModel, QMIXModel):
        alone = model._alone(index)  # the file need not hold the rest of the team
        step = _sampling(agent, alone, alone.action_head) if samples else _step(alone)
        return Actor(alone, step, team.obs_sizes[index], np.zeros(alone.actor.memory_size))
    columns = team.obs_slices[index], team.action_slices[index]
    drawn = _sampling(agent, model, ActionHead(team.actions)) if samples else None
    if initial is None:
        return Actor(model, drawn or agent.greedy, team.obs_size, np.zeros(0), *columns)
    best, slices = getattr(agent, "greedy_step", None), getattr(agent, "state_slices", None)
    if best is None:
        raise InputError(
            f"To be exported, {type(agent).__name__} needs greedy_step(obs, state), which gives "
            "the best action rows and the next state in Paddle operators alone."
        )
    own = slices[index] if slices else ALL
    return Actor(model, drawn or best, team.obs_size, initial[0], *columns, own)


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


def _sampling(agent: Agent, model: Any, head: ActionHead) -> Callable[..., Any]:
    """As ``Actor.step``, with noise on the scores that makes the best of them a sample."""
    if isinstance(agent.alg, SAC):
        return lambda obs: head.squash(_noisy(head, *model.policy(obs)))
    if not isinstance(agent, A2CAgent):
        raise InputError(
            f"This policy was scored with the exploration of {type(agent).__name__}, which an "
            "export cannot repeat. Pass --no-sample to export its best actions."
        )
    shape = agent.frame_shape if model is agent.alg.model else None

    def drawn(output: Tensor) -> Tensor:
        return _noisy(head, *([output] if head.all_discrete else output.split(2, axis=1)))

    def step(obs: Tensor, state: Tensor | None = None) -> Any:
        if state is None:
            return drawn(model.policy(obs.reshape([-1, *shape]) if shape else obs))
        if model is agent.alg.model:
            scores, state = agent.greedy_step(obs, state)
        else:
            scores, state = model.actor.unroll(obs, memory=state)
        return drawn(model._with_spread(scores)), state

    return step


def _noisy(head: ActionHead, output: Tensor, log_std: Tensor | None = None) -> Tensor:
    """Logits get Gumbel noise, and means a normal's."""
    shape, is_discrete = paddle.shape(output), paddle.assign(head.discrete.astype(np.float32))
    if head.any_discrete:
        output = output - (-paddle.rand(shape).clip(1e-20, 1 - 1e-7).log()).log() * is_discrete
    if not head.all_discrete and log_std is not None:
        output = output + log_std.exp() * paddle.randn(shape) * (1 - is_discrete)
    return output
