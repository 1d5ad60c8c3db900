r"""Rewrites what Python users write in a config, and YAML would misread: (3, 4) and "C:\new"."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, YAMLError, tokens

TUPLE_TAG = "tag:yaml.org,2002:python/tuple"
PATH_TAG = "!path"  # a pathlib.Path
TEXT_TAG = "!text"  # text whose escapes are meant

_PATH = r'"((?:\\\\)?[^\\"\n]{0,260}(?:\\[^\\"\n]{1,260})+\\?)"'  # single backslashes only
_QUOTED_VALUE = re.compile(
    rf"""(?:^|(?P<key>[\w.-]{{1,80}})["']?:[ \t]*|[-\[,][ \t]*)(?P<quoted>{_PATH})"""
    r"(?=[ \t]*(?:[,\]}#\r\n]|$))"
)
_ESCAPE = r"\\(?:[0abtnvfreNLP_/ ]|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})"
_PLAINLY_A_PATH = re.compile(r"^([A-Za-z]:|\.\.?|~)\\|\\[^\\ ]*\w\.[A-Za-z]\w{0,11}$")
_KEY_OF_A_PATH = re.compile(r"(?:path|dir|directory|folder|file|filename|root)s?$", re.IGNORECASE)


def as_yaml(text: str, key: str) -> str:
    """The text with such values in YAML's own spelling. Each line keeps its number."""
    if "\\" in text:
        text = _QUOTED_VALUE.sub(lambda found: _literal_path(found, key), text)
    return _with_tuples(text) if "(" in text else text


def could_pass_for_a_path(text: str) -> bool:
    """Whether ``text`` has to be written with escapes that might then be read as backslashes."""
    return not text.isprintable() and bool(re.fullmatch(_PATH, json.dumps(text)))


def _literal_path(found: re.Match[str], key: str) -> str:
    inside = found["quoted"][1:-1]
    if "\\" not in re.sub(r"\\(u[\da-fA-F]{4}|/)", "", inside):  # as a JSON writer escapes
        return found[0]
    is_invalid = "\\" in re.sub(_ESCAPE, "", inside)
    if is_invalid or _PLAINLY_A_PATH.search(inside) or _KEY_OF_A_PATH.search(found["key"] or key):
        return found[0].removesuffix(found["quoted"]) + "'" + inside.replace("'", "''") + "'"
    return found[0]


def _with_tuples(text: str) -> str:
    """In brackets or braces YAML splits a tuple at its commas, so this works on the text."""
    starts = []
    with suppress(YAMLError):  # the parser will report it
        for token in YAML(typ="safe", pure=True).scan(text):
            if isinstance(token, tokens.ScalarToken) and token.plain and token.value[:1] == "(":
                starts.append(token.start_mark.index)
    parts, done = [], 0
    for start in starts:
        if start >= done and (end := _closing(text, start)):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value = ast.literal_eval(text[start:end])
                if isinstance(value, tuple):
                    lines = "\n" * text.count("\n", start, end)
                    parts += [text[done:start], _flow(value), lines]
                    done = end
    return "".join([*parts, text[done:]])


def _closing(text: str, start: int) -> int | None:
    """Just past the parenthesis that closes the one at ``start``, if the value ends there."""
    depth = 0
    for found in re.compile(r"""'[^'\n]*'|"[^"\n]*"|[():]""").finditer(text, start, start + 2**14):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if found[0] == ":" or depth > 20:
            return None
        if depth == 0:
            ends = re.compile(r"[ \t]*(?:[,\]}#:\r\n]|$)").match(text, found.end())
            return found.end() if ends else None
    return None


def _flow(value: Any) -> str:
    if isinstance(value, tuple | list):
        tag = "!!python/tuple " * isinstance(value, tuple)
        return f"{tag}[{', '.join(map(_flow, value))}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
