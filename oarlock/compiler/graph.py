"""The graph that Paddle operators are lowered to: buffers, the work that fills them, and views.

All values are stored as float32, including integers and booleans. Reshaping, slicing, transposing
and broadcasting only create views, at no run-time cost.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oarlock.compiler.graph_break import GraphBreak
from oarlock.kernels import tile, vector

EXACT = 2**24  # float32 represents every integer up to this exactly
_FOLDED = ("add", "subtract", "multiply", "divide")  # constant-folded with NumPy


class Map(NamedTuple):
    """One of ``vector.FUNCTIONS``, on operands that have the result's shape."""

    function: str
    operands: tuple["View", ...]


class Product(NamedTuple):
    """``finish(left @ right, other)``, on views shaped [batch, rows, columns]."""

    left: "View"
    right: "View"
    finish: int = tile.STORE
    other: "View | None" = None


class Code(NamedTuple):
    """Instructions for ``loop.run``: each is [kernel, *arguments], with views for addresses."""

    instructions: list[list[Any]]


class Call(NamedTuple):
    """A Python function, which gets the views as NumPy arrays."""

    function: Callable[..., object]
    arguments: tuple["View", ...]


@dataclass(eq=False, repr=False)
class Buffer:
    """Storage for one value: a tensor's memory, its own array, or scratch memory while live."""

    graph: "Graph"
    size: int
    work: Map | Product | Code | Call | None = None
    tensor: Any = None
    array: np.ndarray | None = None
    number: float | None = None  # set if the buffer is a scalar constant
    is_effect: bool = False  # its work changes a tensor, draws or may raise: it always runs
    needs: "Buffer | None" = None  # another buffer, whose work also fills this one
    effects_before: int = field(init=False)

    def __post_init__(self) -> None:
        self.effects_before = self.graph.effects
        self.graph.effects += self.is_effect
        self.graph.buffers.append(self)

    def views(self) -> list["View"]:
        """The views that this buffer's work reads or writes."""
        if isinstance(self.work, Code):
            parts = [part for instruction in self.work.instructions for part in instruction]
        else:
            parts = [*(self.work[1] if isinstance(self.work, Map | Call) else self.work or ())]
        return [part for part in parts if isinstance(part, View)]


class Draw(NamedTuple):
    """A call of a NumPy generator's method."""

    generator: np.random.Generator
    name: str
    args: tuple[Any, ...]
    named: dict[str, Any]

    def __call__(self) -> Any:
        return getattr(self.generator, self.name)(*self.args, **self.named)


class Graph:
    """The buffers, in a valid execution order."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.effects = 0
        self.faults: list[str] = []  # the message of each check
        self.draws: list[tuple[Draw, View]] = []  # sampled before each run
        self.draws_from_paddle = False  # whether a run advances Paddle's generator
        self._numbers: dict[str, Buffer] = {}  # keyed by text, since 0.0 == -0.0

    def new(self, shape: Sequence[int], work: Any = None, **options: Any) -> "View":
        return View(Buffer(self, math.prod(shape), work, **options), (*shape,), dense(shape))

    def array(self, shape: Sequence[int], dtype: Any = np.float32) -> "View":
        """Memory that keeps its values between runs: a constant, or an input."""
        return self.new(shape, array=aligned_array(math.prod(shape), dtype))

    def constant(self, values: Any) -> "View":
        if isinstance(values, int | float):
            if (key := float(values).hex()) not in self._numbers:
                self._numbers[key] = self.constant(np.full(vector.WIDTH, float(values))).buffer
                self._numbers[key].number = values
            return View(self._numbers[key], (), ())
        view = self.array(np.shape(values))
        with np.errstate(over="ignore"):
            view.numpy()[...] = values
        return view

    def drawn(self, draw: Draw, shape: Sequence[int]) -> "View":
        """A view that ``draw`` refills from NumPy before each run, even if it is unused."""
        self.draws.append((draw, self.array(shape)))
        return self.draws[-1][1]

    def map(self, function: str, *operands: "View | float") -> "View":
        views = [x if isinstance(x, View) else self.constant(x) for x in operands]
        shape = np.broadcast_shapes(*(view.shape for view in views))
        if function in _FOLDED and all(view.number is not None for view in views):
            with np.errstate(all="ignore"):
                number = getattr(np, function)(*(np.float32(view.number) for view in views))
            return self.constant(float(number)).expand(shape)
        views = [view.expand(shape) for view in views]
        # Along an axis where every operand is broadcast, compute one result and broadcast it.
        least = [n if any(v.strides[axis] for v in views) else 1 for axis, n in enumerate(shape)]
        views = [view._with(least, view.strides) for view in views]
        return self.new(least, Map(function, (*views,))).expand(shape)


def dense(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * (n != 1) for axis, n in enumerate(shape))


def exact_values(tensor: Any) -> np.ndarray:
    """The tensor as an array. Raises GraphBreak if float32 could round its integers."""
    values = tensor.numpy()
    if values.dtype.kind == "i" and np.abs(values).max(initial=0) >= EXACT:
        raise GraphBreak(f"it is given a whole number of {EXACT:,} or more")
    return values


def aligned_array(size: int, dtype: Any = np.float32) -> np.ndarray:
    """A zeroed array, aligned to a cache line, with at least one spare vector at the end."""
    spare = np.zeros(size + 2 * vector.BYTES, dtype)
    return spare[-spare.ctypes.data % vector.BYTES // spare.itemsize :]


def _mapping(function: str, reflected: bool = False, neutral: float | None = None) -> Any:
    def method(self: "View", other: "View | float") -> "View":
        number = other.number if isinstance(other, View) else other
        if neutral is not None and number == neutral:
            return self.expand(np.broadcast_shapes(self.shape, getattr(other, "shape", ())))
        return self.graph.map(function, *((other, self) if reflected else (self, other)))

    return method


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """A strided view of a buffer. Strides and offset are in elements; size-1 axes have stride 0."""

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    __add__ = __radd__ = _mapping("add")  # adding 0 changes the sign of -0.0
    __mul__ = __rmul__ = _mapping("multiply", neutral=1)
    __sub__, __rsub__ = _mapping("subtract", neutral=0), _mapping("subtract", True)
    __truediv__, __rtruediv__ = _mapping("divide", neutral=1), _mapping("divide", True)
    __lt__, __gt__ = _mapping("less"), _mapping("less", True)
    __le__, __ge__ = _mapping("at_most"), _mapping("at_most", True)

    def __neg__(self) -> "View":
        return self * -1

    def __getattr__(self, function: str) -> Callable[..., "View"]:
        """``x.exp()``, ``x.maximum(y)``, ``condition.where(x, y)``: any of ``vector.FUNCTIONS``."""
        if function not in vector.FUNCTIONS:
            raise AttributeError(function)
        return lambda *others: self.graph.map(function, self, *others)

    @property
    def graph(self) -> Graph:
        return self.buffer.graph

    @property
    def number(self) -> float | None:
        return self.buffer.number

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return self.strides == dense(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether the view is contiguous and covers its whole buffer."""
        return self.is_dense and self.size == self.buffer.size

    def numpy(self, memory: np.ndarray | None = None) -> np.ndarray:
        """The view as a NumPy array. Pass ``memory`` if the buffer has no array of its own."""
        memory = self.buffer.array if memory is None else memory
        assert memory is not None
        offset, *strides = (memory.itemsize * n for n in (self.offset, *self.strides))
        return np.ndarray(self.shape, memory.dtype, memory, offset, strides)

    def _with(self, shape: Sequence[int], strides: Sequence[int], moved: int = 0) -> "View":
        strides = [stride * (n != 1) for n, stride in zip(shape, strides, strict=True)]
        return View(self.buffer, (*shape,), (*strides,), self.offset + moved)

    def expand(self, shape: Sequence[int]) -> "View":
        if (*shape,) == self.shape:
            return self
        if np.broadcast_shapes(self.shape, shape) != (*shape,):
            raise ValueError(f"{self.shape} does not broadcast to {shape}")
        return self._with(shape, (0,) * (len(shape) - len(self.shape)) + self.strides)

    def distinct(self) -> "View":
        """Undoes ``expand``."""
        return self._with(np.where(self.strides, self.shape, 1).tolist(), self.strides)

    def transpose(self, order: Sequence[int]) -> "View":
        return self._with([self.shape[i] for i in order], [self.strides[i] for i in order])

    def swap(self, one: int = -2, other: int = -1) -> "View":
        order = [*range(len(self.shape))]
        order[one], order[other] = order[other], order[one]
        return self.transpose(order)

    def slice(self, axis: int, start: int | None, stop: int | None, step: int = 1) -> "View":
        kept, shape, strides = (
            range(self.shape[axis])[start:stop:step],
            [*self.shape],
            [*self.strides],
        )
        shape[axis], strides[axis] = len(kept), step * strides[axis]
        return self._with(shape, strides, kept.start * self.strides[axis])

    def windows(self, axis: int, size: int, step: int, spacing: int = 1) -> "View":
        """Sliding windows along ``axis``. A new last axis indexes within each window."""
        shape, strides = [*self.shape, size], [*self.strides, spacing * self.strides[axis]]
        shape[axis] = (shape[axis] - spacing * (size - 1) - 1) // step + 1
        strides[axis] *= step
        return self._with(shape, strides)

    def viewed_as(self, shape: Sequence[int]) -> "View | None":
        """The same values in another shape, if that needs no copy."""
        if math.prod(shape) != self.size:
            raise ValueError(f"{self.shape} cannot be shaped {shape}")
        runs, strides = merged([*zip(self.shape, self.strides, strict=True)]), []
        length, stride = 1, 0
        for n in reversed(shape):
            if length == 1 and n > 1:
                length, stride = runs.pop()
            if length % n:
                return None
            strides.append(stride)
            length, stride = length // n, stride * n
        return self._with(shape, strides[::-1])


def merged(axes: Sequence[Sequence[int]]) -> list[list[int]]:
    """Drops size-1 axes and merges contiguous neighbours. Each axis is (length, *strides)."""
    result: list[list[int]] = []
    for length, *strides in axes:
        if result and result[-1][1:] == [length * stride for stride in strides]:
            result[-1] = [result[-1][0] * length, *strides]
        elif length != 1:
            result.append([length, *strides])
    return result
