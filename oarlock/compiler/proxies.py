"""The copy on which a method is traced. Tensors, generators and changing numbers are proxies."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from oarlock.backend import private
from oarlock.backend.ir import Value
from oarlock.compiler import paddle_optimizers
from oarlock.compiler.allowed import PLAIN
from oarlock.compiler.copies import Copier
from oarlock.compiler.gradients import Gradients
from oarlock.compiler.graph import EXACT, Draw, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.numbers import Number, is_number
from oarlock.compiler.on_host import OnHost
from oarlock.compiler.paddle_schedulers import SchedulerProxy
from oarlock.compiler.slots import Place, Slot
from oarlock.compiler.trace import Trace
from oarlock.kernels.native import is_plain


class Proxies(Copier):
    """``moving`` holds the places of the slots that have been seen to change."""

    def __init__(self, trace: Trace, gradients: Gradients, moving: dict[Place, Any]) -> None:
        super().__init__()
        self.trace, self.gradients, self._moving = trace, gradients, moving
        self.number_slots: list[Slot] = []  # read at each call, as inputs of the tape
        self.tensor_slots: list[tuple[Slot, View]] = []  # copied in at each call

    def of_slot(self, slot: Slot, is_changing: bool) -> Any:
        if not ((is_changing or slot.place in self._moving) and may_move(slot.value)):
            return super().of_slot(slot, is_changing)
        if is_number(slot.value):
            self.number_slots.append(slot)
            return self.trace.tape.input(slot.value)
        return self._copied_in(slot)

    def stand_in(self, x: Any) -> Any:
        if isinstance(x, np.random.Generator):
            return _Generator(self.trace, x)
        if isinstance(x, paddle.optimizer.lr.LRScheduler):
            return SchedulerProxy(self.trace, x)
        if isinstance(x, paddle.optimizer.Optimizer):
            return paddle_optimizers.proxy(self, self.trace, self.gradients, x)
        if not private.has_values(x):
            return _Empty()
        if _is_parameter(x):
            if not is_plain(x):
                raise GraphBreak(f"it has a parameter of {x.dtype}, or one that is not contiguous")
            self.read(vars(x), private.HOOKED)
        is_held = is_plain(x) and (x.stop_gradient or x.is_leaf)
        return self.trace.held(x) if is_held else self._copied_in(Slot([x], 0, x))

    def _copied_in(self, slot: Slot) -> Value:
        value, view = self.trace.input(slot.value)
        self.tensor_slots.append((slot, view))
        return value


def _is_parameter(x: paddle.Tensor) -> bool:
    return x.is_leaf and not x.stop_gradient


def may_move(x: Any) -> bool:
    """Whether a slot holding ``x`` can be a program input, read again at each call."""
    return is_number(x) or (isinstance(x, paddle.Tensor) and not _is_parameter(x))


class _Empty:
    """Stands for a tensor that has no values. A recurrent layer passes one on, unread."""

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":
            return paddle.Tensor
        raise GraphBreak("it reads a tensor that has no values")


class _Generator:
    """Proxy for a NumPy generator. The real one draws before each run, in the traced order."""

    def __init__(self, trace: Trace, generator: np.random.Generator) -> None:
        self._trace, self._generator = trace, generator

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.random.Generator

    def __getattr__(self, name: str) -> Callable[..., OnHost]:
        if not callable(getattr(self._generator, name)):
            raise GraphBreak(f"it reads a generator's {name}")

        def draw(*args: Any, **named: Any) -> OnHost:
            given = [
                x for each in (*args, *named.values()) for x in np.ravel(np.array(each, object))
            ]
            if any(type(x) is Number or not isinstance(x, (*PLAIN, type, np.dtype)) for x in given):
                raise GraphBreak(f"what it draws with {name}() depends on something that changes")
            real = Draw(self._generator, name, *copy.deepcopy((args, named)))
            example = real._replace(generator=copy.deepcopy(self._generator))()
            if not isinstance(example, np.ndarray) or "out" in named:
                raise GraphBreak(f"it draws something other than a new array with {name}()")
            if example.dtype.kind in "iu" and any(is_number(x) and abs(x) >= EXACT for x in given):
                raise GraphBreak(f"it draws whole numbers that may reach {EXACT:,}")
            view = self._trace.graph.drawn(real, example.shape)
            value = self._trace.value(view, getattr(paddle, example.dtype.name))
            return OnHost(f"{name}()", np.asarray, value, value=value)

        return draw
