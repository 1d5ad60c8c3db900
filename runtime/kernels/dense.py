"""A stack of ReLU networks as one differentiable Paddle operation."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import paddle
from paddle.autograd import PyLayer

from oarlock import device, threads
from oarlock.kernels import dense_cpu, sparse
from oarlock.kernels.native import ALIGNMENT, addresses, is_plain, once_differentiable
from oarlock.kernels.traced import Traced

# For each member, the pieces of its input in order: (which source, which of its columns).
Wiring = Sequence[Sequence[tuple[int, slice]]]


class Layout:
    """Which columns each member of a stack reads and writes, and which set of weights it uses."""

    def __init__(
        self,
        source_widths: Sequence[int],
        wiring: Wiring,
        hidden: Sequence[int],
        outputs: Sequence[int],
        weight_sets: Sequence[int],
    ) -> None:
        wires: list[list[int]] = []
        inputs = [0] * len(wiring)
        for member, pieces in enumerate(wiring):
            for source, columns in pieces:
                start, stop, _ = columns.indices(source_widths[source])
                if wires and wires[-1][:2] == [member, source] and sum(wires[-1][2:4]) == start:
                    wires[-1][3] += stop - start  # neighbours move in one copy
                elif stop > start:
                    wires.append([member, source, start, stop - start, inputs[member]])
                inputs[member] += stop - start
        out_columns = [0, *accumulate(outputs)]
        self.source_widths = list(source_widths)
        self.out_width = out_columns.pop()
        self.wires = np.array(wires, np.int64).reshape(-1, 5)
        self.members = np.column_stack([weight_sets, inputs, outputs, out_columns]).astype(np.int64)
        self.widths = np.array([max(inputs), *hidden, max(outputs)], np.int64)
        self.taped = int(self.widths[:-1].sum())
        self.scratch = 2 * dense_cpu.BLOCK * int(self.widths[1:].max())
        self.workspace = sparse.workspace_size(max(dense_cpu.BLOCK, int(self.widths.max())))
        sets = max(weight_sets) + 1
        self.shapes = [
            shape
            for fan_in, fan_out in pairwise(self.widths.tolist())
            for shape in ([sets, fan_in, fan_out], [sets, fan_out])
        ]

        # The same in the form that stock operators take. Padding reads a last column of zeros.
        source_starts = [0, *accumulate(source_widths)]
        self.gather_in = np.full((len(wiring), max(inputs)), source_starts[-1], np.int64)
        for member, source, start, count, fed in wires:
            first = source_starts[source] + start
            self.gather_in[member, fed : fed + count] = np.arange(first, first + count)
        self.gather_out = np.concatenate(
            [member * max(outputs) + np.arange(count) for member, count in enumerate(outputs)]
        )


def stacked_mlp(
    layout: Layout, parameters: Sequence[paddle.Tensor], sources: Sequence[paddle.Tensor]
) -> paddle.Tensor:
    """Every member's outputs side by side, [batch, outputs], from sources [batch, width]."""
    if not paddle.in_dynamic_mode():
        return _plain(layout, parameters, sources)
    shapes = [source.shape for source in sources]
    if not shapes[0] or shapes != [[shapes[0][0], width] for width in layout.source_widths]:
        expected = ", ".join(f"[batch, {width}]" for width in layout.source_widths)
        got = ", ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"This network takes inputs shaped {expected}, but got {got}.")
    tensors = (*sources, *parameters)
    is_traced = isinstance(sources[0], Traced)
    if not (is_traced or (device.uses_kernels() and all(map(is_plain, tensors)))):
        return _stock(layout, parameters, sources)
    if [parameter.shape for parameter in parameters] != layout.shapes:
        raise ValueError(f"This network's parameters must be shaped {layout.shapes}.")
    if is_traced:
        return _record(layout, parameters, list(sources))
    if paddle.is_grad_enabled() and not all(tensor.stop_gradient for tensor in tensors):
        return once_differentiable(_Tuned.apply(layout, *tensors))
    return _forward(layout, tensors, keep=False)[0]


def _stock(
    layout: Layout, parameters: Sequence[paddle.Tensor], sources: Sequence[paddle.Tensor]
) -> paddle.Tensor:
    batch, (members, inputs) = sources[0].shape[0], layout.gather_in.shape
    dtype = parameters[0].dtype
    columns = [source if source.dtype == dtype else source.astype(dtype) for source in sources]
    joint = paddle.concat([*columns, paddle.zeros([batch, 1], dtype)], axis=1)
    x = joint.index_select(paddle.to_tensor(layout.gather_in.ravel()), axis=1)
    x = x.reshape([batch, members, inputs]).transpose([1, 0, 2])  # [members, batch, inputs]
    sets = paddle.to_tensor(layout.members[:, 0].copy())
    for layer, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        x = paddle.nn.functional.relu(x) if layer else x
        x = paddle.bmm(x, weight.index_select(sets)) + bias.index_select(sets).unsqueeze(1)
    padded = x.transpose([1, 0, 2]).flatten(1)
    return padded.index_select(paddle.to_tensor(layout.gather_out), axis=1)


def _plain(
    layout: Layout, parameters: Sequence[paddle.Tensor], sources: Sequence[paddle.Tensor]
) -> paddle.Tensor:
    """Member by member, in operators that any exported graph can hold, at any batch size."""
    outputs, wires = [], layout.wires.tolist()
    parameters = [*map(paddle.assign, parameters)]  # indexing a real tensor here would crash Paddle
    for member, (weights, inputs, count, _) in enumerate(layout.members.tolist()):
        pieces = [sources[s][:, first : first + n] for m, s, first, n, _ in wires if m == member]
        x = paddle.concat(pieces, axis=1) if len(pieces) > 1 else pieces[0]
        for layer, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
            x = (
                paddle.nn.functional.relu(x) @ weight[weights]
                if layer
                else x @ weight[weights][:inputs]
            )
            x = x + bias[weights]
        outputs.append(x[:, :count])
    return paddle.concat(outputs, axis=1) if len(outputs) > 1 else outputs[0]


def _forward_call(
    layout: Layout, tensors: Sequence[Any], output: Any, keep: bool
) -> tuple[Callable[[], None], np.ndarray]:
    """The kernel with its arguments, and the tape that it will write."""
    count, batch = len(layout.source_widths), tensors[0].shape[0]
    rows = len(layout.members) * batch if keep else min(batch, dense_cpu.BLOCK)
    tape = np.empty(rows * layout.taped + ALIGNMENT, np.float32)
    sources = np.array([[t.data_ptr() for t in tensors[:count]], layout.source_widths], np.int64)
    tables = (layout.members, layout.wires, layout.widths, addresses(tensors[count:]), sources)
    settings = (keep, threads.count() == 1, np.empty(layout.workspace, np.float32))
    return partial(dense_cpu.forward, *tables, batch, output.data_ptr(), tape, *settings), tape


def _backward_call(
    layout: Layout, parameters: Sequence[Any], tape: np.ndarray, output_grad: Any, where: list[int]
) -> Callable[[], None]:
    """``where`` has the address of each source's and parameter's gradient, or 0 for none."""
    count = len(layout.source_widths)
    return partial(
        dense_cpu.backward,
        layout.members,
        layout.wires,
        layout.widths,
        addresses(parameters),
        np.array(where[count:], np.int64),
        np.array([where[:count], layout.source_widths], np.int64),
        output_grad.shape[0],
        output_grad.data_ptr(),
        tape,
        np.empty(layout.scratch + ALIGNMENT, np.float32),
        threads.count() == 1,
        np.empty(layout.workspace, np.float32),
    )


def _forward(
    layout: Layout, tensors: Sequence[paddle.Tensor], keep: bool
) -> tuple[paddle.Tensor, np.ndarray]:
    output = device.empty([tensors[0].shape[0], layout.out_width])
    call, tape = _forward_call(layout, tensors, output, keep)
    call()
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
        output_grad = output_grad.contiguous()
        grads = tuple(shape and device.zeros(shape) for shape in context.wanted)
        where = [0 if grad is None else grad.data_ptr() for grad in grads]
        _backward_call(context.layout, context.parameters, context.tape, output_grad, where)()
        return grads


def _record(layout: Layout, parameters: Sequence[paddle.Tensor], sources: list[Traced]) -> Traced:
    program = sources[0].program
    program.rely_on(parameters)
    output = program.new([sources[0].shape[0], layout.out_width])
    trained = {id(parameter) for parameter in parameters if not parameter.stop_gradient}

    def pull(grad: Traced, wanted: dict[int, int]) -> list[tuple[Traced, Traced]]:
        grads = [program.zeros(x.shape) if x.parameters & wanted.keys() else None for x in sources]
        where = [0 if each is None else each.data_ptr() for each in grads]
        where += [wanted.get(id(p), 0) if id(p) in trained else 0 for p in parameters]
        program.add(_backward_call(layout, parameters, tape, program.hold(grad), where))
        return [(x, each) for x, each in zip(sources, grads, strict=True) if each is not None]

    output.depends(trained.union(*(source.parameters for source in sources)), pull)
    held = [*map(program.hold, sources), *parameters]
    call, tape = _forward_call(layout, held, output, keep=bool(output.parameters))
    program.add(call)
    return output
