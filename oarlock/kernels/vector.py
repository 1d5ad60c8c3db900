"""Element-wise functions on runs of floats, written as LLVM vector code.

A vector is 16 floats on every CPU; LLVM splits it to fit the registers. The loops read and write
whole vectors, so their buffers end in spare floats.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oarlock.backend.compiled import cgutils

WIDTH = 16
BYTES = 4 * WIDTH

_FLOATS, _WHOLES = (ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), ir.IntType(32)))
_INDEX = ir.IntType(64)


def _arithmetic(name: str, reflected: bool = False) -> Callable[["_Vector", Any], "_Vector"]:
    def method(self: "_Vector", other: Any) -> "_Vector":
        pair = (self.value, self.like(other).value)[:: -1 if reflected else 1]
        return self.like(getattr(self.builder, name)(*pair, flags=["contract"]))

    return method


class _Vector:
    """Wraps an LLVM vector value. Arithmetic on it emits LLVM instructions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def like(self, x: Any) -> "_Vector":
        if isinstance(x, int | float):
            x = ir.Constant(_FLOATS, [float(x)] * WIDTH)
        return x if isinstance(x, _Vector) else _Vector(self.builder, x)

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", True)

    def pick(self, relation: str, other: Any, yes: Any, no: Any) -> "_Vector":
        """``yes`` where ``self relation other``, else ``no``. With a NaN, only ``!=`` holds."""
        compare = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        holds = compare(relation, self.value, self.like(other).value)
        return self.like(self.builder.select(holds, self.like(yes).value, self.like(no).value))

    def call(self, name: str, *others: "_Vector") -> "_Vector":
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * (1 + len(others)))
        name = f"llvm.{name}.v{WIDTH}f32"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.like(self.builder.call(function, [x.value for x in (self, *others)]))

    def series(self, coefficients: Sequence[float]) -> "_Vector":
        """The polynomial with these coefficients, the constant first."""
        total = self.like(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = total * self + coefficient
        return total


def _whole(number: int) -> Any:
    return ir.Constant(_WHOLES, [number] * WIDTH)


def _exp(x: _Vector) -> _Vector:
    """exp(x) = 2^n e^r, where |r| <= ln(2) / 2. Underflow is slow, so a zero is not computed."""
    builder, bounded = x.builder, x.pick(">", -104, x.pick("<", 89, x, 89), 0)
    n = (bounded * math.log2(math.e)).call("rint")
    r = bounded - n * (355 / 512) - n * (math.log(2) - 355 / 512)  # the first product is exact
    near_one = r.series([1 / math.factorial(power) for power in range(8)])
    exponent = builder.fptosi(n.value, _WHOLES)
    half = builder.ashr(exponent, _whole(1))  # 2^128 overflows float32, so use two factors
    for part in (half, builder.sub(exponent, half)):
        bits = builder.shl(builder.add(part, _whole(127)), _whole(23))
        near_one = near_one * builder.bitcast(bits, _FLOATS)
    return x.pick(">", -104, near_one, x.pick("!=", x, x, 0))


def _log(x: _Vector) -> _Vector:
    """For x = m 2^e with sqrt(1/2) <= m < sqrt(2), uses log m = 2 artanh((m - 1) / (m + 1))."""
    builder, least = x.builder, 2.0**-126
    bits = builder.bitcast((x * x.pick("<", least, 2.0**24, 1)).value, _WHOLES)
    exponent = builder.ashr(builder.sub(bits, _whole(0x3F3504F3)), _whole(23))  # sqrt(1/2)
    m = x.like(builder.bitcast(builder.sub(bits, builder.shl(exponent, _whole(23))), _FLOATS))
    e, s = x.like(builder.sitofp(exponent, _FLOATS)) - x.pick("<", least, 24, 0), (m - 1) / (m + 1)
    value = e * math.log(2) + s * (s * s).series([2 / power for power in (1, 3, 5, 7, 9)])
    return x.pick(">", 0, x.pick("<", math.inf, value, x), x.pick("==", 0, -math.inf, math.nan))


def _tanh(x: _Vector) -> _Vector:
    small = x * (x * x).series([1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])  # Taylor series
    size = x.call("fabs")
    # Paddle's reaches 1 early, which shows in a squashed policy's log(1 - tanh^2 + 1e-6).
    large = size.pick(">", 7.905, 1, 1 - 2 / (_exp(size + size) + 1))
    return size.pick("<", 0.3, small, large.call("copysign", x))


def _affine(x: _Vector, y: _Vector, z: _Vector) -> _Vector:
    """x * y + z, rounded twice as by Paddle. Any flag stops numba from adding "contract"."""
    product = x.builder.fmul(x.value, y.value, flags=["afn"])
    return x.like(x.builder.fadd(product, z.value, flags=["afn"]))


# True and false are 1 and 0. As in Paddle, relu makes 0 of a NaN, and gate makes NaN of inf * 0.
FUNCTIONS: dict[str, Callable[..., _Vector]] = {
    "add": lambda x, y: x + y,
    "multiply": lambda x, y: x * y,
    "maximum": lambda x, y: x.pick("<", y, y, y.pick("!=", y, y, x)),
    "minimum": lambda x, y: x.pick(">", y, y, y.pick("!=", y, y, x)),
    "subtract": lambda x, y: x - y,
    "divide": lambda x, y: x / y,
    "affine": _affine,
    "power": lambda x, y: x.call("pow", y),
    "less": lambda x, y: x.pick("<", y, 1, 0),
    "at_most": lambda x, y: x.pick("<=", y, 1, 0),
    "equal": lambda x, y: x.pick("==", y, 1, 0),
    "where": lambda condition, x, y: condition.pick("!=", 0, x, y),
    "relu": lambda x: x.pick(">", 0, x, 0),
    "gate": lambda x, y: x * y.pick(">", 0, 1, 0),
    "abs": lambda x: x.call("fabs"),
    "floor": lambda x: x.call("floor"),
    "round": lambda x: x.call("rint"),
    "sqrt": lambda x: x.call("sqrt"),
    "sin": lambda x: x.call("sin"),
    "cos": lambda x: x.call("cos"),
    "exp": _exp,
    "log": _log,
    "tanh": _tanh,
    "sigmoid": lambda x: 1 / (1 + _exp(0 - x)),
}
CODES = {name: code for code, name in enumerate(FUNCTIONS)}
ADD, MULTIPLY, MAXIMUM, MINIMUM = FOLDS = range(4)


def _at(builder: Any, address: Any, index: Any, step: Any) -> Any:
    return builder.inttoptr(builder.add(address, builder.mul(index, step)), _FLOATS.as_pointer())


def _each_function(builder: Any, code: Any, count: int) -> Any:
    """Yields the first ``count`` functions, each with the builder placed in its switch case."""
    done = builder.append_basic_block()
    switch = builder.switch(code, done)
    for index, function in enumerate([*FUNCTIONS.values()][:count]):
        branch = builder.append_basic_block()
        switch.add_case(_INDEX(index), branch)
        builder.position_at_end(branch)
        yield function
        builder.branch(done)
    builder.position_at_end(done)


@intrinsic
def apply(typing_context: Any, code: Any, vectors: Any, out: Any, starts: Any, steps: Any) -> Any:
    """``out = function(x, y, z)``. An operand's step is ``BYTES``, or 0 to repeat one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code, vectors, out = arguments[:3]
        operands = [*zip(*(cgutils.unpack_tuple(builder, x) for x in arguments[3:]), strict=True)]
        for function in _each_function(builder, code, len(FUNCTIONS)):
            with cgutils.for_range(builder, vectors) as loop:
                values = [
                    _Vector(builder, builder.load(_at(builder, start, loop.index, step), align=4))
                    for start, step in operands[: len(inspect.signature(function).parameters)]
                ]
                target = _at(builder, out, loop.index, _INDEX(BYTES))
                builder.store(function(*values).value, target, align=4)

    whole, triple = types.int64, types.UniTuple(types.int64, 3)
    return types.void(whole, whole, whole, triple, triple), generate


@intrinsic
def fold(typing_context: Any, code: Any, count: Any, start: Any, step: Any, out: Any) -> Any:
    """Combines ``count`` vectors, ``step`` bytes apart, by one of ``FOLDS``, in order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code, count, start, step, out = arguments
        first = builder.load(_at(builder, start, _INDEX(0), step), align=4)
        total = cgutils.alloca_once_value(builder, first)
        for function in _each_function(builder, code, len(FOLDS)):
            with cgutils.for_range(builder, count, start=_INDEX(1)) as loop:
                pair = (
                    builder.load(total),
                    builder.load(_at(builder, start, loop.index, step), align=4),
                )
                builder.store(function(*(_Vector(builder, x) for x in pair)).value, total)
        builder.store(builder.load(total), _at(builder, out, _INDEX(0), step), align=4)

    return types.void(*[types.int64] * 5), generate
