"""``yes``, ``no``, ``on`` and ``off`` in a config's ``kwargs``, which YAML 1.2 reads as text."""

from typing import Any

TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class FlagWord(str):
    """One of those words, written without quotes. It is a flag, unless text is asked for."""

    def __bool__(self) -> bool:
        return TRUTHS[self.lower()]


def with_words_as(kind: type[bool] | type[str], value: Any) -> Any:
    """``value``, with each FlagWord in it as a flag or as plain text."""
    if isinstance(value, FlagWord):
        return kind(value)
    if type(value) is dict and value:
        return {key: with_words_as(kind, item) for key, item in value.items()}
    if type(value) in (list, tuple) and value:
        own = str if any(type(item) is str for item in value) else kind  # as in [dk, no, se]
        return type(value)(
            own(item) if isinstance(item, FlagWord) else with_words_as(kind, item) for item in value
        )
    return value
