"""Builds the model that a config names, and tries it before any training."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from oarlock import device
from oarlock.algorithms import DDPG
from oarlock.envs import Team
from oarlock.errors import InputError
from oarlock.imports import import_attribute


def build_user_model(
    name: str, kwargs: Mapping[str, Any], team: Team, algorithm: type[DDPG], search: Sequence[Path]
) -> paddle.nn.Layer:
    """Calls ``Model(obs_dim, action_dim)``, as PARL's examples do, or ``Model(team=team)``."""
    factory = import_attribute(name, search)
    if not callable(factory):
        raise InputError(f"model: {name} is not a class or a function.")
    signature = inspect.signature(factory)
    if "team" in signature.parameters:
        arguments, kwargs = (), {**kwargs, "team": team}
    elif len(team) > 1:
        raise InputError(f"model: {name} needs an argument `team` to serve {len(team)} agents.")
    elif not signature.parameters:
        arguments = ()
    else:
        arguments = (team.obs_size, team.action_size)  # type: ignore[assignment]
    try:
        signature.bind(*arguments, **kwargs)
    except TypeError as error:
        call = ", ".join([*(["obs_dim", "action_dim"] if arguments else []), *kwargs])
        raise InputError(f"model: {name} cannot be called with ({call}): {error}.") from None

    model = factory(*arguments, **kwargs)
    if not isinstance(model, paddle.nn.Layer):
        raise InputError(f"model: {name} gave a {type(model).__name__}, not a Model.")
    for agent, action in zip(team.names, team.actions, strict=True):
        if action.choices and not hasattr(model, "action_head"):
            raise InputError(
                f"{agent!r} has discrete actions, with {list(action.choices)} choices, and {name} "
                "gives continuous ones. Use the built-in model: leave out the key 'model'."
            )
    algorithm.check_model(model)
    _try_shapes(name, model, team, algorithm.twin_critics)
    return model


def _try_shapes(name: str, model: paddle.nn.Layer, team: Team, twin: bool) -> None:
    rows = 2
    obs, action = (device.tensor(np.zeros((rows, n))) for n in (team.obs_size, team.action_size))
    modes = [(layer, layer.training) for layer in model.sublayers(include_self=True)]
    model.eval()
    try:
        with paddle.no_grad():
            output, value = model.policy(obs), model.value(obs, action)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"model: {name} fails on observations shaped {list(obs.shape)} and actions shaped "
            f"{list(action.shape)}: {str(error).strip().splitlines()[0]}"
        ) from None
    finally:
        for layer, training in modes:
            layer.training = training
    if list(output.shape) != list(action.shape):
        raise InputError(
            f"model: {name}.policy() gives {list(output.shape)} for {rows} observations, but the "
            f"env needs {list(action.shape)}."
        )
    values = list(value) if isinstance(value, tuple | list) else [value]
    allowed = [[rows, len(team)]] + [[rows]] * (len(team) == 1)
    if len(values) != 1 + twin or any(list(q.shape) not in allowed for q in values):
        raise InputError(
            f"model: {name}.value() should give {'two tensors' if twin else 'one tensor'} shaped "
            f"{allowed[0]} for {rows} observations, not {[list(q.shape) for q in values]}."
        )
