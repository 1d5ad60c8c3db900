"""Generates a program's Python wrapper as one straight-line function.

For ``self.count += 1; return loss / self.count`` it is, with each ``c`` a constant:

    def generated(program, tensors, numbers):
        try:
            v0 = c0[c1]
            if type(v0) is not c2: return NO_FIT
            v2 = v0 + c3
            ...
        except (LookupError, ArithmeticError, ValueError): return NO_FIT
        if not program.run(tensors): return NO_FIT
        t0 = program.as_tensor(program.results[0], c4, True)
        c0[c1] = v2
        return t0
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.backend.ir import Value
from oarlock.compiler import operations, trees
from oarlock.compiler.allowed import is_constant
from oarlock.compiler.graph import EXACT, View
from oarlock.compiler.graph_break import NO_FIT, GraphBreak
from oarlock.compiler.numbers import Number, is_number
from oarlock.compiler.on_host import OnHost
from oarlock.compiler.proxies import Proxies
from oarlock.compiler.slots import Slot
from oarlock.compiler.source import Source

_SIGNS: dict[Any, str] = {operator.add: "+", operator.sub: "-", operator.mul: "*"}
_SIGNS |= {operator.truediv: "/", operator.pow: "**", operator.mod: "%", operator.eq: "=="}


class Codegen:
    """Builds ``call``, the wrapper of one traced method. ``written`` are the slots it assigned.

    ``results`` are the views that the program must compute, and ``values`` their traced values.
    """

    def __init__(
        self, proxies: Proxies, written: list[Slot], returned: Any, as_arrays: bool
    ) -> None:
        self._proxies, self._trace, self._source = proxies, proxies.trace, Source()
        self._constant, tape = self._source.constant, proxies.trace.tape
        self.results: list[View] = []
        self.values: list[Value] = []
        self.holders: list[Any] = []  # of each slot that `call` reads or assigns
        self._moving = {*tape.inputs, *(step[0] for step in tape.steps)}
        self._no_fit = f"return {self._constant(NO_FIT)}"
        self._shares_arguments = not as_arrays  # the caller still holds them
        self._names: dict[Any, str] = {}  # of the tensors that it gives or assigns
        self._made: list[str] = []  # the lines that define those names
        self._returns_arrays_alone = as_arrays
        result = self._expression(returned, "returns", as_arrays)
        gives_arrays = self._returns_arrays_alone
        assignments = [*map(self._assignment, written)]
        numbers = [
            "try:",
            *(f" {line}" for line in self._replay(proxies.number_slots)),
            # An attribute is gone, or these numbers would have taken another path.
            f"except (LookupError, ArithmeticError, ValueError): {self._no_fit}",
            *self._number_stores(),
        ]
        lines = [
            *numbers,
            f"if not program.run(tensors): {self._no_fit}",
            *self._made,
            *assignments,
            *(self._call(f, *map(self._constant, given)) for f, *given in self._trace.afterwards),
            f"return {result}",
        ]
        self.call: Callable[..., Any] = self._source.function("program, tensors, numbers", lines)
        #: Whether the Python can run apart from the loop, as ``advance`` and then ``returned``.
        self.is_separable = gives_arrays and not (self._made or self._trace.afterwards)
        self.is_separable &= all(is_number(x.value) or type(x.value) is Number for x in written)
        self.is_constant = not (self._moving or written)
        self.advance = self._source.function("numbers", [*numbers, *assignments])
        own = result.replace("program.results", "results")
        self.returned = self._source.function("results", [f"return {own}"])

    def _replay(self, slots: list[Slot]) -> list[str]:
        """Source lines that replay the tape, checking each condition as soon as it is computed."""
        tape, lines = self._trace.tape, ["pass"]
        sources = [f"numbers[{index}]" for index in range(len(tape.inputs) - len(slots))]
        values = dict(zip(tape.inputs, [*sources, *map(self._item, slots)], strict=True))
        inputs, conditions = {*tape.inputs}, {*tape.conditions}
        for result, function, *operands in tape.steps:
            x, y = map(self._number, operands)
            sign = _SIGNS.get(function)
            values[result] = f"{x} {sign} {y}" if sign else self._call(function, x, y)
        for index, value in sorted(values.items()):
            lines.append(f"v{index} = {value}")
            if index in inputs:
                kind = self._constant(type(tape.values[index]))
                lines.append(f"if type(v{index}) is not {kind}: {self._no_fit}")
            if index in conditions:
                lines.append(f"if v{index} != {self._constant(tape.values[index])}: {self._no_fit}")
            if index in self._trace.whole_numbers:
                lines.append(f"if abs(v{index}) >= {EXACT}: {self._no_fit}")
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
        return f"{self._item(slot)} = {self._expression(slot.value, f'sets {slot.key!r} to')}"

    def _expression(self, x: Any, verb: str, as_array: bool = False) -> str:
        """Source that rebuilds the traced ``x`` from a run's results, with tensors or arrays."""
        if type(x) in (Number, OnHost):
            self._returns_arrays_alone = False
        if type(x) is Number:
            return self._number(x.index)
        if type(x) is OnHost:
            operands = (
                self._constant(y) if type(y) is np.ndarray else self._expression(y, verb, True)
                for y in x.operands
            )
            return self._call(x.function, *operands)
        if isinstance(x, Value):
            return self._tensor(x, verb, as_array)
        original = self._proxies.original(x)
        self._returns_arrays_alone &= not is_number(x)
        if is_constant(x) or (original is not x and not as_array):
            return self._constant(original)

        def each(parts: Any) -> str:
            return "".join(f"{self._expression(part, verb, as_array)}, " for part in parts)

        if type(x) in trees.DICTS and all(type(key) is key.__class__ for key in x):
            pairs = (f"{self._constant(key)}: {each([part])}" for key, part in x.items())
            made = f"{{{''.join(pairs)}}}"
            return made if type(x) is dict else self._call(type(x), made)
        if type(x) in (list, tuple):
            return f"[{each(x)}]" if type(x) is list else f"({each(x)})"
        if not (isinstance(x, tuple) or trees.has_fields(x)) or original is not x:
            raise GraphBreak(f"it {verb} a {type(x).__name__}, and not tensors or numbers")
        return self._call(
            trees.rebuilt,
            self._constant(self._proxies.original(type(x))),
            f"({each(x if isinstance(x, tuple) else ())})",
            self._expression(getattr(x, "__dict__", None), verb, as_array),
        )

    def _tensor(self, value: Value, verb: str, as_array: bool) -> str:
        if not as_array and self._trace.tensor_of(self._trace.aliases.root(value)) is not None:
            if (tensor := self._proxies.original(value)) is value:
                raise GraphBreak(f"it {verb} a view of an attribute or a .grad: clone() it")
            return self._constant(tensor)
        for slot, view in () if as_array else self._proxies.tensor_slots:
            if view is self._trace.views[value.hash()]:
                return self._once(slot.place, self._item(slot))
        root = self._trace.aliases.root(value).hash()
        if (
            self._shares_arguments
            and not as_array
            and any(x.hash() == root for x, _ in self._trace.inputs)
        ):
            raise GraphBreak(f"it {verb} a tensor that it was given, or a view of one: clone() it")
        dtype = np.dtype(value.dtype.name.lower())
        if dtype.kind == "f" and dtype != np.float32:
            raise GraphBreak(f"it {verb} values of {dtype}, and not of float32")
        self.values.append(value)
        self.results.append(operations.padded(self._trace.views[value.hash()]))
        array = f"program.results[{len(self.results) - 1}]"
        if as_array:
            return self._call(np.ndarray.astype, array, self._constant(dtype))
        # As in eager mode, a loss that has been differentiated still says that it has a gradient.
        is_spent = self._trace.is_spent(value)
        tensor = f"program.as_tensor({array}, {self._constant(dtype)}, {not is_spent})"
        # An attribute must not pass for a parameter, which a leaf with a gradient would.
        tensor = self._once(value.hash(), tensor)
        return f"{tensor}.clone()" if is_spent and verb != "returns" else tensor

    def _once(self, key: Any, expression: str) -> str:
        """What is one tensor eagerly stays one, so that a later change in place reaches it."""
        if key not in self._names:
            self._names[key] = f"t{len(self._names)}"
            self._made.append(f"{self._names[key]} = {expression}")
        return self._names[key]

    def _call(self, function: Any, *arguments: str) -> str:
        return f"{self._constant(function)}({', '.join(arguments)})"

    def _item(self, slot: Slot) -> str:
        self.holders.append(slot.holder)
        return f"{self._constant(slot.holder)}[{self._constant(slot.key)}]"

    def _number(self, index: int) -> str:
        is_moving = index in self._moving
        return f"v{index}" if is_moving else self._constant(self._trace.tape.values[index])
