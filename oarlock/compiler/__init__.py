"""Turns a method written in plain Paddle into one call of a compiled loop (docs/compiler.md)."""

from oarlock.compiler.marks import compile, eager

__all__ = ["compile", "eager"]
