"""Converts an attribute to a tree of arrays and JSON values, plus tags that record its types."""

import sys
from collections import defaultdict, deque
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from oarlock.backend import optimizers
from oarlock.state.fields import PLAIN, fields_of, is_plain, undeclared


class Saved:
    """An object that gives its own state. ``Stateful`` is the one to subclass."""

    def state_dict(self) -> dict[str, Any]:
        raise NotImplementedError


FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict)}  # of a defaultdict
SEQUENCES = ("list", "tuple", "deque")


def family(value: Any) -> str | None:
    """The value's category for saving, such as "array" or "layer"; None if it cannot be saved."""
    return family_of_class(type(value))  # type: ignore[arg-type]


@lru_cache(256)
def family_of_class(kind: type) -> str | None:
    families: dict[Any, str] = {Saved: "object"}
    if paddle := sys.modules.get("paddle"):  # replays and envs work without it
        families[paddle.Tensor], families[paddle.nn.Layer] = "tensor", "layer"
        families[paddle.optimizer.lr.LRScheduler] = "scheduler"
        families[paddle.optimizer.Optimizer] = "optimizer"
    families |= {np.generic: "scalar", np.ndarray: "array", np.random.Generator: "generator"}
    families |= {deque: "deque", list: "list", tuple: "tuple", dict: "dict", PLAIN: "plain"}
    return next((word for base, word in families.items() if issubclass(kind, base)), None)


def capture(value: Any, path: str) -> Any:
    match family(value):
        case "plain":
            return value
        case "array" if value.dtype.kind in "biuf":
            return value
        case "scalar" if isinstance(value.item(), PLAIN):
            return value.item()
        case "object":
            return value.state_dict()
        case "generator":
            return value.bit_generator.state
        case "list" | "tuple" | "deque":
            return [capture(item, f"{path}[{index}]") for index, item in enumerate(value)]
        case "dict" if all(isinstance(key, str) for key in value):
            return {key: capture(item, f"{path}.{key}") for key, item in value.items()}
        case "tensor":
            return value.numpy()
        case "layer":
            return capture(dict(value.state_dict()), path)
        case "scheduler":
            return capture(optimizers.scheduler_state(value), path)
        case "optimizer":
            return capture(optimizers.state_of(value), path)
    raise TypeError(
        f"{path} is a {type(value).__name__}, which cannot be saved. Make it Stateful, or name "
        "the attribute in `not_saved` if the constructor rebuilds it."
    )


def kind_of(value: Any) -> dict[str, Any]:
    """Type tags for what ``capture`` loses of a value and its items. Empty if nothing is lost."""
    kind = outer_kind(value)
    if family(value) in (*SEQUENCES, "dict"):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        if inner := {str(key): each for key, item in items if (each := kind_of(item))}:
            kind["items"] = inner
    if isinstance(value, tuple) and (beside := getattr(value, "__dict__", None)):
        with suppress(TypeError):  # attributes that a subclass keeps beside its items
            kind["beside"] = {"values": capture(beside, ""), "kind": kind_of(beside)}
    return kind


def outer_kind(value: Any) -> dict[str, Any]:
    """Like ``kind_of``, but for the value alone, without its items."""
    word, cls = family(value), type(value)
    if word in (None, "array") or cls in (*PLAIN, list, dict):
        return {}
    kind: dict[str, Any] = {"is": word}
    if word == "scalar":
        return kind | {"dtype": value.dtype.str}
    if word == "tensor":
        return kind | {"stop_gradient": value.stop_gradient}
    if word != "generator" and cls not in (tuple, deque):
        kind |= {"class": cls.__qualname__, "module": cls.__module__}
    if word == "deque":
        kind["maxlen"] = value.maxlen
    elif word == "object":
        kind["whole"] = _is_saved_whole(value)
    elif isinstance(value, defaultdict) and value.default_factory in (*FACTORIES.values(),):
        kind["factory"] = next(k for k, x in FACTORIES.items() if x is value.default_factory)
    elif hasattr(value, "_fields"):
        kind["fields"] = list(value._fields)
    return kind


def _is_saved_whole(value: Any) -> bool:
    """Whether the object can be rebuilt from its state alone, without its constructor."""
    fields = fields_of(value)
    loaders = [base for base in type(value).__mro__ if "load_state_dict" in vars(base)]
    return (
        len(loaders) == 1
        and vars(value).keys() == {*fields.saved, *fields.settings, *undeclared(value)}
        and all(is_plain(getattr(value, name)) for name in fields.settings)
        and not any(kind_of(getattr(value, name)) for name in fields.saved)
    )
