"""One call of a marked method, and what in its arguments decides which program fits."""

from typing import Any, NamedTuple

import numpy as np
import paddle

from oarlock.backend import device
from oarlock.compiler import trees
from oarlock.compiler.graph import exact_values
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.numbers import is_number


class Invocation(NamedTuple):
    function: Any
    owner: Any
    args: tuple[Any, ...]
    named: dict[str, Any]
    #: Whether NumPy arrays stand for tensors, in the arguments and in the result.
    as_arrays: bool


def form(x: Any, arrays: list[Any], numbers: list[Any], tensors: list[Any] | None) -> Any:
    """An argument's part of the signature. Appends its values to the lists, in ``trees``' order.

    ``tensors`` is None if arrays stand for tensors.
    """
    if x is None or isinstance(x, (bool, str)):
        return x
    if tensors is None and type(x) is np.ndarray:
        arrays.append(x)
        return x.shape
    if isinstance(x, paddle.Tensor):
        if not x.stop_gradient and paddle.is_grad_enabled():
            raise GraphBreak("it is given a tensor that carries gradients", "")
        arrays.append(exact_values(x))
        if tensors is not None:
            tensors.append(x)
        return (*x.shape, x.dtype, x.stop_gradient)
    if type(x) is float or is_number(x):
        numbers.append(x)
        return type(x)
    if type(x) in trees.DICTS:
        return type(x), *x, *(form(part, arrays, numbers, tensors) for part in x.values())
    if type(x) is list or isinstance(x, tuple) or trees.has_fields(x):
        parts = [*(() if trees.has_fields(x) else x), getattr(x, "__dict__", None)]
        return type(x), *(form(part, arrays, numbers, tensors) for part in parts)
    raise GraphBreak(f"it is given a {type(x).__name__}, and not tensors or numbers", "")


def as_tensors(x: Any) -> Any:
    return trees.mapped(lambda x: device.tensor(x) if isinstance(x, np.ndarray) else x, x)


def as_arrays(x: Any) -> Any:
    return trees.mapped(lambda x: x.numpy() if isinstance(x, paddle.Tensor) else x, x)
