"""Generates a program's Python wrapper as one straight-line function, like ``dataclasses``.

For ``self.count += 1; return loss / self.count`` it is, with each ``c`` a constant:

    def call(program, tensors, numbers, wrap):
        try:
            v0 = c0[c1]
            if type(v0) is not c2: return NO_FIT
            v2 = v0 + c3
            ...
        except (LookupError, ArithmeticError): return NO_FIT
        if not program.run(tensors): return NO_FIT
        c0[c1] = v2
        return wrap(program.results[0], c4)
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from oarlock.backend.ir import Value
from oarlock.compiler import operations
from oarlock.compiler.attributes import PLAIN, Slot
from oarlock.compiler.graph import View
from oarlock.compiler.graph_break import NO_FIT, GraphBreak
from oarlock.compiler.numbers import Number
from oarlock.compiler.trace import OnHost, Trace

_SIGNS: dict[Any, str] = {operator.add: "+", operator.sub: "-", operator.mul: "*"}
_SIGNS |= {operator.truediv: "/", operator.pow: "**", operator.mod: "%", operator.eq: "=="}


class Codegen:
    """Builds ``call``, the wrapper of one traced method.

    ``slots`` hold the tape inputs that are not arguments. ``written`` are the slots it assigned.

    ``results`` are the views that the program must compute.
    """

    def __init__(self, trace: Trace, slots: list[Slot], written: list[Slot], returned: Any) -> None:
        self._trace, self.has_gradient = trace, False
        self.results: list[View] = []
        self._names: dict[str, Any] = {"NO_FIT": NO_FIT}
        self._moving = {*trace.tape.inputs, *(step[0] for step in trace.tape.steps)}
        result = self._expression(returned, "returns")
        lines = [
            "try:",
            *(f" {line}" for line in self._replay(slots)),
            # An attribute is gone, or these numbers would have taken another path.
            "except (LookupError, ArithmeticError): return NO_FIT",
            *self._number_stores(),
            "if not program.run(tensors): return NO_FIT",
            *(self._assignment(slot) for slot in written),
            f"return {result}",
        ]
        source = "\n ".join(["def call(program, tensors, numbers, wrap):", *lines])
        exec(compile(source, "<a compiled method>", "exec"), self._names)
        self.call: Callable[..., Any] = self._names.pop("call")

    def _replay(self, slots: list[Slot]) -> list[str]:
        """Source lines that replay the tape, checking each condition as soon as it is computed."""
        tape, lines = self._trace.tape, ["pass"]
        sources = [f"numbers[{index}]" for index in range(len(tape.inputs) - len(slots))]
        values = dict(zip(tape.inputs, [*sources, *map(self._item, slots)], strict=True))
        inputs, conditions = {*tape.inputs}, {*tape.conditions}
        for result, function, *operands in tape.steps:
            x, y = map(self._number, operands)
            sign = _SIGNS.get(function)
            values[result] = f"{x} {sign} {y}" if sign else f"{self._constant(function)}({x}, {y})"
        for index, value in sorted(values.items()):
            lines.append(f"v{index} = {value}")
            if index in inputs:
                kind = self._constant(type(tape.values[index]))
                lines.append(f"if type(v{index}) is not {kind}: return NO_FIT")
            if index in conditions:
                traced = self._constant(tape.values[index])
                lines.append(f"if v{index} != {traced}: return NO_FIT")
        return lines

    def _number_stores(self) -> list[str]:
        """Writes fixed numbers to the program's memory. Returns lines that write the others."""
        memory, lines = self._trace.number_memory.numpy().data, []
        for at, index in enumerate(self._trace.number_places):
            if index in self._moving:
                lines.append(f"{self._constant(memory)}[{at}] = v{index}")
            else:
                memory[at] = self._trace.tape.values[index]
        return lines

    def _assignment(self, slot: Slot) -> str:
        value = self._expression(slot.value, f"sets {slot.key!r} to", "program.as_tensor")
        return f"{self._item(slot)} = {value}"

    def _expression(self, x: Any, verb: str, wrap: str = "wrap") -> str:
        """Source for an expression that rebuilds the traced value ``x`` from a run's results."""
        if type(x) is Number:
            return self._number(x.index)
        if isinstance(x, PLAIN):
            return self._constant(x)
        if type(x) is OnHost:
            array, dtype = self._result(x.value)
            return f"{self._constant(x.convert)}({array}.astype({dtype}))"
        if isinstance(x, Value):
            self.has_gradient |= paddle.is_grad_enabled() and not x.stop_gradient
            return f"{wrap}({', '.join(self._result(x))})"
        if type(x) is dict:
            items = (f"{self._constant(key)}: {self._expression(x[key], verb, wrap)}" for key in x)
            return f"{{{', '.join(items)}}}"
        if type(x) is not list and not isinstance(x, tuple):
            raise GraphBreak(f"it {verb} a {type(x).__name__}, and not tensors or numbers")
        parts = "".join(f"{self._expression(part, verb, wrap)}, " for part in x)
        if type(x) in (list, tuple):
            return f"[{parts}]" if type(x) is list else f"({parts})"
        # A subclass's constructor ran in the trace, so it must not run again.
        made = f"tuple.__new__({self._constant(type(x))}, ({parts}))"
        if not (attributes := getattr(x, "__dict__", None)):
            return made
        name = f"t{len(self._names)}"
        given = self._expression(attributes, verb, wrap)
        return f"(setattr({name} := {made}, '__dict__', {given}) or {name})"

    def _result(self, value: Value) -> tuple[str, str]:
        self.results.append(operations.padded(self._trace.views[value.hash()]))
        dtype = self._constant(np.dtype(value.dtype.name.lower()))
        return f"program.results[{len(self.results) - 1}]", dtype

    def _item(self, slot: Slot) -> str:
        return f"{self._constant(slot.holder)}[{self._constant(slot.key)}]"

    def _number(self, index: int) -> str:
        is_moving = index in self._moving
        return f"v{index}" if is_moving else self._constant(self._trace.tape.values[index])

    def _constant(self, value: Any) -> str:
        """Binds ``value`` to a generated name, so that user text never enters the source."""
        self._names[name := f"c{len(self._names)}"] = value
        return name
