"""A rule for each of Paddle's operators, by its name in Paddle's IR.

A rule takes the operands in order: a view, a list of views, a list of integers, or None. By
keyword it may ask for any of the operator's attributes, for ``graph``, and for ``out``, the shape
of the first result. It gives a view, a list, or a tuple of those, which are then reshaped to fit.
"""

from collections.abc import Callable
from typing import Any

from oarlock.compiler.rules import elementwise, indexing, layers, losses, noise, reductions, shapes

RULES: dict[str, Callable[..., Any]] = {
    name: rule
    for module in (elementwise, indexing, layers, losses, noise, reductions, shapes)
    for name, rule in module.RULES.items()
}
