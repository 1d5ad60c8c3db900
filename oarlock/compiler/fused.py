"""Steps of a program that are fused by hand: optimisers, and Oarlock's own networks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from oarlock.backend import crew, threads
from oarlock.backend.ir import Value
from oarlock.compiler import operations as ops
from oarlock.compiler.graph import Call, Code, View, dense
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.trace import Trace, proving
from oarlock.kernels import conv, loop
from oarlock.kernels.dense import Layout


def _in_place(views: Sequence[View]) -> Sequence[View]:
    if not all(view.buffer.tensor is not None and view.is_whole for view in views):
        raise GraphBreak("it updates a tensor that is not contiguous float32")
    return views


def adam(
    trace: Trace,
    parameters: list[Value],
    grads: list[Value | None],
    moments: Value,
    sizes: Sequence[int],
    constants: list[Any],
) -> None:
    """``constants`` are those of ``update_cpu.adam``, followed by the maximum gradient norm."""

    def rule(
        parameters: list[View], grads: list[View | None], moments: View, constants: View
    ) -> None:
        _in_place([*parameters, moments])
        lists = [*parameters, *(0 if x is None else ops.contiguous(x) for x in grads), *sizes]
        given = moments, moments.shape[1], constants
        tasks = crew.parts(moments.size // 2, loop.UPDATE_WORK)
        ops.effect(trace.graph, Code([[loop.Shared(loop.adam, tasks), *given, tasks, *lists]]))

    trace.step(rule, [parameters, grads, moments, trace.numbers(constants)])


def blend(trace: Trace, targets: Sequence[Value], sources: Sequence[Value], tau: Any) -> None:
    def rule(targets: list[View], sources: list[View], tau: View) -> None:
        lists = [*_in_place(targets), *map(ops.contiguous, sources), *(x.size for x in targets)]
        tasks = crew.parts(sum(x.size for x in targets), 2 * loop.UPDATE_WORK)
        ops.effect(trace.graph, Code([[loop.Shared(loop.blend, tasks), tau, tasks, *lists]]))

    trace.step(rule, [[*targets], [*sources], trace.numbers(tau)])


def _side_by_side(whole: View, shapes: Sequence[Sequence[int]]) -> list[View]:
    starts = np.cumsum([0, *(_rounded(math.prod(shape)) for shape in shapes)]).tolist()
    return [View(whole.buffer, (*s,), dense(s), at) for s, at in zip(shapes, starts, strict=False)]


def _rounded(size: int) -> int:
    """Rounds a count of floats up to whole cache lines."""
    return -(-size // 16) * 16


def stacked_mlp(
    trace: Trace, layout: Layout, parameters: list[Value], sources: list[Value]
) -> Value:
    graph, count, batch = trace.graph, len(sources), sources[0].shape[0]
    operands = [*sources, *parameters]
    keep = paddle.is_grad_enabled() and not all(x.stop_gradient for x in operands)
    taped = layout.tape_size(batch, keep)
    workspace = layout.workspace * (threads.count() if layout.parts(batch) > 1 else 1)

    def forward(*views: View) -> tuple[View, View]:
        inputs = [*map(ops.contiguous, views)]
        tape, output = graph.new([taped]), graph.new([batch, layout.out_width])
        places = output, tape, graph.new([workspace])
        code = layout.forward(batch, keep, places, [*inputs[count:], *inputs[:count]])
        output.buffer.work, tape.buffer.needs = Code(code), output.buffer
        return output, tape

    def gradient(results: list[Value], grads: list[Value], wanted: list[bool]) -> list[Any]:
        shapes = [x.shape for x, flag in zip(operands, wanted, strict=True) if flag]

        def backward(tape: View, grad: View, *weights: View) -> tuple[View, ...]:
            grad, *inputs = map(ops.contiguous, (grad, *weights))
            whole = graph.new([sum(_rounded(math.prod(shape)) for shape in shapes)])
            parts = iter(views := _side_by_side(whole, shapes))
            places = [next(parts) if flag else 0 for flag in wanted]
            room = graph.new([layout.grads_size(batch)]), graph.new([workspace])
            rest = [*inputs, *places[count:], *places[:count]]
            code = layout.backward(batch, (grad, tape, *room), rest)
            whole.buffer.work = Code([ops.copying(whole, graph.constant(0)), *code])
            return (*views,)

        values = iter(trace.step(backward, [results[1], grads[0], *parameters], shapes))
        return [next(values) if flag else None for flag in wanted]

    return trace.step(forward, operands, [[batch, layout.out_width], [taped]], gradient)[0]


def conv_net(
    trace: Trace,
    geometry: conv.Geometry,
    parameters: list[Value],
    frames: Value,
    mean: Value,
    scale: float,
    recording: conv.Recording | None,
) -> Value:
    """Runs as a Python call, outside the loop, because the convolutions use a thread pool."""
    learning = paddle.is_grad_enabled() and not all(x.stop_gradient for x in parameters)
    shape = [frames.shape[0], geometry.sizes[-1]]
    passes: list[conv.Pass] = []
    inputs: list[View] = []  # which the backward pass reads again

    def run(out: np.ndarray, frames: np.ndarray, mean: np.ndarray, *weights: np.ndarray) -> None:
        work = conv.Pass(geometry, weights, frames, mean, scale)
        out[...] = work.features(None if proving.get() else recording, learning)
        passes[:] = [work] * learning

    def gradient(results: list[Value], grads: list[Value], wanted: list[bool]) -> list[Any]:
        def backward(output: View, grad: View) -> tuple[View, ...]:
            whole = trace.graph.new([sum(_rounded(math.prod(s)) for s in geometry.shapes)])
            parts = _side_by_side(whole, geometry.shapes)
            whole.buffer.work = Call(
                lambda grad, *rest: passes[0].backward(grad, rest[: len(parts)]),
                (grad, *parts, output, *inputs),
            )
            return (*parts,)

        return [None, None, *trace.step(backward, [results[0], grads[0]], geometry.shapes)]

    def forward(*views: View) -> View:
        inputs[:] = [views[0], *map(ops.contiguous, views[1:])]
        return ops.call(run, shape, *inputs)

    return trace.step(forward, [frames, mean, *parameters], [shape], gradient)[0]
