"""Lets a caller take gradients through a compiled result, by running the method again eagerly."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle.autograd import PyLayer

from oarlock.compiler import trees
from oarlock.compiler.graph_break import NO_FIT
from oarlock.compiler.program import Program

#: Two functions that repeat the call: by its program, and as written.
Repeats = tuple[Callable[[], Any], Callable[[], Any]]


def with_gradients(result: Any, program: Program, repeats: Repeats, noise: Any) -> Any:
    """``noise`` is the state of Paddle's generator from before the call."""
    leaves = [x for _, x in trees.leaves(result)]
    outputs = [leaves[index] for index in program.differentiable]
    attached = _Recomputed.apply(_Call(outputs, program, repeats, noise), *program.parameters)
    new = dict(zip(map(id, outputs), attached, strict=True))
    return trees.mapped(lambda x: new.get(id(x), x), result)


class _Call:
    def __init__(self, outputs: list[Any], program: Program, repeats: Repeats, noise: Any) -> None:
        self.outputs, self._repeats, self._noise = outputs, repeats, noise
        self._values = [x.numpy() for x in outputs]  # the caller may change those in place
        self._indices, self.parameters = program.differentiable, program.parameters

    def again(self) -> list[paddle.Tensor]:
        """The eager results. The program's own must be as they were, to the bit."""
        compiled, eager = self._repeats
        now = self._repeated(compiled)
        same = (np.array_equal(old, new.numpy(), True) for old, new in zip(self._values, now))  # noqa: B905
        if not (now and all(same)):
            raise RuntimeError(
                "backward() reached the result of a compiled method, whose weights, arguments or "
                "settings have changed since. Mark that method @oarlock.eager, or use "
                "`oarlock run --no-compile`."
            )
        return self._repeated(eager)

    def _repeated(self, repeat: Callable[[], Any]) -> list[paddle.Tensor]:
        now = paddle.get_rng_state()
        paddle.set_rng_state(self._noise or now)
        try:
            result = repeat()
        finally:
            paddle.set_rng_state(now)
        leaves = [x for _, x in trees.leaves(result)]
        return [] if result is NO_FIT else [leaves[index] for index in self._indices]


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
