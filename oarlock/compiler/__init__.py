"""Turns a method written in plain Paddle into one call of a compiled loop (docs/compiler.md)."""

from oarlock.compiler.method import compile

__all__ = ["compile"]
