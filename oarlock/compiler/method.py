"""Dispatches a method call: runs a matching program, traces a new one, or runs eagerly."""

import functools
import inspect
import logging
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np
import paddle

from oarlock.backend import device, threads
from oarlock.backend.private import has_grad
from oarlock.compiler import invocation, trees
from oarlock.compiler.graph_break import NO_FIT, GraphBreak
from oarlock.compiler.invocation import Invocation
from oarlock.compiler.steady import doubt, unsteady
from oarlock.compiler.trace import proving

if TYPE_CHECKING:
    from oarlock.compiler.program import Program
    from oarlock.compiler.tracing import Workspace

NOT_COMPILED = "%s is not compiled, and runs as written: %s (%s)."
MOST_SHAPES = 32  # argument signatures per method
MOST_VARIANTS = 8  # programs per signature, one for each path through the Python code
CALLS_A_TRACE = 500  # one more retrace is allowed per this many calls; more would not pay off


class Mark(Enum):
    """When a method is compiled. One with no mark is compiled only under ``compile: true``."""

    ALWAYS = auto()
    IF_MODEL_COMPILES = auto()
    NEVER = auto()
    LIKE_UPDATE = auto()


@dataclass
class _Shape:
    """A method's programs for arguments of one shape. After a ``graph_break`` it runs eagerly."""

    programs: list["Program"] = field(default_factory=list)
    graph_break: GraphBreak | None = None
    calls: int = 0
    traces: int = 0


class _Owner:
    """An object's compiler state. Stored outside it, so copies and checkpoints omit it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # a program has one set of buffers
        self.shapes: dict[tuple[Any, ...], _Shape] = {}  # by the function and its signature
        self.workspace: Workspace | None = None
        self.warned: set[Any] = set()


_owners: dict[int, _Owner] = {}


def call(
    method: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any], model_compiles: bool
) -> Any:
    """Calls a bound method on NumPy arrays in place of tensors, and returns arrays."""
    if (compiled := _compiled_as(method, model_compiles)) is None:
        return _on_arrays(method, args, named)
    return _call(compiled[0], compiled[1], args, named, True, compiled[2])


def programs(
    method: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any], model_compiles: bool
) -> list["Program"]:
    """Those that ``call`` has made for such arguments, and that a ``Repeated`` can take."""
    compiled = _compiled_as(method, model_compiles)
    if not (compiled and device.compiling and (state := _owners.get(id(compiled[1])))):
        return []
    shape = state.shapes.get(_signature(compiled[0], args, named, [], [], None))
    return [program for program in shape.programs if program.can_repeat] if shape else []


def _compiled_as(method: Callable[..., Any], model_compiles: bool) -> tuple[Any, Any, bool] | None:
    """Its function, its owner and whether compiling is optional. None if it runs as written."""
    if type(method) is not MethodType:
        return None
    function: Any = method.__func__
    owner: Any = method.__self__
    mark = vars(function).get("compile_mark")
    if mark is Mark.ALWAYS:
        function = function.__wrapped__
    elif mark is Mark.LIKE_UPDATE:
        mark = vars(type(owner).update).get("compile_mark")
    is_marked = mark is Mark.ALWAYS or (mark is Mark.IF_MODEL_COMPILES and model_compiles)
    if is_marked or (device.compiling is True and mark is not Mark.NEVER):
        return function, owner, mark is Mark.IF_MODEL_COMPILES
    return None


def call_on_tensors(function: Any, owner: Any, args: Any, named: dict[str, Any]) -> Any:
    return _call(function, owner, args, named, False, False)


def _call(
    function: Any, owner: Any, args: Any, named: dict[str, Any], as_arrays: bool, is_optional: bool
) -> Any:
    """``is_optional`` is for a method that is marked ``any_model=False``.

    It warns only if a line is to blame or ``compile: true`` is set.
    """
    graph_break = None
    if device.compiling and paddle.in_dynamic_mode() and not proving.get():
        state = _owners.get(id(owner)) or _new_owner(owner)
        try:
            with state.lock:
                return _run(state, function, owner, args, named, as_arrays, is_optional)
        except GraphBreak as error:
            graph_break = error
    method = functools.partial(function, owner)
    result = _on_arrays(method, args, named) if as_arrays else method(*args, **named)
    # Warn after the eager call: if the method itself raises, the user sees only that error.
    if graph_break and (graph_break.line or not is_optional or device.compiling is True):
        _warn(state, function, graph_break)
    return result


def _warn(state: _Owner, function: Any, graph_break: GraphBreak) -> None:
    if function not in state.warned:
        state.warned.add(function)
        code = inspect.unwrap(function).__code__
        logging.getLogger("oarlock").warning(
            NOT_COMPILED,
            function.__qualname__,
            graph_break.reason,
            graph_break.line or f"{code.co_filename}, line {code.co_firstlineno}",
        )


def _new_owner(owner: Any) -> _Owner:
    weakref.finalize(owner, _owners.pop, id(owner), None)
    return _owners.setdefault(id(owner), _Owner())


def _signature(
    function: Any, args: Any, named: dict[str, Any], arrays: Any, numbers: Any, tensors: Any
) -> tuple[Any, ...]:
    """Appends the arguments' values to the lists. ``tensors`` is None if arrays stand for them."""
    as_arrays, dtype = tensors is None, paddle.get_default_dtype()
    forms = [function, as_arrays, has_grad(), dtype, threads.limit, len(args), *named]
    for x in (*args, *named.values()) if named else args:
        if type(x) is np.ndarray and as_arrays:  # fast path: skips the call to `form`
            arrays.append(x)
            forms.append(x.shape)
        else:
            forms.append(invocation.form(x, arrays, numbers, tensors))
    return tuple(forms)


def _run(
    state: _Owner,
    function: Any,
    owner: Any,
    args: Any,
    named: dict[str, Any],
    as_arrays: bool,
    is_optional: bool,
) -> Any:
    arrays: list[Any] = []
    numbers: list[Any] = []
    tensors: list[Any] | None = None if as_arrays else []
    signature = _signature(function, args, named, arrays, numbers, tensors)
    if (shape := state.shapes.get(signature)) is None:
        if sum(key[0] is function for key in state.shapes) >= MOST_SHAPES:
            raise GraphBreak(f"its arguments have come in over {MOST_SHAPES} shapes", "")
        shape = state.shapes[signature] = _Shape()
    if shape.graph_break:
        raise shape.graph_break.with_traceback(None)
    shape.calls += 1
    if as_arrays:
        for program in shape.programs:
            if (result := program.call(program, arrays, numbers)) is not NO_FIT:
                return result
    call = Invocation(function, owner, args, named, as_arrays)

    def attempt(program: "Program") -> Any:
        for tensor in tensors or ():
            program.refuse_alias(tensor)
        if not program.parameters:
            return program.call(program, arrays, numbers)
        return _with_gradients(state, shape, program, call, arrays, numbers)

    for program in () if as_arrays else shape.programs:
        if (result := attempt(program)) is not NO_FIT:
            return result
    try:
        program = _new_program(state, shape, call, arrays, numbers, is_optional)
    except GraphBreak as graph_break:
        shape.graph_break, shape.programs = GraphBreak(graph_break.reason, graph_break.line), []
        raise
    shape.programs = [program, *shape.programs[: MOST_VARIANTS - 1]]
    if (result := attempt(program)) is NO_FIT:
        raise GraphBreak("what it reads changed while it was traced, or is NaN", "")
    logging.getLogger("oarlock.compiler").debug("%s is compiled.", function.__qualname__)
    return result


def _with_gradients(
    state: _Owner, shape: _Shape, program: "Program", call: Invocation, arrays: Any, numbers: Any
) -> Any:
    from oarlock.compiler.recompute import with_gradients

    noise = paddle.get_rng_state() if program.draws_from_paddle else None
    if (result := program.call(program, arrays, numbers)) is NO_FIT:
        return result
    args, named = trees.mapped(lambda x: x, (call.args, call.named))  # lists may be reused

    def compiled() -> Any:
        arrays_now: list[Any] = []
        invocation.form([*args, *named.values()], arrays_now, [], [])
        with state.lock:
            return program.call(program, arrays_now, numbers)

    def eager() -> Any:
        shape.graph_break = GraphBreak("its caller takes gradients through its result", "")
        return call.function(call.owner, *args, **named)

    return with_gradients(result, program, (compiled, eager), noise)


def _new_program(
    state: _Owner, shape: _Shape, call: Invocation, arrays: Any, numbers: Any, is_optional: bool
) -> "Program":
    from oarlock.compiler import proof, tracing
    from oarlock.compiler.proxies import may_move

    doubt()
    state.workspace = workspace = state.workspace or tracing.Workspace()
    cause, line = "what it reads keeps changing", ""
    for program in [*shape.programs]:
        line = line or program.tape.fixed_at
        for slot in program.guard.changed():
            cause = f"{slot.key!r} keeps changing"
            if may_move(slot.value) and may_move(slot.now()):
                workspace.moving[slot.place] = slot.holder
                shape.programs = [each for each in shape.programs if each is not program]
    shape.traces += 1
    if shape.traces > 2 * MOST_VARIANTS + shape.calls // CALLS_A_TRACE:
        raise GraphBreak(
            "it needs the exact value of a number that keeps changing" if line else cause, line
        )

    try:
        traced = tracing.trace_method(call, workspace, False)
        if moving := {x.place: x.holder for x in traced.outdated if may_move(x.value)}:
            workspace.moving |= moving
            traced = tracing.trace_method(call, workspace, False)
    except GraphBreak as graph_break:
        if graph_break.__cause__ is None:
            raise
        # A number's proxy may have reached code that needs a real number.
        traced = tracing.trace_method(call, workspace, True)
    # Oarlock's own methods on its own models are held to eager Paddle by its tests.
    if traced.has_users_code or not is_optional or device.compiling is True:
        proof.prove(traced.program, call, arrays, numbers, proof.CALLS if traced.repeats else 1)
    return traced.program


def _on_arrays(method: Callable[..., Any], args: Any, named: dict[str, Any]) -> Any:
    args, named = invocation.as_tensors((args, named))
    with unsteady():
        return invocation.as_arrays(method(*args, **named))
