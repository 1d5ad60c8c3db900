"""Proxies for the tensors, numbers, generators and optimisers that a traced method can read."""

import copy
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import paddle

from oarlock.backend.ir import Value
from oarlock.backend.private import has_values
from oarlock.compiler.attributes import PLAIN, Slot
from oarlock.compiler.graph import View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.numbers import Number, is_number
from oarlock.compiler.trace import OnHost, Trace
from oarlock.kernels.native import is_plain

_STEPPED = (paddle.optimizer.Optimizer, paddle.optimizer.lr.LRScheduler)
_HIDDEN_STATE = (np.random.RandomState, random.Random, Iterator)


class Proxies:
    """Makes a slot's proxy. ``moving`` is keyed by the ``place`` of slots seen to change."""

    def __init__(self, trace: Trace, moving: dict[tuple[int, Any], Any]) -> None:
        self.trace, self.moving = trace, moving
        self.number_slots: list[Slot] = []  # read at each call, as inputs of the tape
        self.tensor_slots: list[tuple[Slot, View]] = []  # copied in at each call

    def __call__(self, slot: Slot, moves: bool) -> Any:
        moves = moves or slot.place in self.moving
        if moves and is_number(slot.value):
            self.number_slots.append(slot)
            return self.trace.tape.input(slot.value)
        if moves and may_move(slot.value):
            return self._copied_in(slot)
        return self._fixed(slot.value)

    def _fixed(self, x: Any) -> Any:
        if isinstance(x, PLAIN):
            return x
        if isinstance(x, tuple):
            parts = [*map(self._fixed, x)]
            return x if all(a is b for a, b in zip(parts, x, strict=True)) else rebuilt(x, parts)
        if isinstance(x, paddle.Tensor) and has_values(x):
            return self.trace.held(x) if is_plain(x) else self._copied_in(Slot([x], 0, x))
        if isinstance(x, np.random.Generator):
            return _Generator(self.trace, x)
        if isinstance(x, _STEPPED):
            return _Deferred(self.trace, x)
        return _Unusable(x) if isinstance(x, _HIDDEN_STATE) else x

    def _copied_in(self, slot: Slot) -> Value:
        if not slot.value.stop_gradient:
            raise GraphBreak(
                f"it has a parameter of {slot.value.dtype}, or one that is not contiguous"
            )
        view = input_view(self.trace, slot.value)
        self.tensor_slots.append((slot, view))
        return self.trace.value(view, slot.value.dtype)


def may_move(x: Any) -> bool:
    """Whether a slot holding ``x`` can be a program input, read again at each call."""
    return is_number(x) or (isinstance(x, paddle.Tensor) and x.stop_gradient)


def input_view(trace: Trace, tensor: Any) -> View:
    if not tensor.size:
        raise GraphBreak("it is given an empty tensor")
    is_bytes = isinstance(tensor, paddle.Tensor) and tensor.dtype == paddle.uint8
    return trace.graph.array([*tensor.shape], np.uint8 if is_bytes else np.float32)


def rebuilt(like: tuple[Any, ...], parts: list[Any]) -> tuple[Any, ...]:
    return (*parts,) if type(like) is tuple else type(like)(*parts)


class _Generator:
    """Proxy for a NumPy generator. The real one draws before each run, in the traced order."""

    def __init__(self, trace: Trace, generator: np.random.Generator) -> None:
        self._trace, self._generator = trace, generator

    def __getattr__(self, name: str) -> Any:
        def draw(*args: Any, **named: Any) -> OnHost:
            given = [
                x for each in (*args, *named.values()) for x in np.ravel(np.array(each, object))
            ]
            if any(type(x) is Number or not isinstance(x, (*PLAIN, type, np.dtype)) for x in given):
                raise GraphBreak(f"what it draws with {name}() depends on something that changes")
            example = getattr(copy.deepcopy(self._generator), name)(*args, **named)
            if not isinstance(example, np.ndarray):
                raise GraphBreak(f"it draws a Python value with {name}()")
            real = partial(getattr(self._generator, name), *args, **named)
            view = self._trace.graph.drawn(real, example.shape)
            dtype = getattr(paddle, example.dtype.name)
            return OnHost(self._trace.value(view, dtype), f"{name}()", np.asarray)

        return draw


class _Deferred:
    """Proxy for a Paddle optimiser or scheduler. Each run replays its calls on the real object."""

    def __init__(self, trace: Trace, real: Any) -> None:
        vars(self).update(_trace=trace, _real=real)

    def __getattr__(self, name: str) -> Any:
        if name not in ("step", "clear_grad", "clear_gradients", "set_lr"):
            raise GraphBreak(f"it uses {type(self._real).__name__}.{name}")
        trace, method = self._trace, getattr(self._real, name)

        def later(*args: Any, **named: Any) -> None:
            if args and type(args[0]) is Number:
                trace.call_paddle(lambda x: method(x.item()), trace.numbers(args[0]))
            elif all(type(x) in PLAIN for x in (*args, *named.values())):
                trace.call_paddle(partial(method, *args, **named))
            else:
                raise GraphBreak(f"it passes a tensor to {type(self._real).__name__}.{name}")

        return later

    def __setattr__(self, name: str, value: Any) -> None:
        raise GraphBreak(f"it sets {type(self._real).__name__}.{name}")


class _Unusable:
    """Proxy for an object whose state cannot be tracked. Attribute access raises GraphBreak."""

    def __init__(self, real: Any) -> None:
        self._name = type(real).__name__

    def __getattr__(self, name: str) -> Any:
        raise GraphBreak(f"it uses a {self._name}, whose state cannot be followed")
