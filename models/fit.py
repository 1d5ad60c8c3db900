"""Tries a user's model on a batch, so that one that does not fit the env is refused at once.

``name`` is how the config names the model.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle

from oarlock.backend import device
from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.models.protocols import ActorCritic, PolicyValue, QNetwork, adapted

ROWS = 2


def check_actor_critic(
    name: str, model: paddle.nn.Layer, team: Team, *, twin: bool, stochastic: bool
) -> None:
    networks: ActorCritic = adapted(model)
    for agent, shape in zip(team.names, team.actions, strict=True):
        if shape.choices and networks.action_head is None:
            raise InputError(
                f"{agent!r} has discrete actions, with {list(shape.choices)} choices, and {name} "
                "gives continuous ones. Use the built-in model: leave out the key 'model'."
            )
    obs = _zeros(team.obs_size + (team.state_size if networks.reads_state else 0))
    action = _zeros(team.action_size)
    output, value = _try(
        name, model, obs, lambda: (networks.policy(obs), networks.value(obs, action))
    )
    values = len(team)
    if stochastic:
        if not (isinstance(output, tuple | list) and len(output) == 2):
            raise InputError(f"model: the policy of {name} must give means and log deviations.")
        output = output[0]
        values = team.action_size if any(shape.choices for shape in team.actions) else values
    _check_shapes(name, output, team.action_size, value, values, twin)


def check_policy_value(name: str, model: paddle.nn.Layer, team: Team) -> None:
    networks: PolicyValue = adapted(model)
    shape, size = team.actions[0], team.obs_size + (team.state_size if networks.reads_state else 0)
    if networks.action_head is not None:
        obs = _zeros(size)
    elif len(team) > 1:
        raise InputError(f"model: {name} has no `action_head` for a team. Subclass MAPPOModel.")
    elif not (_is_one_choice(team) or adapted(model).action_shape == shape):
        raise InputError(
            f"{team.names[0]!r} has {'MultiDiscrete' if shape.choices else 'Box'} actions, and "
            f"{name} has no `action_shape` to say that it gives them. Use the built-in model."
        )
    else:
        obs = _zeros(*team.frame_shape or [size])
    call: Callable[[], Any] = partial(networks.policy_and_value, obs)
    if networks.memory_size:
        call = partial(networks.unroll, obs, _zeros(networks.memory_size), None)
    output, value, *_ = _try(name, model, obs, call)
    width = team.action_size * (2 if any(each.continuous for each in team.actions) else 1)
    _check_shapes(name, output, width, value, len(team), twin=False)


def check_q_network(name: str, model: paddle.nn.Layer, team: Team) -> None:
    networks: QNetwork = adapted(model)
    if networks.action_head is not None:
        obs = _zeros(team.obs_size)
    elif _is_one_choice(team):
        obs = _zeros(*team.frame_shape or [team.obs_size])
    else:
        raise InputError(
            f"model: {name} has no `action_head` to say which values are of which choices. "
            "Subclass DQNModel."
        )

    def values() -> Any:
        size = networks.memory_size
        return networks.unroll(obs, _zeros(size), None)[0] if size else networks(obs)

    q = _try(name, model, obs, values)
    given = list(q.shape) if isinstance(q, paddle.Tensor) else type(q).__name__
    if given != [ROWS, team.action_size]:
        raise InputError(
            f"model: {name} gives {given} for {ROWS} observations, but the env needs a value for "
            f"each choice: {[ROWS, team.action_size]}."
        )


def _is_one_choice(team: Team) -> bool:
    return len(team) == len(team.actions[0].choices) == 1 and not team.actions[0].continuous


def _zeros(*shape: int) -> paddle.Tensor:
    return device.tensor(np.zeros((ROWS, *shape)))


def _try(name: str, model: paddle.nn.Layer, obs: paddle.Tensor, call: Callable[[], Any]) -> Any:
    modes = [(layer, layer.training) for layer in model.sublayers(include_self=True)]
    model.eval()
    try:
        with paddle.no_grad():
            return call()
    except (ValueError, RuntimeError) as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        reason = next((line for line in lines if "(InvalidArgument)" in line), lines[0]).strip()
        raise InputError(
            f"model: {name} does not fit a batch of observations shaped {list(obs.shape)}: {reason}"
        ) from None
    finally:
        for layer, training in modes:
            layer.training = training


def _check_shapes(name: str, output: Any, width: int, value: Any, agents: int, twin: bool) -> None:
    values = list(value) if isinstance(value, tuple | list) else [value]
    if not all(isinstance(tensor, paddle.Tensor) for tensor in (output, *values)):
        raise InputError(f"model: the policy and the value of {name} must each give a tensor.")
    if list(output.shape) != [ROWS, width]:
        raise InputError(
            f"model: the policy of {name} gives {list(output.shape)} for {ROWS} observations, but "
            f"the env needs {[ROWS, width]}."
        )
    allowed = [[ROWS, agents]] + [[ROWS]] * (agents == 1)
    if len(values) != 1 + twin or any(list(q.shape) not in allowed for q in values):
        raise InputError(
            f"model: the value of {name} should give {'two tensors' if twin else 'one tensor'} "
            f"shaped {allowed[0]} for {ROWS} observations, not {[list(q.shape) for q in values]}."
        )
