"""Marks the classes whose objects the compiler hands on as they are."""


class Opaque:
    """The compiler neither copies such an object nor checks it, so tracing must not change it."""
