"""Follows each parameter's ``.grad`` through a trace, and leaves it as eager Paddle would."""

import paddle

from oarlock.backend.ir import Value
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.trace import Trace, paused


def global_norm(grads: list[Value]) -> Value:
    """The L2 norm of all their values together."""
    return paddle.add_n([(grad * grad).sum() for grad in grads]).sqrt()


class Gradient:
    """One parameter's. It is written to memory only when the method reads it, and at the end."""

    def __init__(self, trace: Trace, parameter: paddle.Tensor, spare: dict[int, paddle.Tensor]):
        self._trace, self.parameter, self._spare = trace, parameter, spare
        #: The tensor in which the program keeps it, if it needs one.
        self.memory: paddle.Tensor | None = None
        #: Whether there was one when the call began, if the program depends on that.
        self.existed: bool | None = None
        self._exists: bool | None = None  # None is as it was when the call began
        self._pending: Value | None = None
        self._is_zero = False

    @property
    def keeps_existing(self) -> bool:
        """Whether the next call will find what this one depends on."""
        return self.existed in (None, self._exists)

    def add(self, grad: Value) -> None:
        """A missing gradient counts as zeros here, so this does not depend on ``existed``."""
        with paddle.no_grad():
            self.set(grad if self._is_zero else self._now() + grad)

    def set(self, grad: Value) -> None:
        self._pending, self._is_zero, self._exists = grad, False, True

    def clear(self, set_to_zero: bool) -> None:
        self._pending, self._is_zero = None, True
        if not set_to_zero:
            self._exists = False

    def value(self) -> Value | None:
        if self._exists is None:
            self._exists = self.existed = self.parameter.grad is not None
        return self._now() if self._exists else None

    def tensor(self) -> Value | None:
        """``parameter.grad``, which the method may change in place."""
        if (value := self.value()) is None:
            return None
        if self._is_zero or self._pending is not None:
            self._trace.store(self._stored(), value)
            self._pending, self._is_zero = None, False
        return self._stored()

    def finish(self) -> None:
        self.tensor()
        if not self._exists and self.existed is not False:
            self._trace.afterwards.append((paddle.Tensor.clear_gradient, self.parameter, False))

    def _now(self) -> Value:
        if self._is_zero:
            return paddle.zeros(self.parameter.shape, "float32")
        return self._stored() if self._pending is None else self._pending

    def _stored(self) -> Value:
        if self.memory is None:
            memory = self._spare.get(id(self.parameter))
            if memory is None or memory.shape != self.parameter.shape:
                with paused():
                    memory = paddle.zeros(self.parameter.shape, "float32")
            self.memory = self._spare[id(self.parameter)] = memory
        return self._trace.held(self.memory)


class Gradients:
    """``spare`` is shared by an object's programs, so that each gradient keeps its address."""

    def __init__(self, trace: Trace, spare: dict[int, paddle.Tensor]) -> None:
        self._trace, self._spare = trace, spare
        self.touched: dict[int, Gradient] = {}

    def of(self, parameter: Value) -> Gradient:
        if (tensor := self._trace.tensor_of(parameter)) is None:
            raise GraphBreak("it uses the .grad of a tensor that is not a parameter")
        if id(tensor) not in self.touched:
            self.touched[id(tensor)] = Gradient(self._trace, tensor, self._spare)
        return self.touched[id(tensor)]

    def backward(self, loss: Value, retain_graph: bool) -> None:
        sources = self._trace.parameters_behind(loss)
        grads = self._trace.gradients(loss, sources, retain_graph)
        for source, grad in zip(sources, grads, strict=True):
            if grad is not None:
                self.of(source).add(grad)

    def finish(self) -> None:
        for gradient in self.touched.values():
            gradient.finish()
