"""Reads a program of Paddle's IR as a list of operators, and has Paddle differentiate it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import paddle
from paddle import _C_ops
from paddle.base import core

Value: Any = paddle.pir.Value  # stands for a tensor while a method is traced
_CPU = paddle.CPUPlace()
_NO_GRADIENT = ("full_like",)  # Paddle's IR says that its result has one, and eager Paddle does not


class Step(NamedTuple):
    """A custom operator. ``gradient(results, grads, wanted)`` returns the operands' gradients."""

    rule: Callable[..., Any]
    gradient: Callable[[list[Value], list[Value], list[bool]], Sequence[Value | None]] | None


@dataclass
class Operator:
    """An operand or a result is a value, a list of values, or None."""

    op: Any
    position: int
    name: str
    operands: list[Any]
    results: list[Any]
    step: Step | None = None

    def line(self) -> str:
        label = "".join(self.op.attrs().get("op_callstack", [])[:1])  # '  File "LINE", line 0'
        return label.partition('"')[2].rpartition('"')[0]


def flat(items: Sequence[Any]) -> Iterator[Value]:
    for item in items:
        yield from flat(item) if isinstance(item, list) else [] if item is None else [item]


def snapshot(x: Any) -> Any:
    """Another handle on a value, or a list of them. A change in place rebinds only the first."""
    if isinstance(x, list):
        return [*map(snapshot, x)]
    return None if x is None else x.get_defining_op().result(x.index())


class Block:
    """The operators traced so far."""

    def __init__(self, program: Any) -> None:
        self._program = program  # kept alive here: its values point into it without owning it
        self._block, self._read = program.global_block(), 0
        self._operators: list[Operator] = []
        self._steps: dict[int, Operator] = {}
        self._lists: dict[int, list[Value]] = {}
        # (position, value) of each stop_gradient change.
        self._flags: dict[int, list[tuple[int, bool]]] = {}
        #: The positions of the operators that compute gradients.
        self.backward_spans: list[range] = []

    def __len__(self) -> int:
        return len(self._block)

    def placeholder(self, shape: Sequence[int], dtype: Any) -> Value:
        return _C_ops.data("", [*shape], dtype, _CPU)

    def add(
        self, step: Step, operands: Sequence[Any], shapes: Sequence[Sequence[int]]
    ) -> list[Value]:
        position, operands = len(self._block), snapshot([*operands])
        results = [self.placeholder(shape, paddle.float32) for shape in shapes or [[]]]
        op = results[0].get_defining_op()
        self._steps[position] = Operator(op, position, "a step", operands, snapshot(results), step)
        if step.gradient and paddle.is_grad_enabled():
            stops = all(value.stop_gradient for value in flat(operands))
            for value in results:
                value.stop_gradient = stops
        return results

    def note_flag(self, value: Value, stops: bool) -> None:
        """Records a change of ``stop_gradient``. Call it before the flag is set."""
        history = self._flags.setdefault(value.hash(), [(0, value.stop_gradient)])
        history.append((len(self._block), stops))

    def _passes_gradient(self, value: Value, position: int) -> bool:
        history = self._flags.get(value.hash())
        stops = [x for at, x in history if at <= position][-1] if history else value.stop_gradient
        return not stops

    def operators(self) -> list[Operator]:
        """The operators so far. Paddle's ``combine`` and ``split`` ops become Python lists."""
        ops = self._block.ops
        for position, op in enumerate(ops[self._read :], self._read):
            name = op.name()
            operands = [x if x.initialized() else None for x in op.operands_source()]
            if position in self._steps:
                self._operators.append(self._steps[position])
            elif name == "builtin.combine":
                self._lists[op.result(0).hash()] = operands
            elif name == "builtin.split":
                self._lists[op.operand_source(0).hash()][:] = [
                    x if x.initialized() else None for x in op.results()
                ]
            elif name != "pd_op.data":
                operands = [x if x is None else self._lists.get(x.hash(), x) for x in operands]
                results = [self._unpacked(x) if x.initialized() else None for x in op.results()]
                name = name.partition(".")[2]
                self._operators.append(Operator(op, position, name, operands, results))
        self._read = len(ops)
        return self._operators

    def _unpacked(self, result: Value) -> Any:
        return self._lists.setdefault(result.hash(), []) if result.is_combine() else result

    def history(self, value: Value) -> set[int]:
        """The hashes of the values that a gradient of ``value`` would reach, with its own."""
        reached = set() if value.stop_gradient or not _is_float(value) else {value.hash()}
        for operator in reversed(self.operators() if reached else []):
            if operator.name in _NO_GRADIENT:
                reached -= {x.hash() for x in flat(operator.results)}
            elif any(x.hash() in reached for x in flat(operator.results)):
                reached.update(
                    x.hash()
                    for x in flat(operator.operands)
                    if _is_float(x) and self._passes_gradient(x, operator.position)
                )
        return reached

    def gradients(self, loss: Value, sources: Sequence[Value]) -> list[Value | None]:
        """Reverse-mode autodiff from ``loss`` to ``sources``, using Paddle's per-operator VJPs."""
        first = len(self)
        grads = self._gradients(loss, sources)
        self.backward_spans.append(range(first, len(self)))
        return grads

    def _gradients(self, loss: Value, sources: Sequence[Value]) -> list[Value | None]:
        reached, path = {source.hash() for source in sources}, []
        for operator in self.operators():
            wanted = {
                x.hash()
                for x in flat(operator.operands)
                if x.hash() in reached and self._passes_gradient(x, operator.position)
            }
            if wanted:
                reached.update(x.hash() for x in flat(operator.results))
                path.append((operator, wanted))

        with paddle.no_grad():
            parts = {loss.hash(): [] if loss.stop_gradient else [_full_like(loss, 1)]}

            def total(value: Value) -> Value | None:
                own = parts.get(value.hash())
                if own and len(own) > 1:
                    own[:] = [_C_ops.add_n(own)]
                return own[0] if own else None

            for operator, wanted in reversed(path):
                if any(parts.get(x.hash()) for x in flat(operator.results)):
                    for value, grad in _pull(operator, wanted, total):
                        if grad is not None and grad.initialized() and value.hash() in wanted:
                            parts.setdefault(value.hash(), []).append(grad)
            return [total(source) for source in sources]


def _is_float(value: Value) -> bool:
    return value.is_dense_tensor_type() and "FLOAT" in value.dtype.name


def _full_like(value: Value, number: float) -> Value:
    return _C_ops.full_like(value, number, paddle.float32, _CPU)


def _pull(
    operator: Operator, wanted: set[int], total: Callable[[Value], Value | None]
) -> Iterator[tuple[Value, Value | None]]:
    """Backpropagates through one operator. Yields (operand, gradient) pairs."""

    def grad_of(result: Value) -> Value:
        grad = total(result) if result.initialized() else result
        return _full_like(result, 0) if grad is None else grad

    op, step = operator.op, operator.step
    if step is not None and step.gradient is not None:
        operands = [*flat(operator.operands)]
        flags = [x.hash() in wanted for x in operands]
        grads = step.gradient(operator.results, [*map(grad_of, operator.results)], flags)
        yield from zip(operands, grads, strict=True)
        return
    if step is not None or not core.has_vjp(op):
        return
    operands, results = (
        [x if isinstance(x, list) else [raw] for x, raw in zip(ours, raws, strict=True)]
        for ours, raws in (
            (operator.operands, op.operands_source()),
            (operator.results, op.results()),
        )
    )
    smooth = [x for x, has in zip(operands, op.get_input_grad_semantics(), strict=True) if has]
    stops = [[not (x.initialized() and x.hash() in wanted) for x in group] for group in smooth]
    result_grads = [[*map(grad_of, group)] for group in results]
    for group, grads in zip(
        smooth, core.call_vjp(op, operands, results, result_grads, stops), strict=False
    ):
        yield from ((x, grad) for x, grad in zip(group, grads, strict=False) if x.initialized())
