"""A stack of ReLU networks as one differentiable Paddle operation."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import paddle
from paddle.autograd import PyLayer

from oarlock.backend import crew, device, threads
from oarlock.backend.opaque import Opaque
from oarlock.backend.private import once_differentiable
from oarlock.kernels import dense_cpu, loop, sparse
from oarlock.kernels.dense_cpu import BLOCK
from oarlock.kernels.loop import Shared
from oarlock.kernels.native import ALIGNMENT, addresses, aligned

PASS_WORK = 2**19  # the multiply-adds that are worth a thread

# For each member, the pieces of its input in order: (which source, which of its columns).
Wiring = Sequence[Sequence[tuple[int, slice]]]


class Layout(Opaque):
    """Which columns each member of a stack reads and writes, and which set of weights it uses."""

    def __init__(
        self,
        source_widths: Sequence[int],
        wiring: Wiring,
        hidden: Sequence[int],
        outputs: Sequence[int],
        weight_sets: Sequence[int],
        follows_relu: bool = False,
    ) -> None:
        self.follows_relu = follows_relu
        wires: list[list[int]] = []
        inputs = [0] * len(wiring)
        for member, pieces in enumerate(wiring):
            for source, columns in pieces:
                start, stop, _ = columns.indices(source_widths[source])
                if wires and wires[-1][:2] == [member, source] and sum(wires[-1][2:4]) == start:
                    wires[-1][3] += stop - start  # merge adjacent columns into one copy
                elif stop > start:
                    wires.append([member, source, start, stop - start, inputs[member]])
                inputs[member] += stop - start
        out_columns = [0, *accumulate(outputs)]
        self.source_widths = list(source_widths)
        self.out_width = out_columns.pop()
        self.wires = np.array(wires, np.int64).reshape(-1, 5)
        self.members = np.column_stack([weight_sets, inputs, outputs, out_columns]).astype(np.int64)
        self.widths = np.array([max(inputs), *hidden, max(outputs)], np.int64)
        self._taped = int(self.widths[:-1].sum())  # floats on a tape, for a row of one member
        self._work = len(wiring) * int(self.widths[:-1] @ self.widths[1:])  # for a row of all
        self.workspace = sparse.workspace_size(max(BLOCK, int(self.widths.max())))
        sets = max(weight_sets) + 1
        self.shapes = [
            shape
            for fan_in, fan_out in pairwise(self.widths.tolist())
            for shape in ([sets, fan_in, fan_out], [sets, fan_out])
        ]

    def parts(self, batch: int) -> int:
        """How many threads share a pass."""
        return crew.parts(min(batch * self._work, batch // 16 * PASS_WORK), PASS_WORK)

    def tape_size(self, batch: int, keep: bool) -> int:
        """Floats for every layer's inputs: of all rows if ``keep``, else of a block a thread."""
        blocks = threads.count() if self.parts(batch) > 1 else 1
        return self._taped * (len(self.members) * batch if keep else blocks * min(batch, BLOCK))

    def grads_size(self, batch: int) -> int:
        return self.tape_size(batch, keep=self.parts(batch) > 1)

    def forward(self, batch: int, keep: bool, places: Sequence[Any], rest: Any) -> list[list[Any]]:
        """Instructions. ``places`` are the output, the tape and the threads' workspace."""
        (output, tape, workspace), parts = places, self.parts(batch)
        given = self._arguments(batch, (output, tape, keep, 0, workspace), rest)
        return [[Shared(dense_cpu.forward, parts), *given]]

    def backward(self, batch: int, places: Sequence[Any], rest: Any) -> list[list[Any]]:
        """``places`` are the output's gradient, the tape, one for gradients, and the workspace."""
        (grad, tape, *room), parts = places, self.parts(batch)
        tasks = [parts, parts * (len(self.widths) - 1) * self.shapes[0][0]][: 1 + (parts > 1)]
        return [
            [
                Shared(dense_cpu.backward, count),
                *self._arguments(batch, (grad, tape, keep, *room), rest),
            ]
            for count, keep in zip(tasks, (True, False), strict=False)
        ]

    def _arguments(self, batch: int, places: Sequence[Any], rest: Sequence[Any]) -> list[Any]:
        tables = self.members, self.wires, self.widths
        sizes = [
            self.workspace,
            self.parts(batch),
            self._taped,
            not self.follows_relu,
            *map(len, tables),
        ]
        fixed = np.concatenate(tables, axis=None).tolist()
        return [batch, *places, *sizes, *fixed, *rest, *self.source_widths]

    def check(self, parameters: Sequence[paddle.Tensor], sources: Sequence[paddle.Tensor]) -> None:
        shapes = [source.shape for source in sources]
        if not shapes[0] or shapes != [[shapes[0][0], width] for width in self.source_widths]:
            expected = ", ".join(f"[batch, {width}]" for width in self.source_widths)
            got = ", ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"This network takes inputs shaped {expected}, but got {got}.")
        if [parameter.shape for parameter in parameters] != self.shapes:
            raise ValueError(f"This network's parameters must be shaped {self.shapes}.")


def stacked_mlp(
    layout: Layout, parameters: Sequence[paddle.Tensor], sources: Sequence[paddle.Tensor]
) -> paddle.Tensor:
    """Every member's outputs side by side, [batch, outputs], from sources [batch, width]."""
    tensors = (*sources, *parameters)
    if paddle.is_grad_enabled() and not all(tensor.stop_gradient for tensor in tensors):
        return once_differentiable(_Tuned.apply(layout, *tensors))
    return _forward(layout, tensors, keep=False)[0]


def _floats(count: int) -> np.ndarray:
    return np.empty(count + ALIGNMENT, np.float32)


def _workspace(layout: Layout) -> np.ndarray:
    return _floats(layout.workspace * threads.count())


def _run(instructions: list[list[Any]]) -> None:
    board = crew.wake(threads.count() if any(map(loop.is_shared, instructions)) else 1)
    loop.run(loop.assembled(instructions, int), board)


def _forward(
    layout: Layout, tensors: Sequence[paddle.Tensor], keep: bool
) -> tuple[paddle.Tensor, np.ndarray]:
    """Returns the output, and the layer inputs saved for the backward pass (the tape)."""
    count, batch = len(layout.source_widths), tensors[0].shape[0]
    output = device.empty([batch, layout.out_width])
    tape, workspace = _floats(layout.tape_size(batch, keep)), _workspace(layout)
    places = output.data_ptr(), aligned(tape), aligned(workspace)
    _run(layout.forward(batch, keep, places, addresses([*tensors[count:], *tensors[:count]])))
    return output, tape


class _Tuned(PyLayer):
    @staticmethod
    def forward(context: Any, layout: Layout, *tensors: paddle.Tensor) -> paddle.Tensor:
        output, context.tape = _forward(layout, tensors, keep=True)
        context.layout = layout
        context.parameters = tensors[len(layout.source_widths) :]
        context.wanted = [None if tensor.stop_gradient else tensor.shape for tensor in tensors]
        return output

    @staticmethod
    def backward(context: Any, output_grad: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        layout, output_grad = context.layout, output_grad.contiguous()
        grads = tuple(shape and device.zeros(shape) for shape in context.wanted)
        where = [0 if grad is None else grad.data_ptr() for grad in grads]
        count, batch = len(layout.source_widths), output_grad.shape[0]
        room = _floats(layout.grads_size(batch)), _workspace(layout)
        places = output_grad.data_ptr(), *map(aligned, (context.tape, *room))
        rest = [*addresses(context.parameters), *where[count:], *where[:count]]
        _run(layout.backward(batch, places, rest))
        return grads
