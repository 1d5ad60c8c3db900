"""Which operators may take or give booleans, integers and float64.

Every value is stored as float32, and a rule is written for float32 values. It is applied to another
dtype only if it is listed here, as one that then gives exactly what Paddle gives.
"""

from typing import Any

from oarlock.backend.ir import Operator, Value, flat
from oarlock.compiler import operations as ops
from oarlock.compiler.graph import EXACT, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.rules.shapes import VIEWS

_CONSTANTS = {"full", "full_like", "full_int_array", "assign_value_", "arange", "eye", "numel"}
_MOVES = {
    *(*VIEWS, "assign", "expand", "expand_as", "broadcast_tensors", "full_with_tensor"),
    *("concat", "split", "split_with_num", "stack", "unstack", "tile", "repeat_interleave"),
    *("flip", "roll", "tril", "triu", "where", "masked_fill"),
    *("take_along_axis", "index_sample", "index_select", "gather", "gather_nd"),
    *("set_value", "set_value_with_tensor", "index_put", "put_along_axis", "scatter"),
}
_TESTS = {
    *("less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"),
    *("isnan", "isinf", "isfinite", "isclose", "any", "all"),
    *("logical_not", "logical_and", "logical_or", "logical_xor", "bitwise_not"),
}
#: Their integer results may be too large for float32, so each run checks them.
_GROWING = {
    *("add", "subtract", "multiply", "scale", "elementwise_pow", "sum", "cumsum", "cast"),
    *("index_put", "put_along_axis", "scatter", "index_add", "bitwise_not"),
}
_ANY = {*_CONSTANTS, *_MOVES, *_TESTS, "cast"}
_ON_FLAGS = {*_ANY, "add", "multiply", "sum", "bitwise_and", "bitwise_or", "bitwise_xor"}
_ON_INTEGERS = {
    *(*_ANY, *_GROWING, "floor_divide", "remainder", "abs", "sign", "maximum", "minimum", "clip"),
    *("max", "min", "amax", "amin", "argmax", "argmin", "topk", "argsort"),
    *("randint", "randperm", "multinomial", "searchsorted"),
}
#: These compute in float32, and their other operands are indices, labels or masks.
_INDEXED = {
    *("one_hot", "embedding", "cross_entropy_with_softmax", "nll_loss", "scatter_nd_add"),
    "dropout",
}
_ALLOWED = {
    "BOOL": _ON_FLAGS,
    "INT32": _ON_INTEGERS,
    "INT64": _ON_INTEGERS,
    "UINT8": {*VIEWS, "assign", "cast", "full_like", "numel"},  # frames
    "FLOAT64": {*VIEWS, *_CONSTANTS, "assign", "cast"},
}


def _name(operator: Operator) -> str:
    """A gradient takes the dtypes of its operator, and an operator in place those of a pure one."""
    name = operator.name.removesuffix("_grad")
    return name if name in _ANY else name.removesuffix("_")


def _refusal(operator: Operator, value: Value) -> GraphBreak:
    dtype = value.dtype.name.lower()
    return GraphBreak(f"it uses {_name(operator)} on {dtype} values: cast them to float32 first")


def _is_allowed(operator: Operator, value: Value) -> bool:
    dtype = value.dtype.name
    return dtype == "FLOAT32" or _name(operator) in _ALLOWED.get(dtype, ())


def check_operands(operator: Operator, views: dict[int, Any]) -> None:
    """Raises GraphBreak unless the operator's rule is exact for the dtypes that it is given."""
    if operator.step is not None:
        return
    for position, value in enumerate(flat(operator.operands)):
        view = views.get(value.hash())
        if not isinstance(view, View) or _is_allowed(operator, value):
            continue
        is_setting = position > 0 and view.number is not None  # an axis, say
        is_index = _name(operator) in _INDEXED and value.dtype.name != "FLOAT64"
        if not (is_setting or is_index):
            raise _refusal(operator, value)


def check_result(operator: Operator, value: Value, view: View) -> None:
    """Raises GraphBreak, or has each run raise, unless float32 holds the result exactly."""
    dtype, name = value.dtype.name, _name(operator)
    if dtype == "FLOAT32" or (name, dtype) == ("dropout", "UINT8"):  # its mask
        return
    if not _is_allowed(operator, value):
        raise _refusal(operator, value)
    if dtype == "FLOAT64" and view.number is None and name != "assign_value_":
        raise GraphBreak(f"it makes float64 values with {name}: use float32")
    if dtype.startswith("INT"):
        is_array = name in ("assign_value_", "arange") and view.buffer.array is not None
        if view.number is not None or is_array:
            if not abs(view.numpy()).max() < EXACT:
                raise GraphBreak(f"it uses a whole number of {EXACT:,} or more")
        elif name in _GROWING:
            check_whole(view)


def check_whole(x: View) -> None:
    fault = (
        f"A compiled method holds whole numbers below {EXACT:,} only, and met a larger one, "
        "an infinity or a NaN: set compile=false"
    )
    ops.check(x, 1 - EXACT, EXACT, fault)
