"""Dispatches a method call: runs a matching program, traces a new one, or runs eagerly."""

import copy
import functools
import logging
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from enum import Enum, auto
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np
import paddle

from oarlock.backend import device, threads
from oarlock.backend.private import has_grad
from oarlock.compiler.graph import exact_values
from oarlock.compiler.graph_break import NO_FIT, GraphBreak
from oarlock.compiler.numbers import is_number

if TYPE_CHECKING:
    from oarlock.compiler.program import Program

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
        self.moving: dict[tuple[int, Any], Any] = {}
        self.memory = np.zeros(0, np.float32)  # shared by its programs, so it stays in cache
        self.warned: set[Any] = set()


_owners: dict[int, _Owner] = {}


def call(
    method: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any], model_compiles: bool
) -> Any:
    """Calls a bound method on NumPy arrays in place of tensors, and returns arrays."""
    if type(method) is not MethodType:
        return _on_arrays(method, args, named)
    function: Any = method.__func__
    owner: Any = method.__self__
    mark = vars(function).get("compile_mark")
    if mark is Mark.ALWAYS:
        function = function.__wrapped__
    elif mark is Mark.LIKE_UPDATE:
        mark = vars(type(owner).update).get("compile_mark")
    is_marked = mark is Mark.ALWAYS or (mark is Mark.IF_MODEL_COMPILES and model_compiles)
    if is_marked or (device.compiling is True and mark is not Mark.NEVER):
        return _call(function, owner, args, named, True, mark is Mark.IF_MODEL_COMPILES)
    return _on_arrays(method, args, named)


def call_on_tensors(function: Any, owner: Any, args: Any, named: dict[str, Any]) -> Any:
    return _call(function, owner, args, named, False, False)


def _call(
    function: Any, owner: Any, args: Any, named: dict[str, Any], as_arrays: bool, is_optional: bool
) -> Any:
    """With ``is_optional``, warns only if a line is to blame or ``compile: true`` is set."""
    graph_break = None
    if device.compiling and paddle.in_dynamic_mode():
        state = _owners.get(id(owner)) or _new_owner(owner)
        try:
            with state.lock:
                return _run(state, function, owner, args, named, as_arrays)
        except GraphBreak as error:
            graph_break = error
    method = functools.partial(function, owner)
    result = _on_arrays(method, args, named) if as_arrays else method(*args, **named)
    # Warn after the eager call: if the method itself raises, the user sees only that error.
    if graph_break and function not in state.warned:
        state.warned.add(function)
        if graph_break.line or not is_optional or device.compiling is True:
            _warn(function, graph_break)
    return result


def _warn(function: Any, graph_break: GraphBreak) -> None:
    code = function.__code__
    logging.getLogger("oarlock").warning(
        "%s is not compiled, and runs as written: %s (%s).",
        function.__qualname__,
        graph_break.reason,
        graph_break.line or f"{code.co_filename}, line {code.co_firstlineno}",
    )


def _new_owner(owner: Any) -> _Owner:
    weakref.finalize(owner, _owners.pop, id(owner), None)
    return _owners.setdefault(id(owner), _Owner())


def _run(
    state: _Owner, function: Any, owner: Any, args: Any, named: dict[str, Any], as_arrays: bool
) -> Any:
    tensors: list[Any] = []
    numbers: list[Any] = []
    forms = [function, has_grad(), threads.limit, len(args), *named]
    for x in (*args, *named.values()) if named else args:
        if type(x) is np.ndarray and as_arrays:  # fast path: skips the call to _form
            tensors.append(x)
            forms.append(x.shape)
        else:
            forms.append(_form(x, tensors, numbers, as_arrays))
    if (shape := state.shapes.get(signature := tuple(forms))) is None:
        if sum(key[0] is function for key in state.shapes) >= MOST_SHAPES:
            raise GraphBreak(f"its arguments have come in over {MOST_SHAPES} shapes", "")
        shape = state.shapes[signature] = _Shape()
    if shape.graph_break:
        raise shape.graph_break.with_traceback(None)
    shape.calls += 1
    for program in shape.programs:
        wrap = np.ndarray.astype if as_arrays else program.as_tensor
        if (result := program.call(program, tensors, numbers, wrap)) is not NO_FIT:
            return result
    try:
        program = _trace(state, shape, function, owner, args, named)
    except GraphBreak as graph_break:
        shape.graph_break, shape.programs = GraphBreak(graph_break.reason, graph_break.line), []
        raise
    shape.programs = [program, *shape.programs[: MOST_VARIANTS - 1]]
    wrap = np.ndarray.astype if as_arrays else program.as_tensor
    if (result := program.call(program, tensors, numbers, wrap)) is NO_FIT:
        raise GraphBreak("it compares with a number that is NaN")
    return result


def _trace(
    state: _Owner, shape: _Shape, function: Any, owner: Any, args: Any, named: dict[str, Any]
) -> "Program":
    from oarlock.compiler.proxies import may_move
    from oarlock.compiler.tracing import trace_method

    cause, line = "what it reads keeps changing", ""
    for program in [*shape.programs]:
        line = line or program.tape.fixed_at
        for slot in program.guard.changed():
            cause = f"{slot.key!r} keeps changing"
            if may_move(slot.value) and may_move(slot.now()):
                state.moving[slot.place] = slot.holder
                shape.programs = [each for each in shape.programs if each is not program]
    shape.traces += 1
    if shape.traces > 2 * MOST_VARIANTS + shape.calls // CALLS_A_TRACE:
        raise GraphBreak(
            "it needs the exact value of a number that keeps changing" if line else cause, line
        )

    def attempt(fix_numbers: bool) -> "Program":
        def arguments(convert: Callable[[Any], Any]) -> Any:
            def leaf(x: Any) -> Any:
                if is_number(x):
                    return type(x)(convert(x)) if fix_numbers else convert(x)
                return convert(x) if isinstance(x, np.ndarray | paddle.Tensor) else x

            return _mapped(leaf, (args, named))

        moving = {} if fix_numbers else state.moving
        program = trace_method(function, owner, arguments, moving, state.memory)
        state.memory = program.memory
        return program

    try:
        return attempt(fix_numbers=False)
    # A number proxy may have reached code that needs a real number.
    except GraphBreak as graph_break:
        if graph_break.__cause__ is None:
            raise
    return attempt(fix_numbers=True)


def _form(x: Any, tensors: list[Any], numbers: list[Any], as_arrays: bool) -> Any:
    """An argument's part of the signature. Appends its tensors and numbers to the lists."""
    if x is None or isinstance(x, (bool, str)):
        return x
    if as_arrays and type(x) is np.ndarray:
        tensors.append(x)
        return x.shape
    if isinstance(x, paddle.Tensor):
        if not x.stop_gradient and paddle.is_grad_enabled():
            raise GraphBreak("it is given a tensor that carries gradients", "")
        tensors.append(exact_values(x))
        return (*x.shape, x.dtype)
    if type(x) is float or is_number(x):
        numbers.append(x)
        return type(x)
    if type(x) in (tuple, list, dict):
        parts = x.values() if type(x) is dict else x
        keys = x if type(x) is dict else ()
        return type(x), *keys, *(_form(part, tensors, numbers, as_arrays) for part in parts)
    if is_dataclass(x):
        return type(x), _form(vars(x), tensors, numbers, as_arrays)
    raise GraphBreak(f"it is given a {type(x).__name__}, and not tensors or numbers", "")


def _mapped(function: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, dict):
        return {key: _mapped(function, value) for key, value in x.items()}
    if type(x) in (tuple, list):
        return type(x)(_mapped(function, part) for part in x)
    if isinstance(x, tuple):
        return type(x)(*(_mapped(function, part) for part in x.__getnewargs__()))  # type: ignore[attr-defined]
    if is_dataclass(x):
        mapped = copy.copy(x)
        vars(mapped).update(_mapped(function, vars(x)))
        return mapped
    return function(x)


def _on_arrays(method: Callable[..., Any], args: Any, named: dict[str, Any]) -> Any:
    args, named = _mapped(
        lambda x: device.tensor(x) if isinstance(x, np.ndarray) else x, (args, named)
    )
    return _mapped(
        lambda x: x.numpy() if isinstance(x, paddle.Tensor) else x, method(*args, **named)
    )
