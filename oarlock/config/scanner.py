"""YAML's scanner, taught two things that Python users write: (3, 4) and "C:\\new"."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ruamel.yaml import scanner, tokens

TUPLE_STYLE = "("  # of a scalar that is a Python tuple
LONGEST_TUPLE, LONGEST_PATH = 2**14, 2**12  # characters

_PATH = re.compile(r'"((?:\\\\)?[^\\"\n]{0,260}(?:\\[^\\"\n]{1,260})+\\?)"')  # single backslashes
_VALUE_ENDS = re.compile(r"[ \t]*(?:[,\]}#\r\n\0]|$)")
_ESCAPE = r"\\(?:[0abtnvfreNLP_/ ]|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})"
_PLAINLY_A_PATH = re.compile(r"^([A-Za-z]:|\.\.?|~)\\|\\[^\\ ]*\w\.[A-Za-z]\w{0,11}$")
_KEY_OF_A_PATH = re.compile(
    r"""(?:path|dir|directory|folder|file|filename|root)s?["']?:[ \t]*$""", re.IGNORECASE
)


class Scanner(scanner.Scanner):
    def scan_plain(self) -> Any:
        """Scans a Python tuple as one token. Inside [] or {}, YAML would split it at commas."""
        if self.reader.peek() == "(" and (text := _tuple_at(self.reader.prefix(LONGEST_TUPLE))):
            return self._token(len(text), text, TUPLE_STYLE)
        return super().scan_plain()

    def scan_flow_scalar(self, style: str) -> Any:
        """In double quotes, YAML would read the backslashes of a Windows path as escapes."""
        ahead, mark = self.reader.prefix(LONGEST_PATH), self.reader.get_mark()
        if (found := _PATH.match(ahead)) and _VALUE_ENDS.match(ahead, found.end()):
            before = mark.buffer[max(mark.pointer - 100, 0) : mark.pointer]
            is_tagged = re.search(r"(^|\s)!\S* +$", before)
            key = before if before.rstrip().endswith(":") else f"{self.loader.key}:"
            if not is_tagged and _is_path(found[1], key):
                return self._token(found.end(), found[1], "'")
        return super().scan_flow_scalar(style)

    def _token(self, length: int, value: str, style: str) -> tokens.ScalarToken:
        start = self.reader.get_mark()
        self.reader.forward(length)
        return tokens.ScalarToken(value, False, start, self.reader.get_mark(), style)


def could_pass_for_a_path(text: str) -> bool:
    """Whether ``text`` needs escapes that the scanner could mistake for a Windows path."""
    return not text.isprintable() and bool(_PATH.fullmatch(json.dumps(text)))


def _is_path(inside: str, before: str) -> bool:
    if "\\" not in re.sub(r"\\(u[\da-fA-F]{4}|/)", "", inside):  # only JSON-style escapes
        return False
    has_no_such_escape = "\\" in re.sub(_ESCAPE, "", inside)
    return bool(
        has_no_such_escape or _PLAINLY_A_PATH.search(inside) or _KEY_OF_A_PATH.search(before)
    )


def _tuple_at(text: str) -> str | None:
    """The tuple of plain values with which ``text`` begins, if that is a whole value."""
    depth = 0
    for found in re.finditer(r"""'[^'\n]*'|"[^"\n]*"|[():]""", text):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if found[0] == ":" or depth > 20:
            return None
        if depth == 0:
            source = text[: found.end()]
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value = ast.literal_eval(source)
                json.dumps(value, allow_nan=False)  # a config can store no set, bytes or complex
                is_whole = _VALUE_ENDS.match(text, found.end())
                return source if isinstance(value, tuple) and is_whole else None
            return None
    return None
