"""Keeps the passwords and tokens in a config out of what is shown or sent to others."""

import re
from collections.abc import Callable
from typing import Any

WITHHELD = "(withheld)"
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|apikey|accesstoken|authtoken|(^|_)id_rsa"
    r"|(^|_)(token|auth|authorization|pwd|pass|pin|cookie)s?($|_(file|path|dir|id)s?$)"
    r"|(^|_)key($|_(file|path)s?$)|(api|access|private|ssh)_keys?($|_)"
)
_SECRET_IN_TEXT = re.compile(
    r"://[^/\s]*@|(^|[?&;\s])\w*(key|token|secret|password|pwd|sig)\w*=|^(bearer|basic) \S{8}", re.I
)


def is_secret(key: str, value: Any) -> bool:
    """Whether a value looks like a secret, by a part of its dotted key or by what it holds."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower().split(".")
    is_named = any(map(_SECRET_NAME.search, words)) and key != "cluster.key"  # a file's name
    return type(value) in (str, int) and (is_named or bool(_SECRET_IN_TEXT.search(str(value))))


def withheld(value: Any, hides: Callable[[str, Any], bool] = is_secret, key: str = "") -> Any:
    """A tree of keys, without the values for which ``hides(dotted key, value)`` is true."""
    if isinstance(value, dict):
        return {k: withheld(v, hides, f"{key}.{k}" if key else str(k)) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(withheld(item, hides, key) for item in value)
    return WITHHELD if hides(key, value) else value


def has_secret(keys: dict[str, Any]) -> bool:
    return withheld(keys) != keys
