"""The state recorded while tracing a method, and the API for layers and optimisers to add steps."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import paddle

from oarlock.backend import device
from oarlock.backend.ir import Block, Step, Value
from oarlock.compiler import operations
from oarlock.compiler.graph import Call, Graph, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.numbers import Tape
from oarlock.compiler.rules.layers import store

MOST_NUMBERS = 4096

current: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class Trace:
    def __init__(self, block: Block) -> None:
        self.block, self.graph, self.tape = block, Graph(), Tape()
        self.views: dict[int, Any] = {}  # by the hash of a traced value
        self.tensors: dict[int, tuple[paddle.Tensor, Value]] = {}  # read in place; keyed by id
        self.number_places: list[int] = []  # tape indices of the numbers the program reads
        self.number_memory = self.graph.array([MOST_NUMBERS])
        self.needs_flags = paddle.is_grad_enabled()  # whether stop_gradient can matter
        self.learns = False
        self.calls_paddle = False  # if so, tensors may be reallocated during a run

    def value(self, view: View, dtype: Any = paddle.float32) -> Value:
        value = self.block.placeholder(view.shape, dtype)
        self.views[value.hash()] = view
        return value

    def held(self, tensor: paddle.Tensor) -> Value:
        """The proxy for a contiguous float32 tensor, which the program reads by address."""
        if id(tensor) not in self.tensors:
            value = self.value(self.graph.new([*tensor.shape], tensor=tensor))
            value.stop_gradient = tensor.stop_gradient
            self.tensors[id(tensor)] = tensor, value
        return self.tensors[id(tensor)][1]

    def tensor_of(self, value: Value) -> paddle.Tensor | None:
        view = self.views.get(value.hash())
        return None if view is None else view.buffer.tensor

    def numbers(self, numbers: Any) -> Value:
        """A number, or a list of them, as a float32 traced value that is refreshed at each call."""
        first, listed = len(self.number_places), numbers if isinstance(numbers, list) else [numbers]
        self.number_places += map(self.tape.place, listed)
        if len(self.number_places) > MOST_NUMBERS:
            raise GraphBreak(f"it uses numbers that change in over {MOST_NUMBERS:,} places")
        view = self.number_memory.slice(0, first, first + len(listed))
        return self.value(view if listed is numbers else operations.reshape(view, []))

    def step(
        self,
        rule: Callable[..., Any],
        operands: Sequence[Any],
        shapes: Sequence[Sequence[int]] = (),
        gradient: Any = None,
    ) -> list[Value]:
        """Adds a custom operator. Its ``rule`` returns one view for each of ``shapes``."""
        return self.block.add(Step(rule, gradient), operands, shapes)

    def call_paddle(self, function: Callable[..., object], *operands: Value) -> None:
        """Runs ``function(*arrays)`` at this point of each run, for its effect on real tensors."""
        self.calls_paddle = True
        self.step(lambda *views: operations.effect(self.graph, Call(function, views)), operands)

    def store(self, target: Value, source: Value) -> None:
        """Overwrites a tensor."""
        if target.shape != source.shape:
            raise GraphBreak(
                f"it sets a tensor shaped {target.shape} from one shaped {source.shape}"
            )
        self.step(store, [target, source])

    def gradients(self, loss: Value, sources: Sequence[Value]) -> list[Value | None]:
        self.learns = self.needs_flags = True
        return self.block.gradients(loss, sources)


def through_numpy(function: Callable[[np.ndarray], np.ndarray], x: Any) -> Any:
    """Applies a shape-preserving NumPy function, with no gradient. Runs on every compiled call."""
    if (trace := current.get()) is None:
        return device.tensor(function(x.numpy()))

    def fill(result: np.ndarray, values: np.ndarray) -> None:
        result[...] = function(values)

    return trace.step(lambda view: operations.call(fill, view.shape, view), [x], [x.shape])[0]


class OnHost:
    """A traced value used as a NumPy array or number. It can only be cast or passed on."""

    __array_ufunc__ = None

    def __init__(self, value: Value, source: str, convert: Callable[[np.ndarray], Any]) -> None:
        self.value, self.source, self.convert = value, source, convert

    def astype(self, dtype: Any) -> "OnHost":
        cast = self.value.astype(np.dtype(dtype).name)
        return OnHost(cast, self.source, lambda x: self.convert(x).astype(dtype))

    def refuse(self, *_: Any, **__: Any) -> Any:
        raise GraphBreak(f"it computes in Python with what {self.source} gives")


_USES = "getattr getitem array bool float int index len iter format str neg abs lt le gt ge eq ne"
_USES += " add sub mul truediv pow radd rsub rmul rtruediv rpow round"
for _name in _USES.split():
    setattr(OnHost, f"__{_name}__", OnHost.refuse)
