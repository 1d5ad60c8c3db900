"""Restores attributes, with their original types, from a saved state tree."""

import copy
import logging
import sys
from collections import defaultdict, deque, namedtuple
from collections.abc import Iterable
from enum import Enum
from typing import Any

import numpy as np

from oarlock.backend import optimizers
from oarlock.state.values import FACTORIES, SEQUENCES, family, family_of_class, outer_kind

Kind = dict[str, Any]  # as `kind_of` gives it
_BIT_GENERATORS = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}


class _NotMadeError(Exception):
    """The value needs a constructor to create it, and the owner's constructor did not."""


class Restorer:
    """Restores one object's attributes. Those that may be shared are updated in place."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner
        self._classes: dict[tuple[str, str], Any] = {}

    def set(self, attribute: str, saved: Any, kind: Kind | None) -> None:
        """With no ``kind``, the value takes the types of the one that it replaces."""
        path = f"{type(self._owner).__name__}.{attribute}"
        try:
            value = self._value(getattr(self._owner, attribute, None), saved, kind, path)
        except _NotMadeError as error:
            logging.getLogger("oarlock").warning(
                "%s, so %s is left as the constructor made it. Make it in the constructor, or "
                "name it in `not_saved`.",
                *(error, path),
            )
        else:
            setattr(self._owner, attribute, value)

    def _value(self, current: Any, saved: Any, noted: Kind | None, path: str) -> Any:
        if saved is None:
            return None
        kind = _guessed(current, saved) if noted is None else noted
        word = kind.get("is") or family(saved)
        if word != family(current):
            current = None

        def item(key: Any, held: Any, where: str) -> Any:
            inner = None if noted is None else noted.get("items", {}).get(str(key), {})
            return self._value(held, saved[key], inner, where)

        if word in SEQUENCES:
            held = dict(enumerate(() if current is None else current))
            items = [item(i, held.get(i), f"{path}[{i}]") for i in range(len(saved))]
            return self._sequence(current, items, kind, path)
        match word:
            case "dict":
                result = self._empty_dict(current, kind, path)
                for key in saved:
                    result[key] = item(key, (current or {}).get(key), f"{path}.{key}")
                return result
            case "array":
                return saved.copy()
            case "scalar":
                return np.dtype(kind["dtype"]).type(saved)
            case "plain" if "class" in kind:  # such as an enum's member
                cls = self._class(current, kind, path)
                return cls(saved) if issubclass(cls, Enum) else type(saved).__new__(cls, saved)
            case "tensor":
                return _tensor(current, saved, None if noted is None else kind, path)
            case "generator":
                name = saved["bit_generator"]
                if current is None or type(current.bit_generator).__name__ != name:
                    current = np.random.Generator(_BIT_GENERATORS[name]())
                current.bit_generator.state = saved
                return current
            case "object" | "layer" | "scheduler" | "optimizer":
                is_other = kind.get("whole") and type(current).__qualname__ != kind["class"]
                if current is None or (is_other and self._find(kind)):
                    current = self._made(saved, kind, path)
                self._fill(current, saved, path)
                return current
        return saved

    def _fill(self, current: Any, saved: Any, path: str) -> None:
        def restore(old: Any, new: Any) -> Any:
            return self._value(old, new, None, path)

        match family(current):
            case "object":
                current.load_state_dict(saved)
            case "layer":
                tensors = dict(current.state_dict())
                require_names(tensors, saved, path)
                require_names(saved, tensors, path)
                for name, tensor in tensors.items():
                    _tensor(tensor, saved[name], None, f"{path}.{name}")
            case "scheduler":
                optimizers.load_scheduler(current, saved, restore)
            case _:
                optimizers.load(current, saved, restore)

    def _made(self, saved: Any, kind: Kind, path: str) -> Any:
        """Creates an object to load into. A layer, such as a target net, is copied from a match."""
        if kind.get("whole"):
            return object.__new__(self._class(None, kind, path))
        algorithm = getattr(getattr(self._owner, "agent", self._owner), "alg", self._owner)
        for like in (*vars(self._owner).values(), *vars(algorithm).values()):
            if kind["is"] == family(like) == "layer" and type(like).__qualname__ == kind["class"]:
                shapes = {name: tuple(x.shape) for name, x in like.state_dict().items()}
                if shapes == {name: x.shape for name, x in saved.items()}:
                    return copy.deepcopy(like)
        raise _NotMadeError(f"{path} was a {kind['class']}, which its state alone cannot make")

    def _sequence(self, current: Any, items: list[Any], kind: Kind, path: str) -> Any:
        base: Any = {"tuple": tuple, "deque": deque}.get(kind.get("is", ""), list)
        cls = self._class(current, kind, path) if "class" in kind else base
        if base is tuple:
            result = tuple.__new__(cls, items)
            if beside := kind.get("beside"):
                vars(result).update(self._value(None, beside["values"], beside["kind"], path))
            return result
        result = copy.copy(current) if type(current) is cls else base.__new__(cls)
        base.__init__(result, items, *([kind["maxlen"]] if base is deque else []))
        return result

    def _empty_dict(self, current: Any, kind: Kind, path: str) -> Any:
        cls = self._class(current, kind, path) if "class" in kind else dict
        if type(current) is cls:
            result = copy.copy(current)
            result.clear()
            return result
        result = cls.__new__(cls)
        if isinstance(result, defaultdict):
            if "factory" not in kind:
                raise _NotMadeError(f"{path} was a defaultdict, whose function cannot be saved")
            result.default_factory = FACTORIES[kind["factory"]]
        return result

    def _class(self, current: Any, kind: Kind, path: str) -> Any:
        if cls := type(current) if _is_named(type(current), kind) else self._find(kind):
            return cls
        raise _NotMadeError(f"{path} was a {kind['class']}, and there is no such class")

    def _find(self, kind: Kind) -> Any:
        """Finds the class among those loaded, importing nothing. Its module may have moved."""
        name, module, home = kind["class"], kind["module"], type(self._owner).__module__

        def nearness(cls: type) -> tuple[bool, ...]:
            is_current = getattr(sys.modules.get(cls.__module__), name, None) is cls
            return cls.__module__ == module, is_current, cls.__module__ == home

        in_place = vars(sys.modules[module]).get(name) if sys.modules.get(module) else None
        if isinstance(in_place, type) and _is_named(in_place, kind):
            return in_place
        if (name, module) not in self._classes:
            found = sorted((x for x in _subclasses(object) if _is_named(x, kind)), key=nearness)
            if not found and "fields" in kind:
                found = [namedtuple(name.rpartition(".")[2], kind["fields"], rename=True)]
            self._classes[name, module] = found[-1] if found else None
        return self._classes[name, module]


def _is_named(cls: type, kind: Kind) -> bool:
    """Whether ``cls`` matches ``kind``.

    A checkpoint may be untrusted, so the class must be of the family that was saved.
    """
    if cls.__qualname__ != kind["class"] or family_of_class(cls) != kind.get("is"):
        return False
    return "fields" not in kind or kind["fields"] == list(getattr(cls, "_fields", ()))


def require_names(needed: Iterable[str], given: Iterable[str], path: str) -> None:
    if lacking := set(needed) - set(given):
        raise ValueError(f"The state does not fit {path}: they differ in {sorted(lacking)}.")


def _guessed(current: Any, saved: Any) -> Kind:
    """The kind of ``current``, if ``saved`` can have come from a value like it."""
    word = family(current)
    if word == "scalar":
        with np.errstate(all="ignore"):
            is_alike = type(saved) is type(current.item())
            fits = is_alike and np.array(saved).astype(type(current)).item() == saved
    elif word == "tuple" and hasattr(current, "_fields"):
        fits = type(saved) is list and len(saved) == len(current)
    else:
        saved_as = "list" if word in SEQUENCES else "array" if word == "tensor" else "dict"
        fits = word == "object" or (word != "plain" and family(saved) == saved_as)
    return outer_kind(current) if fits else {}


def _tensor(current: Any, saved: np.ndarray, noted: Kind | None, path: str) -> Any:
    """Restores a tensor, in place if it fits.

    Its shape may change only if it has a type tag (``noted``) and is not trainable.
    """
    import paddle

    if current is not None:
        is_fixed = noted is None or not (current.stop_gradient or noted["stop_gradient"])
        if tuple(current.shape) == saved.shape and (
            is_fixed or current.numpy().dtype == saved.dtype
        ):
            current.set_value(saved)
            return current
        if is_fixed:
            raise ValueError(f"{path} is shaped {current.shape}, but the state has {saved.shape}.")
    assert noted is not None
    return paddle.to_tensor(saved, stop_gradient=noted["stop_gradient"])


def _subclasses(root: type) -> list[type]:
    """Each once, though a class with several bases is found under each of them."""
    found, seen = [root], {id(root)}
    for cls in found:
        children: list[type] = type.__subclasses__(cls)
        new = [child for child in children if id(child) not in seen]
        seen.update(map(id, new))
        found += new
    return found[1:]
