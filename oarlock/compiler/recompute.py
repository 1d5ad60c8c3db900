"""Lets a caller take gradients through a compiled result, by running the method again eagerly."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle.autograd import PyLayer

from oarlock.compiler import trees
from oarlock.compiler.program import Program


def with_gradients(result: Any, program: Program, eager: Callable[[], Any], noise: Any) -> Any:
    """``eager`` repeats the call as written. ``noise`` is Paddle's generator from before it."""
    leaves = [x for _, x in trees.leaves(result)]
    outputs = [leaves[index] for index in program.differentiable]
    attached = _Recomputed.apply(_Call(outputs, program, eager, noise), *program.parameters)
    new = dict(zip(map(id, outputs), attached, strict=True))
    return trees.mapped(lambda x: new.get(id(x), x), result)


class _Call:
    def __init__(self, outputs: list[Any], program: Program, eager: Any, noise: Any) -> None:
        self.outputs, self._eager, self._noise = outputs, eager, noise
        self._values = [x.numpy() for x in outputs]  # the caller may change those in place
        self._indices, self.parameters = program.differentiable, program.parameters

    def again(self) -> list[paddle.Tensor]:
        now = paddle.get_rng_state()
        paddle.set_rng_state(self._noise or now)
        try:
            leaves = [x for _, x in trees.leaves(self._eager())]
        finally:
            paddle.set_rng_state(now)
        outputs = [leaves[index] for index in self._indices]
        for old, new in zip(self._values, outputs, strict=True):
            if not np.allclose(
                old, new.numpy(), 1e-3, 1e-4 * np.abs(np.nan_to_num(old)).max(), True
            ):
                raise RuntimeError(
                    "backward() reached the result of a compiled method, whose weights, arguments "
                    "or settings have changed since. Mark that method @oarlock.eager, or use "
                    "`oarlock run --no-compile`."
                )
        return outputs


class _Recomputed(PyLayer):
    @staticmethod
    def forward(context: Any, call: _Call, *parameters: paddle.Tensor) -> tuple[Any, ...]:
        context.call = call
        context.set_materialize_grads(False)
        outputs, call.outputs = call.outputs, []  # they will hold the context, and so the call
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *grads: paddle.Tensor | None) -> tuple[Any, ...]:
        call = context.call
        with paddle.enable_grad():
            pairs = zip(call.again(), grads, strict=True)
            reached = [(x, grad) for x, grad in pairs if grad is not None and not x.stop_gradient]
        if not reached:
            return (None,) * len(call.parameters)
        outputs, given = map(list, zip(*reached, strict=True))
        return tuple(paddle.grad(outputs, call.parameters, given, allow_unused=True))
