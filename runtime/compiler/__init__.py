"""Turns a method written in plain Paddle into one call of a compiled loop (docs/compiler.md).

method -> tracing -> Paddle's IR, with Paddle's gradients -> rules -> graph -> schedule -> program
"""

from oarlock.compiler.method import compile

__all__ = ["compile"]
