"""Spares a loop that runs only Oarlock's own code the full check of a program at each call."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: A program that has passed its full check with this value checks only its numbers from then on.
#: With None, every call gets the full check.
stretch: ContextVar[object | None] = ContextVar("stretch", default=None)


@contextmanager
def steady() -> Iterator[None]:
    """Promises that, between compiled calls, this thread changes nothing they read but numbers."""
    token = stretch.set(object())
    try:
        yield
    finally:
        stretch.reset(token)


@contextmanager
def unsteady() -> Iterator[None]:
    """For code that may change anything, and may make compiled calls in between."""
    token = stretch.set(None)
    try:
        yield
    finally:
        stretch.reset(token)
        doubt()


def doubt() -> None:
    """Code that may change anything has run, so every program is checked in full again."""
    if stretch.get() is not None:
        stretch.set(object())
