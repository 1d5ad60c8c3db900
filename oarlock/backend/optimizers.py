"""Saves the full state of Paddle's optimisers and schedulers, whose ``state_dict`` is incomplete.

Parameters are identified by position, not by name.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

Restore = Callable[[Any, Any], Any]  # (current value, saved state) -> new value
# Objects that an optimiser holds besides its moments, and whose settings user code may change.
_BESIDE = ("_grad_clip", "regularization")


def scheduler_state(scheduler: Any) -> dict[str, Any]:
    """Its own ``state_dict``, and each number, list of numbers or scheduler that it holds."""
    from paddle.optimizer.lr import LRScheduler

    inner = {name: x for name, x in vars(scheduler).items() if isinstance(x, LRScheduler)}
    return {**scheduler.state_dict(), "$attributes": _numbers_of(scheduler) | inner}


def load_scheduler(scheduler: Any, saved: dict[str, Any], restore: Restore) -> None:
    scheduler.set_state_dict({name: x for name, x in saved.items() if name != "$attributes"})
    _set(scheduler, saved.get("$attributes", {}), restore)


def state_of(optimizer: Any) -> dict[str, Any]:
    import paddle

    if isinstance(optimizer, paddle.optimizer.LBFGS):  # it has a history in place of moments
        moments = {"$history": dict(optimizer.state)}
    else:
        # Until the first step, loaded moments are only in `_accumulators_holder`.
        moments = _renamed(
            optimizer._accumulators_holder | optimizer.state_dict(), _positions(optimizer)
        )
    groups = [group for group in optimizer._param_groups or () if isinstance(group, dict)]
    return {
        "moments": moments,
        "learning_rate": optimizer._learning_rate,
        # Skip Rprop's `_sign`: it marks the tensors as created, and a new optimiser has none.
        "attributes": {k: v for k, v in _numbers_of(optimizer).items() if k != "_sign"},
        "groups": [{k: v for k, v in group.items() if _is_numeric(v)} for group in groups],
        "beside": {name: _numbers_of(vars(optimizer).get(name)) for name in _BESIDE},
    }


def load(optimizer: Any, saved: dict[str, Any], restore: Restore) -> None:
    import paddle

    names = {position: name for name, position in _positions(optimizer).items()}
    moments = _renamed(saved["moments"], names)
    if "$history" in moments:
        optimizer.state.update(_as_tensors(moments["$history"]))
    else:
        optimizer.set_state_dict(
            {k: v if k == "LR_Scheduler" else paddle.to_tensor(v) for k, v in moments.items()}
        )
    _set(optimizer, saved.get("attributes", {}), restore)
    rate = optimizer._learning_rate = restore(optimizer._learning_rate, saved["learning_rate"])
    if isinstance(rate, float):
        optimizer.set_lr(rate)
    for group, numbers in zip(optimizer._param_groups or (), saved.get("groups", ()), strict=False):
        group.update(numbers)
    for name, numbers in saved.get("beside", {}).items():
        _set(vars(optimizer).get(name), numbers, restore)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_numeric, value))
    return isinstance(value, int | float | np.number)


def _numbers_of(owner: Any) -> dict[str, Any]:
    held = getattr(owner, "__dict__", {})
    return {name: value for name, value in held.items() if _is_numeric(value)}


def _set(owner: Any, saved: dict[str, Any], restore: Restore) -> None:
    for name, value in saved.items():
        setattr(owner, name, restore(vars(owner).get(name), value))


def _as_tensors(saved: Any) -> Any:
    import paddle

    if isinstance(saved, dict):
        return {key: _as_tensors(item) for key, item in saved.items()}
    if isinstance(saved, list):
        return [_as_tensors(item) for item in saved]
    return paddle.to_tensor(saved) if isinstance(saved, np.ndarray) else saved


def _positions(optimizer: Any) -> dict[str, str]:
    """Maps each parameter's name prefix to one based on its position.

    Paddle names moments after parameters, and parameters by process-wide counters, so the names can
    differ between runs.
    """
    groups = optimizer._parameter_list
    parameters = [p for g in groups for p in (g["params"] if isinstance(g, dict) else [g])]
    return {f"{parameter.name}_": f"#{index}_" for index, parameter in enumerate(parameters)}


def _renamed(moments: dict[str, Any], prefixes: dict[str, str]) -> dict[str, Any]:
    def rename(key: str) -> str:
        old = max((prefix for prefix in prefixes if key.startswith(prefix)), key=len, default="")
        return prefixes.get(old, "") + key.removeprefix(old)

    return {rename(key): value for key, value in moments.items()}


def rate_tensor(optimizer: Any) -> Any:
    """The tensor from which its steps read the learning rate. It is created if need be."""
    from paddle.base.layer_helper import LayerHelper

    if optimizer._global_learning_rate() is None:
        optimizer.helper = LayerHelper(type(optimizer).__name__)
        optimizer._create_global_learning_rate()
    return optimizer._global_learning_rate()


def create_state(optimizer: Any, group: int, parameters: list[Any]) -> None:
    """Creates the moments of those parameters that have none yet, as a first step does."""
    from paddle.base.framework import default_main_program

    own = optimizer._param_groups[group]
    given = {**own, "params": parameters} if isinstance(own, dict) else parameters
    # Paddle sets the optimiser's attributes to the group's. A shallow copy shares only the moments.
    copy.copy(optimizer)._create_accumulators(default_main_program().global_block(), given)
