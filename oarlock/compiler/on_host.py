"""Python values that come from tensors, such as ``loss.item()``. They are computed after a run."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.backend.ir import Value
from oarlock.compiler.allowed import is_constant
from oarlock.compiler.graph_break import GraphBreak


class OnHost:
    """``function(*operands)``, where a traced value stands for its array.

    It can be returned or assigned, also after arithmetic. It cannot steer the method. If it is
    still just the array of a traced value, that is its ``value``, and it can become a tensor.
    """

    def __init__(
        self, source: str, function: Callable[..., Any], *operands: Any, value: Value | None = None
    ) -> None:
        self.source, self.function, self.operands, self.value = source, function, operands, value

    @classmethod
    def array_of(cls, value: Value, source: str) -> "OnHost":
        now = value.detach().clone()  # a later step may change the tensor
        return cls(source, np.asarray, now, value=now)

    def then(self, function: Callable[..., Any], *others: Any) -> "OnHost":
        if not all(type(x) in (OnHost, np.ndarray) or is_constant(x) for x in others):
            self.refuse()
        others = tuple(x.copy() if type(x) is np.ndarray else x for x in others)
        return OnHost(self.source, function, self, *others)

    def astype(self, dtype: Any) -> "OnHost":
        if self.value is None:
            return self.then(lambda x, kind: x.astype(kind), np.dtype(dtype))
        return OnHost.array_of(self.value.astype(np.dtype(dtype).name), self.source)

    def __array_ufunc__(self, function: Any, how: str, *operands: Any, **named: Any) -> "OnHost":
        if how != "__call__" or named:
            self.refuse()
        return self.then(lambda _, *given: function(*given), *operands)

    def refuse(self, *_: Any, **__: Any) -> Any:
        raise GraphBreak(f"it goes on to use what {self.source} gives, other than to report it")


def _later(function: Callable[..., Any]) -> Callable[..., OnHost]:
    return lambda self, *others: self.then(function, *others)


for _name in ("add", "sub", "mul", "truediv", "pow"):
    _function = getattr(operator, _name)
    setattr(OnHost, f"__{_name}__", _later(_function))
    setattr(OnHost, f"__r{_name}__", _later(lambda x, y, function=_function: function(y, x)))
for _name in ("neg", "abs", "getitem"):
    setattr(OnHost, f"__{_name}__", _later(getattr(operator, _name)))
for _name in ("item", "tolist", "flatten", "squeeze", "copy", "mean", "sum", "max", "min"):
    setattr(OnHost, _name, _later(lambda x, *given, name=_name: getattr(x, name)(*given)))
_USES = "getattr array bool float int index len iter format str lt le gt ge eq ne round setitem"
for _name in _USES.split():
    setattr(OnHost, f"__{_name}__", OnHost.refuse)
