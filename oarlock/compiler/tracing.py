"""Runs a method once on proxies, and makes a program of what it did."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import paddle

from oarlock.backend.ir import Value
from oarlock.compiler import patches, trees
from oarlock.compiler.codegen import Codegen
from oarlock.compiler.gradients import Gradients
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.guard import Guard, same
from oarlock.compiler.invocation import Invocation
from oarlock.compiler.lowering import lower
from oarlock.compiler.numbers import is_number
from oarlock.compiler.program import Program
from oarlock.compiler.proxies import Proxies
from oarlock.compiler.slots import ABSENT, Place, Slot
from oarlock.compiler.substitutes import substitutes
from oarlock.compiler.tensor_methods import tensor_methods

_CARRIES = "a tensor that carries gradients: detach() it if nothing needs them"


@dataclass
class Workspace:
    """What one object's programs share."""

    #: The slots that have been seen to change, each with its holder, whose id is in the place.
    moving: dict[Place, Any] = field(default_factory=dict)
    gradients: dict[int, paddle.Tensor] = field(default_factory=dict)
    memory: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))  # stays in cache


class Traced(NamedTuple):
    program: Program
    #: The slots that it took to be constant, and that it changes itself.
    outdated: list[Slot]
    #: Whether it would fit the next call too.
    repeats: bool
    has_users_code: bool


def trace_method(call: Invocation, workspace: Workspace, fix_numbers: bool) -> Traced:
    """With ``fix_numbers``, no number gets a proxy: the program is for their present values."""
    with patches.tracing() as trace:
        gradients, inputs = Gradients(trace, workspace.gradients), []
        proxies = Proxies(trace, gradients, {} if fix_numbers else workspace.moving)
        proxies.code.substitutes |= substitutes(proxies)

        def proxy(x: Any) -> Any:
            if is_number(x):
                number = trace.tape.input(x)
                return trace.tape.settle(number) if fix_numbers else number
            if not isinstance(x, np.ndarray | paddle.Tensor):
                return x
            value, view = trace.input(x)
            inputs.append(view)
            return value

        with patches.patched(Value, tensor_methods(proxies)):
            given = trees.mapped(proxy, (call.args, call.named), lambda x: proxies.copy(type(x)))
            before = [(path, id(x)) for path, x in trees.leaves(given)]
            with proxies.code.watched():
                returned, written = proxies.run(call.function, call.owner, *given)
            gradients.finish()
    if not call.as_arrays and before != [(path, id(x)) for path, x in trees.leaves(given)]:
        raise GraphBreak("it changes a list, a dict or a batch that it is given")
    flags = [(x, tensor.stop_gradient) for tensor, x in trace.tensors.values()]
    if any(x.stop_gradient != stops for x, stops in flags + trace.inputs * (not call.as_arrays)):
        raise GraphBreak("it leaves a tensor with another stop_gradient than it found")

    lower(trace.graph, trace.block.operators(), trace.views)
    codegen = Codegen(proxies, written, returned, call.as_arrays)
    trace.aliases.check(codegen.values)
    moved = [*proxies.number_slots, *(slot for slot, _ in proxies.tensor_slots)]
    guard = Guard(proxies.reads, call.owner, moved)
    program = Program(proxies, guard, codegen, inputs, workspace.memory)
    workspace.memory = program.memory
    _note_gradients(program, proxies, None if call.as_arrays else returned, written)

    new = {slot.place: proxies.original(slot.value) for slot in written}
    outdated = [x for x in guard.slots if x.place in new and not _is_same(new[x.place], x.value)]
    asked = {*proxies.reads.has_key, *((key, None) for key in proxies.reads.keys)}
    asked |= {(key, None) for key in proxies.reads.lengths}
    adds = any(x.now() is ABSENT and asked & {x.place, (x.place[0], None)} for x in written)
    repeats = not (outdated or adds) and all(x.keeps_existing for x in gradients.touched.values())
    return Traced(program, outdated, repeats, proxies.code.has_users_code)


def _is_same(new: Any, old: Any) -> bool:
    return type(new) is new.__class__ and same(new, old)


def _note_gradients(program: Program, proxies: Proxies, returned: Any, written: list[Slot]) -> None:
    """Finds the results through which the caller could take a gradient."""
    trace = proxies.trace

    def parameters_behind(x: Any) -> list[Value]:
        if not isinstance(x, Value) or trace.tensor_of(x) is not None:
            return []
        return [] if trace.is_spent(x) else trace.parameters_behind(x)

    for slot in written:
        if any(parameters_behind(x) for _, x in trees.leaves(slot.value)):
            raise GraphBreak(f"it sets {slot.key!r} to {_CARRIES}")
    parameters: dict[int, Any] = {}
    for index, (_, x) in enumerate(trees.leaves(returned)):
        if found := parameters_behind(x):
            program.differentiable.append(index)
            parameters |= {value.hash(): trace.tensor_of(value) for value in found}
    program.parameters = [*parameters.values()]
    changes = written or trace.afterwards or trace.graph.draws or program.changes_tensors
    if parameters and changes:
        raise GraphBreak(f"it both changes something and returns {_CARRIES}")
