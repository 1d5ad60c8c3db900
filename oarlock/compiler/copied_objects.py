"""Copies of objects. Each starts empty, and fetches an attribute when the method reads it."""

import inspect
from collections.abc import Callable, Mapping
from types import MemberDescriptorType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import paddle
from paddle.nn import Layer

from oarlock.backend import private
from oarlock.compiler.allowed import is_library, is_users
from oarlock.compiler.copied_code import new_class
from oarlock.compiler.copied_dict import CopiedDict, described
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.slots import ABSENT, Attributes, Slot

if TYPE_CHECKING:
    from oarlock.compiler.copies import Copier


class ObjectCopier:
    def __init__(self, copier: "Copier") -> None:
        self._copier = copier
        self._classes: dict[type, type] = {}
        self._layers: dict[int, Layer] = {}  # by the id of their `vars`
        self._of_copy: dict[int, tuple[Any, CopiedDict]] = {}  # the original and its attributes

    def copy(self, real: Any, name: Any, methods: Mapping[str, Any] = {}) -> Any:
        """``methods`` take the place of those of its class."""
        kind, copier = type(real), self._copier
        try:
            if not (is_library(kind.__module__) or is_users(kind.__module__)):
                raise TypeError
            if kind not in self._classes:
                self._classes[kind] = self._fetching_class(kind, methods)
            # This raises for a class that keeps its state in C.
            root: Any = SimpleNamespace if isinstance(real, SimpleNamespace) else object
            copy = root.__new__(self._classes[kind])
        except TypeError:
            what = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
            raise GraphBreak(f"it uses {described(name, what)}, which is not plain data") from None
        own = getattr(real, "__dict__", {})
        if kind.__dictoffset__:
            copier.reads.objects.append((real, own))
        changing = getattr(kind, "changing_fields", ())
        attributes = CopiedDict(copier, own, object.__getattribute__(copy, "__dict__"), changing)
        self._of_copy[id(copy)] = real, attributes
        if isinstance(real, Layer):
            self._layers[id(own)] = real
        return copy

    def _fetching_class(self, kind: type, methods: Mapping[str, Any]) -> type:
        if not inspect.ismethoddescriptor(kind.__getattribute__):
            raise TypeError
        base = self._copier.copy(kind)

        def get(copy: Any, name: str) -> Any:
            if id(copy) not in self._of_copy:  # the method made it, with type(self)(...)
                return object.__getattribute__(copy, name)
            real, attributes = self._of_copy[id(copy)]
            if name in ("__dict__", "__class__"):
                return attributes if name == "__dict__" else base
            if name in ("__reduce_ex__", "__getstate__"):
                raise GraphBreak(f"it copies or pickles a {kind.__name__}")
            if name in methods and name in attributes:
                raise GraphBreak(f"its {kind.__name__} has had {name}() replaced")
            of_class = next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), None)
            if isinstance(of_class, MemberDescriptorType):
                value = self._copier.read(Attributes(real), name)
            else:
                is_property = inspect.isdatadescriptor(of_class)
                value = ABSENT if is_property or name in methods else attributes.get(name, ABSENT)
            return object.__getattribute__(copy, name) if value is ABSENT else value

        namespace: dict[str, Any] = {"__getattribute__": get, "__del__": lambda _: None, **methods}
        if any(vars(each).get("__slots__") for each in kind.__mro__):
            namespace["__setattr__"] = _refuse_assignment
        if issubclass(kind, Layer):
            for method, replacement in _OF_A_LAYER.items():
                if getattr(kind, method) is getattr(Layer, method):
                    namespace[method] = replacement
        made = new_class(kind, (base,), namespace)
        self._copier.follow_writes(Attributes(kind), lambda: vars(made))
        return made

    def as_assigned(self, slot: Slot) -> Slot:
        """A layer's new tensor must go through its ``__setattr__``, which makes a buffer of it."""
        layer = self._layers.get(id(slot.holder))
        is_buffer = layer is not None and paddle.is_tensor(slot.value)
        return slot._replace(holder=Attributes(layer)) if is_buffer else slot


def _call_layer(layer: Any, *args: Any, **named: Any) -> Any:
    if private.has_hooks(layer):
        return Layer.__call__(layer, *args, **named)
    return layer.forward(*args, **named)


def _assign_to_layer(layer: Any, name: str, value: Any) -> None:
    is_property = inspect.isdatadescriptor(getattr(type(layer), name, None))
    if is_property or not paddle.is_tensor(value) or name in layer._parameters:
        Layer.__setattr__(layer, name, value)
    else:
        (layer._buffers if name in layer._buffers else vars(layer))[name] = value


def _load_layer(layer: Any, weights: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    own = layer.state_dict()
    if [*own] != [*weights]:
        raise GraphBreak("it loads only some of a layer's weights")
    for name, tensor in own.items():
        tensor.set_value(weights[name])
    return [], []


# In Paddle's static mode these methods do something else, so a layer's copy has eager mode's.
_OF_A_LAYER: dict[str, Callable[..., Any]] = {
    "__call__": _call_layer,
    "__setattr__": _assign_to_layer,
    "set_state_dict": _load_layer,
    "set_dict": _load_layer,
    "load_dict": _load_layer,
}


def _refuse_assignment(copy: Any, name: str, value: Any) -> None:
    raise GraphBreak(f"it sets {name!r} of a {type(copy).__name__}, which has __slots__")
