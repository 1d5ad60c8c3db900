"""A rule for each of Paddle's operators, by its name in Paddle's IR.

A rule takes the operands in order: a view, a list of views, a list of integers, or None. By
keyword it may ask for any of the operator's attributes, for ``graph``, for the ``operator``, for
``operand_dtype``, that of the first operand, and for ``out``, the shape of the first result. It
gives a view, a list, or a tuple of those, which are then reshaped to fit.

A rule is for float32, and for the other dtypes that ``dtypes.py`` lists it under. It follows
Paddle's CPU kernel at ties, infinities and NaNs too.
"""

from collections.abc import Callable
from typing import Any

from oarlock.compiler.rules import (
    activations,
    assignment,
    borrowed,
    elementwise,
    indexing,
    layers,
    losses,
    noise,
    norms,
    products,
    reductions,
    shapes,
)

RULES: dict[str, Callable[..., Any]] = {
    name: rule
    for module in (
        *(activations, assignment, borrowed, elementwise, indexing, layers, losses, noise),
        *(norms, products, reductions, shapes),
    )
    for name, rule in module.RULES.items()
}
