"""Stand-ins for tensors, which write down what is done to them as steps on fixed arrays.

Only the operators that the built-in off-policy losses use are here. Each has its derivative, in
terms of the others, so a gradient is more steps of the same program.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import paddle

from oarlock import device

# Given an output's gradient, and the address for each wanted parameter's: each input's gradient.
Pull = Callable[["Traced", dict[int, int]], Iterable[tuple["Traced", "Traced"]]]

recording: ContextVar["Program | None"] = ContextVar("recording", default=None)


class Program:
    """Calls to make in order. They reach tensors by address, so it notes where those were."""

    def __init__(self) -> None:
        self.steps: list[Callable[[], object]] = []
        self.differentiable: list[tuple[Traced, Pull]] = []
        self._arrays: list[np.ndarray] = []
        self._tensors: dict[int, paddle.Tensor] = {}
        self._places: list[tuple[int, bool]] = []

    def add(self, function: Callable[..., object], *arguments: Any) -> None:
        self.steps.append(partial(function, *arguments))

    def new(self, shape: Sequence[int]) -> "Traced":
        self._arrays.append(np.zeros(shape, np.float32))
        return Traced(self, self._arrays[-1])

    def zeros(self, shape: Sequence[int]) -> "Traced":
        result = self.new(shape)
        self.add(result.array.fill, 0)
        return result

    def hold(self, value: "Traced") -> "Traced":
        """``value`` in one run of memory that lasts as long as the program, for use by address."""
        value = value.contiguous()
        self._arrays.append(value.array)
        return value

    def rely_on(self, tensors: Iterable[paddle.Tensor]) -> None:
        self._tensors |= {id(tensor): tensor for tensor in tensors}

    def finish(self) -> None:
        self._places = self._where()

    def is_current(self) -> bool:
        """Whether no tensor has been moved, frozen or thawed since the recording."""
        return self._places == self._where()

    def _where(self) -> list[tuple[int, bool]]:
        return [(tensor.data_ptr(), tensor.stop_gradient) for tensor in self._tensors.values()]


class Traced:
    """A float32 value that each run of the program writes to ``array``."""

    dtype = paddle.float32
    __array_ufunc__ = None  # a NumPy number on the left must leave the operation to us

    def __init__(self, program: Program, array: np.ndarray) -> None:
        self.program, self.array, self.shape = program, array, list(array.shape)
        self.parameters: frozenset[int] = frozenset()  # the ids of those that it depends on

    def data_ptr(self) -> int:
        return self.array.ctypes.data

    def depends(self, parameters: Iterable[int], pull: Pull) -> "Traced":
        if paddle.is_grad_enabled():
            self.parameters = frozenset(parameters)
        if self.parameters:
            self.program.differentiable.append((self, pull))
        return self

    def gradients(self, parameters: Sequence[paddle.Tensor]) -> np.ndarray:
        """Adds the steps of a backward pass, and gives the address of each parameter's gradient."""
        sizes = [int(np.prod(parameter.shape)) for parameter in parameters]
        flat = self.program.zeros([sum(sizes)])
        where = flat.data_ptr() + flat.array.itemsize * np.cumsum([0, *sizes[:-1]], dtype=np.int64)
        wanted = dict(zip(map(id, parameters), where.tolist(), strict=True))
        grads = {id(self): Traced(self.program, np.ones(self.shape, np.float32))}
        with paddle.no_grad():
            for value, pull in reversed(self.program.differentiable):
                if id(value) in grads and value.parameters & wanted.keys():
                    for source, grad in pull(grads[id(value)], wanted):
                        grads[id(source)] = (
                            grads[id(source)] + grad if id(source) in grads else grad
                        )
        return where

    def __add__(self, other: Any) -> "Traced":
        return self._each(np.add, (self, other), lambda g: g, lambda g: g)

    def __sub__(self, other: Any) -> "Traced":
        return self._each(np.subtract, (self, other), lambda g: g, lambda g: -g)

    def __rsub__(self, other: float) -> "Traced":
        return self._each(np.subtract, (other, self), None, lambda g: -g)

    def __mul__(self, other: Any) -> "Traced":
        return self._each(np.multiply, (self, other), lambda g: g * other, lambda g: g * self)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> "Traced":
        y: Traced = self._each(
            np.divide, (self, other), lambda g: g / other, lambda g: -g * y / other
        )
        return y

    def __neg__(self) -> "Traced":
        return self * -1

    def __rpow__(self, base: float) -> "Traced":
        y: Traced = self._each(np.power, (base, self), None, lambda g: g * y * np.log(base))
        return y

    def exp(self) -> "Traced":
        y: Traced = self._each(np.exp, (self,), lambda g: g * y)
        return y

    def tanh(self) -> "Traced":
        y: Traced = self._each(np.tanh, (self,), lambda g: g * (1 - y * y))
        return y

    def minimum(self, other: Any) -> "Traced":
        return self._either(np.minimum, other)

    def clip(self, low: float, high: float) -> "Traced":
        return self._either(np.maximum, low).minimum(high)

    def sum(self, axis: int | None = None) -> "Traced":
        kept = self._sum_keeping(tuple(range(len(self.shape))) if axis is None else (axis,))
        y = Traced(self.program, kept.array.squeeze(axis))

        def pull(grad: Traced, wanted: dict[int, int]) -> Iterable[tuple[Traced, Traced]]:
            spread = np.broadcast_to(grad.array.reshape(kept.shape), self.shape)
            yield self, Traced(self.program, spread)

        return y.depends(self.parameters, pull)

    def matmul(self, constant: Any) -> "Traced":
        matrix = _array(constant)
        y = self.program.new([self.shape[0], matrix.shape[1]])
        self.program.add(np.matmul, self.array, matrix, y.array)
        return y.depends(self.parameters, lambda g, _: [(self, g.matmul(matrix.T))])

    def reshape(self, shape: Sequence[int]) -> "Traced":
        y = Traced(self.program, self.contiguous().array.reshape(shape))
        return y.depends(self.parameters, lambda g, _: [(self, g.reshape(self.shape))])

    def contiguous(self) -> "Traced":
        return self if self.array.flags.c_contiguous else self * 1

    def _either(self, choose: np.ufunc, other: Any) -> "Traced":
        def taken(grad: Traced) -> Traced:
            return grad * self._each(np.equal, (self, y))

        y: Traced = self._each(choose, (self, other), taken, lambda g: g - taken(g))
        return y

    def _each(self, ufunc: np.ufunc, operands: Sequence[Any], *slopes: Any) -> "Traced":
        """An element-wise step. ``slopes`` turn its gradient into each operand's."""
        arrays = [_array(operand) for operand in operands]
        y = self.program.new(np.broadcast_shapes(*(array.shape for array in arrays)))
        self.program.steps.append(partial(ufunc, *arrays, out=y.array))
        traced = [(x, f) for x, f in zip(operands, slopes, strict=False) if isinstance(x, Traced)]

        def pull(grad: Traced, wanted: dict[int, int]) -> Iterable[tuple[Traced, Traced]]:
            for x, slope in traced:
                if x.parameters & wanted.keys():
                    yield x, slope(grad)._unbroadcast(x.shape)

        return y.depends((each for x, _ in traced for each in x.parameters), pull)

    def _unbroadcast(self, shape: list[int]) -> "Traced":
        if shape == self.shape:
            return self
        padded = [1] * (len(self.shape) - len(shape)) + shape
        return self._sum_keeping(tuple(np.flatnonzero(np.equal(padded, 1)))).reshape(shape)

    def _sum_keeping(self, axes: tuple[int, ...]) -> "Traced":
        y = self.program.new([1 if axis in axes else n for axis, n in enumerate(self.shape)])
        self.program.add(np.add.reduce, self.array, axes, None, y.array, True)
        return y


def _array(operand: Any) -> np.ndarray:
    """A number, an array or a real tensor is a constant of the program."""
    if isinstance(operand, Traced):
        return operand.array
    return np.array(operand.numpy() if isinstance(operand, paddle.Tensor) else operand, np.float32)


def through_numpy(function: Callable[[np.ndarray], np.ndarray], x: Any) -> Any:
    """``function`` of a tensor's values, shaped like it and with no gradient.

    A program calls it again on each run, so this is the way for a loss to draw random numbers.
    """
    if not isinstance(x, Traced):
        return device.tensor(function(x.numpy()))
    y = x.program.new(x.shape)
    x.program.add(lambda: np.copyto(y.array, function(x.array)))
    return y
