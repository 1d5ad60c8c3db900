"""The state recorded while tracing a method, and the API for layers and optimisers to add steps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import paddle

from oarlock.backend import device, private
from oarlock.backend.ir import Block, Step, Value
from oarlock.compiler import operations
from oarlock.compiler.aliases import Aliases
from oarlock.compiler.graph import Graph, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.numbers import Tape
from oarlock.compiler.rules.layers import store
from oarlock.compiler.watching import traced_by

MOST_NUMBERS = 4096

current: ContextVar["Trace | None"] = ContextVar("trace", default=None)
#: Whether this thread is checking a new program, on copies, against the eager method.
proving: ContextVar[bool] = ContextVar("proving", default=False)


class Trace:
    def __init__(self, block: Block) -> None:
        self.block, self.graph, self.tape, self.aliases = block, Graph(), Tape(), Aliases(block)
        self.views: dict[int, Any] = {}  # by the hash of a traced value
        self.tensors: dict[int, tuple[paddle.Tensor, Value]] = {}  # read in place; keyed by id
        self.inputs: list[tuple[Value, bool]] = []  # copied in, each with its stop_gradient
        self.number_places: list[int] = []  # tape indices of the numbers the program reads
        self.whole_numbers: list[int] = []  # those of them that float32 must hold exactly
        self.number_memory = self.graph.array([MOST_NUMBERS])
        self.needs_flags = paddle.is_grad_enabled()  # whether stop_gradient can matter
        self.differentiated: set[int] = set()  # values whose graph a backward pass has freed
        self.shapes: dict[int, list[int]] = {}  # constant tensors that could serve as shapes
        self.afterwards: list[tuple[Any, ...]] = []  # (function, *arguments), called after a run

    def value(self, view: View, dtype: Any = paddle.float32) -> Value:
        value = self.block.placeholder(view.shape, dtype)
        self.views[value.hash()] = view
        return value

    def input(self, like: Any) -> tuple[Value, View]:
        """The proxy for a tensor or an array that each call copies in, and where it goes."""
        if 0 in like.shape:
            raise GraphBreak("it is given an empty tensor")
        is_tensor = isinstance(like, paddle.Tensor)
        is_bytes = is_tensor and like.dtype == paddle.uint8
        view = self.graph.array([*like.shape], np.uint8 if is_bytes else np.float32)
        value = self.value(view, like.dtype if is_tensor else paddle.float32)
        value.stop_gradient = like.stop_gradient if is_tensor else True
        self.inputs.append((value, value.stop_gradient))
        return value, view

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
        if not all(isinstance(x, int | float | np.number) for x in listed):
            raise GraphBreak("it gives a tensor where an update takes a Python number")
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

    def store(self, target: Value, source: Value) -> None:
        """Overwrites a tensor."""
        if target.shape != source.shape or target.dtype != source.dtype:
            raise GraphBreak("it sets a tensor from one of another shape or type")
        self.step(store, [target, source])

    def parameters_behind(self, value: Value) -> list[Value]:
        """The tensors that a gradient of ``value`` would reach."""
        history = self.block.history(value)
        if any(x.hash() in history and not stops for x, stops in self.inputs):
            raise GraphBreak("a gradient would flow into a tensor from outside this call")
        found = [pair for pair in self.tensors.values() if pair[1].hash() in history]
        if any(private.HOOKED in vars(tensor) for tensor, _ in found):
            raise GraphBreak("a parameter has a hook on its gradient")
        return [x for _, x in found if not x.stop_gradient]

    def is_spent(self, value: Value) -> bool:
        """Whether a backward pass has freed a part of the graph behind ``value``."""
        return bool(self.differentiated and self.block.history(value) & self.differentiated)

    def gradients(
        self, loss: Value, sources: Sequence[Value], retain_graph: bool = False
    ) -> list[Value | None]:
        self.needs_flags = True
        self.parameters_behind(loss)  # it raises at a hook, or at a tensor from outside
        if not retain_graph:
            leaves = {x.hash() for _, x in self.tensors.values()}
            self.differentiated |= self.block.history(loss) - leaves
        return self.block.gradients(loss, sources)


@contextmanager
def paused() -> Iterator[None]:
    """Runs a block in eager mode, in the middle of a trace."""
    token = current.set(None)
    try:
        with traced_by(None), private.thread_mode(is_eager=True):
            yield
    finally:
        current.reset(token)


def through_numpy(function: Callable[[np.ndarray], np.ndarray], x: Any) -> Any:
    """Applies a shape-preserving NumPy function, with no gradient. Runs on every compiled call."""
    if (trace := current.get()) is None:
        return device.tensor(function(x.numpy()))

    def fill(result: np.ndarray, values: np.ndarray) -> None:
        result[...] = function(values)

    return trace.step(lambda view: operations.call(fill, view.shape, view), [x], [x.shape])[0]
