"""Compiles the algorithms of a script that was written for PARL, and so has no marks."""

import functools
import logging
import sys
from types import FunctionType, ModuleType
from typing import Any

METHODS = ("learn", "predict", "sample", "sync_target")


def compile_subclasses(module: ModuleType) -> None:
    """Marks these methods in each class that will derive from the module's ``Algorithm``."""
    from oarlock.compiler import compile
    from oarlock.compiler.allowed import is_users

    def mark_methods(cls: Any, **options: Any) -> None:
        super(module.Algorithm, cls).__init_subclass__(**options)
        for name in METHODS if is_users(cls.__module__) else ():
            method = vars(cls).get(name)
            if type(method) is FunctionType and "compile_mark" not in vars(method):
                setattr(cls, name, compile(method))

    module.Algorithm.__init_subclass__ = classmethod(mark_methods)
    _say_each_once()
    _speed_up_to_tensor()


def compile_nothing(_: ModuleType) -> None:
    from oarlock.backend import device

    device.turn_off_compiling()


def _speed_up_to_tensor() -> None:
    """Making a compiled method's arguments would take nearly as long as running it."""
    import numpy as np
    import paddle

    from oarlock.backend import device

    stock = paddle.to_tensor

    @functools.wraps(stock)
    def to_tensor(data: Any, dtype: Any = None, *others: Any, **named: Any) -> paddle.Tensor:
        is_floats = type(data) is np.ndarray and data.dtype in (np.float32, np.float64)
        is_usual = is_floats and data.ndim and type(dtype) is str and dtype == "float32"
        if is_usual and not (others or named) and device.compiling and paddle.in_dynamic_mode():
            return device.tensor(data)
        return stock(data, dtype, *others, **named)

    paddle.to_tensor = to_tensor


def _say_each_once() -> None:
    """A script may have many copies of one algorithm, and each is compiled for several shapes."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("oarlock: %(message)s"))
    successes = logging.getLogger("oarlock.compiler")
    successes.addHandler(handler)
    successes.setLevel(logging.DEBUG)
    successes.propagate = False
    for logger in (successes, logging.getLogger("oarlock")):
        logger.addFilter(is_new)
