"""Builds the model that a config names."""

import inspect
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import paddle

from oarlock.envs import Team
from oarlock.envs.options import as_meant
from oarlock.errors import InputError
from oarlock.imports import import_attribute

_OBS = re.compile(r"(^|_)(obs|observations?|states?|inputs?)(_|$)")
_ACTION = re.compile(r"(^|_)(act|actions?)_?(dim|size|num|n)$|(^|_)(n|num)_act(ion)?s?$")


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
