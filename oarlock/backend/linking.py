"""Lets compiled functions call a large one without each holding a copy of it.

numba otherwise optimises a function again within every caller, which triples the first run's wait.
"""

import ctypes
from collections.abc import Callable
from functools import wraps
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from oarlock.backend.addresses import address_of
from oarlock.backend.compiled import compiled

_WORD = ir.IntType(64)


def linked(*kinds: Any, calls: tuple[Any, ...] = ()) -> Callable[[Any], Any]:
    """Compiles a function of these types once. Its compiled callers must be ``calling`` it."""

    def decorate(function: Callable[..., None]) -> Any:
        kernel, slot = calling(*calls)(function), ctypes.c_int64()
        name = f"{function.__module__}.{function.__name__}"
        llvmlite.binding.add_symbol(name, ctypes.addressof(slot))  # a name can be cached

        @wraps(function)
        def call(*arguments: Any) -> None:
            kernel(*arguments)

        def link() -> None:
            slot.value = slot.value or address_of(kernel, kinds)

        class Typing(AbstractTemplate):
            key = call

            def generic(self, arguments: Any, named: Any) -> Any:
                return types.none(*kinds)

        infer_global(call, types.Function(Typing))

        @lower_builtin(call, *kinds)
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            module, convention = builder.module, context.call_conv
            held = module.globals.get(name) or ir.GlobalVariable(module, _WORD, name)
            pointer = convention.get_function_type(types.none, kinds).as_pointer()
            target = builder.inttoptr(builder.load(held), pointer)
            return convention.call_function(builder, target, types.none, kinds, arguments)[1]

        vars(call)["link"] = link
        return call

    return decorate


def calling(*functions: Any, **options: Any) -> Callable[[Any], Any]:
    """``compiled``, for a function that calls these ``linked`` ones, itself or through others."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel: Any = compiled(function, **options)
        compile_or_load = kernel.compile

        def link_first(signature: Any) -> Any:
            for each in functions:
                each.link()
            return compile_or_load(signature)

        kernel.compile = link_first
        return kernel

    return decorate
