"""Parses YAML or JSON into keys. Rejects ambiguous or oversized input, and reports the line."""

import ast
import copy
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events, nodes
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.parser import Parser
from ruamel.yaml.reader import Reader, ReaderError

from oarlock.config.scanner import TUPLE_STYLE, Scanner
from oarlock.config.stored_arrays import StoredArray
from oarlock.config.values import COMMA_ADVICE, HAS_COMMA, THOUSANDS, MaybeThousands
from oarlock.errors import InputError
from oarlock.flags import TRUTHS, FlagWord

MAX_BYTES = 2**18
MAX_DEPTH = 20
MAX_VALUES = 20_000  # with every alias written out
PATTERNS = "fixed."  # the keys in this group are agents' names
TUPLE_TAG = "tag:yaml.org,2002:python/tuple"
PATH_TAG = "!path"  # a pathlib.Path
ARRAY_TAG = "!array"  # the name of a file beside the config: see StoredArray
TEXT_TAG = "!text"  # text whose backslash escapes are real, so it is not a Windows path
_USERS_PART = re.compile(rf"^{re.escape(PATTERNS)}|kwargs\.", re.IGNORECASE)
_TEXT, _FLAG_WORD, _PYTHON_TUPLE = "tag:yaml.org,2002:str", "!flag", "!tuple"


class _LineError(ValueError):
    def __init__(self, problem: str, place: Any) -> None:
        super().__init__(f"line {place.start_mark.line + 1}: {problem}")


class _Constructor(SafeConstructor):
    def construct_yaml_float(self, node: Any) -> float:
        value = super().construct_yaml_float(node)
        return MaybeThousands(value) if THOUSANDS.fullmatch(node.value) else value


_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.construct_yaml_float)
_Constructor.add_constructor(
    TUPLE_TAG, lambda self, node: tuple(self.construct_sequence(node, True))
)
_Constructor.add_constructor(PATH_TAG, lambda self, node: Path(self.construct_scalar(node)))
_Constructor.add_constructor(ARRAY_TAG, lambda self, node: StoredArray(self.construct_scalar(node)))
_Constructor.add_constructor(_FLAG_WORD, lambda self, node: FlagWord(self.construct_scalar(node)))
_Constructor.add_constructor(_PYTHON_TUPLE, lambda self, node: tuple(ast.literal_eval(node.value)))
_Constructor.add_constructor(TEXT_TAG, _Constructor.construct_scalar)


class _LimitedParser(Parser):
    """Checks size and depth as it goes, before values are built or aliases are expanded."""

    def __init__(self, loader: YAML) -> None:
        super().__init__(loader)
        self._count = 0
        self._anchors: dict[str, tuple[int, int]] = {}  # each one's value count and height
        # For each open collection: its anchor, the value count before it, and its greatest depth.
        self._open: list[list[Any]] = []

    def get_event(self) -> Any:
        event, values, height = super().get_event(), 1, 0
        if isinstance(event, events.CollectionEndEvent):
            anchor, before, reached = self._open.pop()
            values, height = 0, reached - len(self._open)
            self._anchors[anchor] = (self._count - before, height)
        elif isinstance(event, events.AliasEvent):
            if any(event.anchor == anchor for anchor, _, _ in self._open):
                raise _LineError(f"the alias *{event.anchor} lies inside itself.", event)
            values, height = self._anchors.get(event.anchor, (1, 0))
        elif isinstance(event, events.CollectionStartEvent):
            self._open.append([event.anchor, self._count, 0])
        self._count += values
        depth = len(self._open) + height
        if self._open:
            self._open[-1][2] = max(self._open[-1][2], depth)
        if depth > MAX_DEPTH:
            raise _LineError(f"a config may be nested {MAX_DEPTH} deep, and no more.", event)
        if self._count > MAX_VALUES:
            raise _LineError(
                f"a config may hold {MAX_VALUES:,} values, with its aliases written out.", event
            )
        return event


class _Yaml(YAML):
    def __init__(self, key: str) -> None:
        super().__init__(typ="safe", pure=True)
        self.Scanner, self.Parser, self.Constructor = Scanner, _LimitedParser, _Constructor
        self.key = key  # for an override, the dotted key whose value is being parsed


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            size = max(path.stat().st_size, len(content))
            raise InputError(f"{path} has {size:,} bytes, and a config may have {MAX_BYTES:,}.")
        return Reader(content).prefix(len(content)).strip("\ufeff\0")  # strip BOM and end NUL
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ReaderError as error:
        line = content.decode(errors="replace")[: error.position].count("\n") + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text, or has a control character. Save it as "
            "UTF-8."
        ) from None


def parse(text: str, source: str, key: str = "") -> tuple[Any, dict[str, int]]:
    """The value, and the line of each dotted key, in lower case. Errors begin with ``source``.

    ``key`` is the dotted key whose value the text is, if it is not a whole config.
    """
    return copy.deepcopy(_parsed(text, source, key))


@lru_cache(maxsize=32)  # a command reads a run's config several times, and the parser is slow
def _parsed(text: str, source: str, key: str) -> tuple[Any, dict[str, int]]:
    try:
        yaml = _Yaml(key)
        root = yaml.compose(text)
        lines: dict[str, int] = {}
        _check_node(root, key and f"{key}.", lines, set())
        return (None if root is None else yaml.constructor.construct_document(root)), lines
    except _LineError as error:
        raise InputError(f"{source}, {error}") from None
    except YAMLError as error:
        raise InputError(f"{source}{_describe(error, text)}") from None
    except (ValueError, TypeError, LookupError, AttributeError, AssertionError) as error:
        raise InputError(f"{source} is not valid YAML: {error!s:.200}.") from None  # a bad !!tag


def _check_node(node: Any, path: str, lines: dict[str, int], settled: set[str]) -> None:
    """``settled`` gathers the dotted keys that have a value, as opposed to a group of keys."""
    if isinstance(node, nodes.ScalarNode) and not node.style and HAS_COMMA.fullmatch(node.value):
        raise _LineError(f"{node.value} {COMMA_ADVICE}.", node)
    if isinstance(node, nodes.ScalarNode) and node.style == TUPLE_STYLE:
        node.tag = _PYTHON_TUPLE
    is_bare = isinstance(node, nodes.ScalarNode) and not node.style
    if is_bare and "kwargs." in path.lower():  # elsewhere these can be the names of choices
        if node.value == "None":
            node.tag = "tag:yaml.org,2002:null"
        elif node.tag == _TEXT and node.value.lower() in TRUTHS:
            node.tag = _FLAG_WORD
    if isinstance(node, nodes.SequenceNode):
        for index, item in enumerate(node.value):
            _check_node(item, f"{path}{index}.", lines, settled)
    for key, value in _pairs(node):
        if node.flow_style and re.fullmatch(r"\d+([eE].*)?", key.value) and value.value == "":
            raise _LineError(f"the number before ',{key.value}' {COMMA_ADVICE}.", key)
        ours, theirs = split_owners(path + key.value)
        dotted = ours.lower() + theirs
        is_group = isinstance(value, nodes.MappingNode)
        if dotted in settled or (dotted in lines and not is_group):
            raise _LineError(
                f"{path}{key.value} is repeated: line {lines[dotted]} has it too. Keep one.", key
            )
        lines[dotted] = key.start_mark.line + 1
        settled |= set() if is_group else {dotted}
        _check_node(value, f"{dotted}.", lines, settled)


def _pairs(node: Any) -> Iterator[tuple[Any, Any]]:
    for key, value in node.value if isinstance(node, nodes.MappingNode) else ():
        if not isinstance(key, nodes.ScalarNode):
            raise _LineError("a key must be a name, not a list or a group.", key)
        if key.value != "<<":  # keys merged in with << may be overridden
            yield key, value


def split_owners(dotted: str) -> tuple[str, str]:
    """Splits a dotted key into Oarlock's part and the user's part under ``kwargs`` or ``fixed``."""
    found = _USERS_PART.search(dotted)
    end = found.end() if found else len(dotted)
    return dotted[:end], dotted[end:]


def _parses(text: str) -> bool:
    try:
        return any(list(_Yaml("").parse(text)))
    except (YAMLError, _LineError):
        return False


def _describe(error: YAMLError, text: str) -> str:
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    mark = getattr(error, "problem_mark", None)
    index = mark.index if mark else getattr(error, "position", None)
    if index is None:
        return f" is not valid YAML: {problem}."
    line = len(re.findall(r"\r\n|\r|\n", text[:index])) + 1
    if text[index : index + 1] == "\t":
        return f", line {line}: there is a tab, where YAML takes only spaces."
    outside_comments = re.search(r"(?:^|[\r\n])[^#\r\n]*\xa0", text)
    if outside_comments and _parses(text.replace("\xa0", " ")):
        line = len(text[: outside_comments.end()].splitlines())
        return f", line {line}: there is a no-break space, where YAML takes only plain ones."
    return f", line {line}: not valid YAML: {problem:.200}."
