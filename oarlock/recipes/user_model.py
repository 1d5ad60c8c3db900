"""Builds the model that a config names, and tries it on a batch before any training."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from oarlock.algorithms import A2C, DDPG, SAC
from oarlock.backend import device
from oarlock.envs import Team
from oarlock.envs.options import as_meant
from oarlock.errors import InputError
from oarlock.imports import import_attribute

ROWS = 2
_OBS = re.compile(r"(^|_)(obs|observations?|states?|inputs?)(_|$)")
_ACTION = re.compile(r"(^|_)(act|actions?)_?(dim|size|num|n)$|(^|_)(n|num)_act(ion)?s?$")


def check_actor_critic(
    name: str, model: paddle.nn.Layer, team: Team, algorithm: type[DDPG]
) -> None:
    for agent, shape in zip(team.names, team.actions, strict=True):
        if shape.choices and not hasattr(model, "action_head"):
            raise InputError(
                f"{agent!r} has discrete actions, with {list(shape.choices)} choices, and {name} "
                "gives continuous ones. Use the built-in model: leave out the key 'model'."
            )
    algorithm.check_model(model)
    obs, action = (device.tensor(np.zeros((ROWS, n))) for n in (team.obs_size, team.action_size))
    if getattr(model, "reads_state", False):
        obs = device.tensor(np.zeros((ROWS, team.obs_size + team.state_size)))
    output, value = _try(name, model, obs, lambda: (model.policy(obs), model.value(obs, action)))
    values = len(team)
    if issubclass(algorithm, SAC):
        if not (isinstance(output, tuple | list) and len(output) == 2):
            raise InputError(f"model: the policy of {name} must give means and log deviations.")
        output = output[0]
        values = team.action_size if any(shape.choices for shape in team.actions) else values
    _check_shapes(name, output, team.action_size, value, values, algorithm.twin_critics)


def check_policy_value(name: str, model: paddle.nn.Layer, team: Team) -> None:
    A2C.check_model(model)
    shape, size = (
        team.actions[0],
        team.obs_size + team.state_size * getattr(model, "reads_state", 0),
    )
    is_teams = hasattr(model, "action_head")
    if len(team) > 1 and not is_teams:
        raise InputError(f"model: {name} has no `action_head` for a team. Subclass MAPPOModel.")
    is_plain = len(shape.choices) == 1 and not shape.continuous
    if not (is_plain or is_teams or getattr(model, "action_shape", None) == shape):
        raise InputError(
            f"{team.names[0]!r} has {'MultiDiscrete' if shape.choices else 'Box'} actions, and "
            f"{name} has no `action_shape` to say that it gives them. Use the built-in model."
        )
    obs = device.tensor(np.zeros((ROWS, *([size] if is_teams else team.frame_shape or [size]))))
    if memory := getattr(model, "memory_size", 0):
        call = partial(model.unroll, obs, device.tensor(np.zeros((ROWS, memory))), None)
    else:
        call = partial(model.policy_and_value, obs)
    output, value, *_ = _try(name, model, obs, call)
    width = team.action_size * (1 + any(each.continuous for each in team.actions))
    _check_shapes(name, output, width, value, len(team), twin=False)


def check_q_network(name: str, model: paddle.nn.Layer, team: Team, recurrent: bool) -> None:
    is_plain = len(team) == len(team.actions[0].choices) == 1
    if not (is_plain or hasattr(model, "action_head")):
        raise InputError(
            f"model: {name} has no `action_head` to say which values are of which choices. "
            "Subclass DQNModel."
        )
    memory = getattr(model, "memory_size", 0)
    if recurrent != bool(memory):
        fault = "has memory: set recurrent" if memory else "has no memory, and recurrent is set"
        raise InputError(f"model: {name} {fault}.")
    shape = (not hasattr(model, "action_head") and team.frame_shape) or [team.obs_size]
    obs, state = device.tensor(np.zeros((ROWS, *shape))), device.tensor(np.zeros((ROWS, memory)))
    q = _try(name, model, obs, lambda: model.unroll(obs, state, None)[0] if memory else model(obs))
    if (given := list(getattr(q, "shape", ()))) != [ROWS, team.action_size]:
        raise InputError(
            f"model: {name} gives {given or type(q).__name__} for {ROWS} observations, but the env "
            f"needs a value for each choice: {[ROWS, team.action_size]}."
        )


def construct(
    name: str, kwargs: Mapping[str, Any], team: Team, search: Sequence[Path]
) -> paddle.nn.Layer:
    """Calls PARL's ``Model(obs_dim, act_dim)`` or ``Model(act_dim)``, or ``Model(team=team)``."""
    factory = import_attribute(name, search)
    if not callable(factory):
        raise InputError(f"model: {name} is not a class or a function.")
    signature, kwargs = inspect.signature(factory), as_meant(factory, kwargs)
    # The sizes go to parameters that have no default, or that are named like sizes.
    open_names = [
        key
        for key, parameter in signature.parameters.items()
        if key not in kwargs
        and (parameter.default is parameter.empty or _OBS.search(key) or _ACTION.search(key))
    ]
    sizes = {"obs_dim": team.obs_size, "act_dim": team.action_size}
    if "team" in signature.parameters:
        sizes, kwargs = {}, {**kwargs, "team": team}
    elif len(team) > 1:
        raise InputError(f"model: {name} needs an argument `team` to serve {len(team)} agents.")
    elif not open_names:
        sizes = {}
    elif len(open_names) == 1 and _ACTION.search(open_names[0]):
        del sizes["obs_dim"]
    try:
        signature.bind(*sizes.values(), **kwargs)
    except TypeError as error:
        call = ", ".join([*sizes, *kwargs])
        raise InputError(f"model: {name} cannot be called with ({call}): {error}.") from None
    model = factory(*sizes.values(), **kwargs)
    if not isinstance(model, paddle.nn.Layer):
        raise InputError(f"model: {name} gave a {type(model).__name__}, not a Model.")
    return model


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
