"""Products other than ``matmul``, written as matrix products."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.compiler import operations as ops
from oarlock.compiler.graph import View
from oarlock.compiler.rules.constants import require

Term = tuple[View, str]  # an operand of einsum, and a letter for each of its axes


def _arranged(term: Term, letters: str) -> View:
    """Sums over the axes that ``letters`` lacks, and gives length 1 to those that it adds."""
    x, own = term
    summed = [axis for axis, letter in enumerate(own) if letter not in letters]
    x = ops.reduce(x, summed)
    shape = [x.shape[own.index(letter)] if letter in own else 1 for letter in letters]
    order = [own.index(letter) for letter in letters if letter in own]
    return ops.reshape(x.transpose(order + summed), shape)


def _contracted(terms: Sequence[Term], out: str) -> View:
    if len(terms) == 1:
        return _arranged(terms[0], out)
    (_, left), (_, right) = terms
    lengths = _lengths(terms)
    batch = "".join(c for c in out if c in left and c in right)
    rows, columns = (
        "".join(c for c in out if c in own and c not in batch) for own in (left, right)
    )
    inner = "".join(c for c in left if c in right and c not in out)

    def matrix(term: Term, *groups: str) -> View:
        letters = "".join(groups)
        x = _arranged(term, letters).expand([lengths[c] for c in letters])
        return ops.reshape(x, [math.prod(lengths[c] for c in group) for group in groups])

    product = ops.matmul(
        matrix(terms[0], batch, rows, inner), matrix(terms[1], batch, inner, columns)
    )
    letters = batch + rows + columns
    return _arranged((ops.reshape(product, [lengths[c] for c in letters]), letters), out)


def _lengths(terms: Sequence[Term]) -> dict[str, int]:
    pairs = [pair for x, letters in terms for pair in zip(letters, x.shape, strict=True)]
    return dict(sorted(pairs))  # the longest stays, as an axis of length 1 broadcasts


def _terms(operands: Sequence[View], equation: str) -> tuple[list[Term], str]:
    given, _, out = equation.partition("->")
    words = given.split(",")
    is_plain = "." not in equation and all(len({*word}) == len(word) for word in (*words, out))
    require(is_plain and len(words) <= 2, f"the einsum {equation}")
    return [*zip(operands, words, strict=True)], out


def _einsum(operands: list[View], *, equation: str, operator: Any) -> tuple[Any, ...]:
    """The last result stands for the operands, which the gradient reads back from it."""
    caches = [None] * len(operator.results[1] or ())
    return _contracted(*_terms(operands, equation)), caches, operands[: len(operator.results[2])]


def _einsum_grad(operands: list[View], caches: Any, g: View, *, equation: str) -> list[View]:
    terms, out = _terms(operands, equation)
    lengths, grads = _lengths(terms), []
    for index, (x, letters) in enumerate(terms):
        grad = _contracted([(g, out), *terms[:index], *terms[index + 1 :]], letters)
        grads.append(ops.unbroadcast(grad.expand([lengths[c] for c in letters]), x.shape))
    return grads


def _addmm_grad(
    start: View, x: View, y: View, g: View, *, alpha: float, beta: float
) -> tuple[View, ...]:
    by_start = ops.unbroadcast(g, start.shape) * beta
    return by_start, ops.matmul(g, y.swap()) * alpha, ops.matmul(x.swap(), g) * alpha


def _column(x: View) -> View:
    return ops.reshape(x, [x.size, 1])


RULES: dict[str, Callable[..., Any]] = {
    "einsum": _einsum,
    "einsum_grad": _einsum_grad,
    "addmm": lambda start, x, y, *, alpha, beta: (
        ops.matmul(x, y) * alpha + (start * beta if beta else 0)
    ),
    "addmm_grad": _addmm_grad,
    "mv": lambda x, y: ops.matmul(x, _column(y)),
    "mv_grad": lambda x, y, g: (_column(g) * y, ops.matmul(x.swap(), _column(g))),
    "dot": lambda x, y: ops.reduce(x * y, [-1]),
    "dot_grad": lambda x, y, g: tuple(z * ops.reshape(g, [*x.shape[:-1], 1]) for z in (y, x)),
}
