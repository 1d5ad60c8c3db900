"""Calls a method through its programs, traces it when none fits, or else runs it as written."""

import functools
import logging
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from types import MethodType
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import paddle

from oarlock.backend import device, threads
from oarlock.backend.private import has_grad
from oarlock.compiler.graph import exact_values
from oarlock.compiler.numbers import is_number
from oarlock.compiler.refusal import UNSERVED, Refusal

if TYPE_CHECKING:
    from oarlock.compiler.program import Program

Function = TypeVar("Function", bound=Callable[..., Any])

MOST_SHAPES = 32  # of one method's arguments
MOST_VARIANTS = 8  # for one shape: the paths that its Python takes
CALLS_A_TRACE = (
    500  # beyond the variants, tracing more often than this would cost more than it saves
)


@dataclass
class _Shape:
    """A method's programs for arguments of one shape. ``refusal`` means that it runs as written."""

    programs: list["Program"] = field(default_factory=list)
    refusal: Refusal | None = None
    calls: int = 0
    traces: int = 0


class _Owner:
    """Kept apart from the object itself, so that a copy or a checkpoint of it has none of this."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # a program has one set of buffers
        self.shapes: dict[tuple[Any, ...], _Shape] = {}  # by the function and its signature
        self.moving: dict[tuple[int, Any], Any] = {}
        self.memory = np.zeros(0, np.float32)  # which its programs share, so it stays in cache
        self.warned: set[Any] = set()
        self.is_built_in: bool | None = None


_owners: dict[int, _Owner] = {}


def compile(function: Function) -> Function:
    """Marks a method of an Algorithm to be compiled: see docs/compiler.md.

    It takes tensors and numbers, and gives tensors, or a tuple or dict of them. Whatever cannot be
    compiled runs as written, after one warning that names the line.
    """

    @functools.wraps(function)
    def method(self: Any, /, *args: Any, **named: Any) -> Any:
        return _call(function, self, args, named, True, False)

    method._compiled = function  # type: ignore[attr-defined]
    return cast(Function, method)


def call(method: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """A bound method, with arrays for tensors. If not marked, it follows the key ``compile``."""
    if type(method) is not MethodType:
        return _on_arrays(method, args, named)
    function = method.__func__
    plain = getattr(function, "_compiled", function)
    return _call(plain, method.__self__, args, named, plain is not function, True)


def _call(
    function: Any, owner: Any, args: Any, named: dict[str, Any], is_marked: bool, as_arrays: bool
) -> Any:
    refusal, mode = None, device.compiling
    if mode and paddle.in_dynamic_mode():
        state = _owners.get(id(owner)) or _new_owner(owner)
        if state.is_built_in is None and not is_marked:
            state.is_built_in = _is_built_in(owner)
        if is_marked or mode is True or state.is_built_in:
            try:
                with state.lock:
                    return _run(state, function, owner, args, named, as_arrays)
            except Refusal as error:
                refusal = error
    method = functools.partial(function, owner)
    result = _on_arrays(method, args, named) if as_arrays else method(*args, **named)
    # Only now: if the method has a fault of its own, its own error is all that is shown.
    if refusal and function not in state.warned and (is_marked or mode is True):
        state.warned.add(function)
        line = (
            refusal.line
            or f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"
        )
        logging.getLogger("oarlock").warning(
            "%s is not compiled, and runs as written: %s (%s).",
            function.__qualname__,
            refusal.reason,
            line,
        )
    return result


def _new_owner(owner: Any) -> _Owner:
    weakref.finalize(owner, _owners.pop, id(owner), None)
    return _owners.setdefault(id(owner), _Owner())


def _is_built_in(owner: Any) -> bool:
    """Whether an Agent or an Algorithm, and all that it drives, is Oarlock's own."""
    algorithm = getattr(owner, "alg", owner)
    parts = [owner, algorithm, *algorithm.model.sublayers(include_self=True)]
    kinds = {*map(type, parts)} - {paddle.nn.LayerList}  # which only holds its layers
    return all(kind.__module__.startswith("oarlock.") for kind in kinds)


def _run(
    state: _Owner, function: Any, owner: Any, args: Any, named: dict[str, Any], as_arrays: bool
) -> Any:
    tensors: list[Any] = []
    numbers: list[Any] = []
    forms = [function, has_grad(), threads.limit, len(args), *named]
    for x in (*args, *named.values()) if named else args:
        if type(x) is np.ndarray and as_arrays:  # the usual case, with no call
            tensors.append(x)
            forms.append(x.shape)
        else:
            forms.append(_form(x, tensors, numbers, as_arrays))
    if (shape := state.shapes.get(signature := tuple(forms))) is None:
        if sum(key[0] is function for key in state.shapes) >= MOST_SHAPES:
            raise Refusal(f"its arguments have come in over {MOST_SHAPES} shapes", "")
        shape = state.shapes[signature] = _Shape()
    if shape.refusal:
        raise shape.refusal.with_traceback(None)
    shape.calls += 1
    for program in shape.programs:
        wrap = np.ndarray.astype if as_arrays else program.as_tensor
        if (result := program.serve(program, tensors, numbers, wrap)) is not UNSERVED:
            return result
    try:
        program = _trace(state, shape, function, owner, args, named)
    except Refusal as refusal:
        shape.refusal, shape.programs = Refusal(refusal.reason, refusal.line), []
        raise
    shape.programs = [program, *shape.programs[: MOST_VARIANTS - 1]]
    wrap = np.ndarray.astype if as_arrays else program.as_tensor
    if (result := program.serve(program, tensors, numbers, wrap)) is UNSERVED:
        raise Refusal("it compares with a number that is NaN")
    return result


def _trace(
    state: _Owner, shape: _Shape, function: Any, owner: Any, args: Any, named: dict[str, Any]
) -> "Program":
    from oarlock.compiler.stand_ins import may_move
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
        raise Refusal(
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
    except Refusal as refusal:  # a number may have gone where only a real one will do
        if refusal.__cause__ is None:
            raise
    return attempt(fix_numbers=True)


def _form(x: Any, tensors: list[Any], numbers: list[Any], as_arrays: bool) -> Any:
    """What a program takes as fixed about an argument. Its tensors and numbers go to the lists."""
    if x is None or isinstance(x, (bool, str)):
        return x
    if as_arrays and type(x) is np.ndarray:
        tensors.append(x)
        return x.shape
    if isinstance(x, paddle.Tensor):
        if not x.stop_gradient and paddle.is_grad_enabled():
            raise Refusal("it is given a tensor that carries gradients", "")
        tensors.append(exact_values(x))
        return (*x.shape, x.dtype)
    if type(x) is float or is_number(x):
        numbers.append(x)
        return type(x)
    if type(x) in (tuple, list, dict):
        parts = x.values() if type(x) is dict else x
        keys = x if type(x) is dict else ()
        return type(x), *keys, *(_form(part, tensors, numbers, as_arrays) for part in parts)
    raise Refusal(f"it is given a {type(x).__name__}, and not tensors or numbers", "")


def _mapped(function: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, dict):
        return {key: _mapped(function, value) for key, value in x.items()}
    if type(x) in (tuple, list):
        return type(x)(_mapped(function, part) for part in x)
    if isinstance(x, tuple):
        return type(x)(*(_mapped(function, part) for part in x.__getnewargs__()))  # type: ignore[attr-defined]
    return function(x)


def _on_arrays(method: Callable[..., Any], args: Any, named: dict[str, Any]) -> Any:
    args, named = _mapped(
        lambda x: device.tensor(x) if isinstance(x, np.ndarray) else x, (args, named)
    )
    return _mapped(
        lambda x: x.numpy() if isinstance(x, paddle.Tensor) else x, method(*args, **named)
    )
