"""Finding, reading and writing config files, and applying overrides. No key is checked here."""

import copy
import functools
import io
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from oarlock import configs
from oarlock.config import reading, scanner
from oarlock.config.names import plain
from oarlock.config.stored_arrays import StoredArray, stored_arrays
from oarlock.config.values import LINE_KEYS
from oarlock.errors import InputError, suggest
from oarlock.flags import TRUTHS, FlagWord


class Layer(NamedTuple):
    """One config's keys as they are written, without those that it inherits."""

    keys: dict[str, Any]
    folder: Path  # where the files that they name are
    places: Mapping[str, str] = {}  # each dotted key's file and line, for messages
    path: Path | None = None
    is_shipped: bool = False


def shipped() -> dict[str, Path]:
    """The configs that come with Oarlock, by name."""
    files = Path(configs.__file__).parent.glob("*.yaml")
    return {path.stem: path for path in sorted(files, key=lambda path: path.stem)}


def find(name: str | Path, folder: Path = Path()) -> Path:
    """The file of a shipped config, or of the user's own, which is looked for in ``folder``."""
    # Path's own methods raise for a name that is too long, or for ~ and an unknown user.
    known, path = shipped(), folder / os.path.expanduser(name)  # noqa: PTH111
    if str(name) in known:
        return known[str(name)]
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110
        return path
    if str(name).lower() in known:
        return known[str(name).lower()]
    if os.path.isdir(path):  # noqa: PTH112
        hint = f" This run's is {Path(name, 'config.yaml')}." * (path / "config.yaml").exists()
        raise InputError(f"{name} is a folder. A config is a YAML file or a shipped name.{hint}")
    nearby = [str(Path(name).parent / sibling.name) for sibling in path.parent.glob("*.y*ml")]
    hint = suggest(str(name), [*known, *nearby]) or "`oarlock list` shows the shipped ones."
    where = f" in {folder}" * (folder != Path())
    raise InputError(f"There is no config or file called {str(name)!r}{where}. {hint}")


def read(path: Path) -> dict[str, Any]:
    """The keys, laid over those of the configs that it extends."""
    return functools.reduce(merge, (layer.keys for layer in chain(read_layer(path))), {})


def read_with_places(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The file's own keys, and each dotted key's file and line for messages."""
    layer = read_layer(path)
    return merge({}, layer.keys), dict(layer.places)


def read_layer(path: Path) -> Layer:
    keys, lines = reading.parse(reading.read_text(path), str(path))
    if not isinstance(keys, dict):
        raise InputError(f"{path} should hold keys and values, such as `algorithm: ddpg`.")
    is_shipped = path.parent == Path(configs.__file__).parent
    name = path.stem if is_shipped else path
    places = {plain(key): f"{name}, line {line}" for key, line in lines.items()}
    folder = path.resolve().parent if path.is_symlink() else path.parent
    for array in stored_arrays(keys):
        array.folder = folder.absolute()
    return Layer(keys, folder, places, path, is_shipped)


def chain(child: Layer) -> list[Layer]:
    """The inheritance chain of ``child``, from its furthest ancestor to itself."""
    layers: list[Layer] = []
    seen = [child.path.resolve()] if child.path else []
    while True:
        names = [value for key, value in child.keys.items() if plain(key) == "extends"]
        own = {key: value for key, value in child.keys.items() if plain(key) != "extends"}
        layers.append(child._replace(keys=own))
        if names in ([], [None]):
            return layers[::-1]
        place = f"{child.places['extends']}: " if "extends" in child.places else ""
        if len(names) > 1 or not (names[0] and isinstance(names[0], str | os.PathLike)):
            raise InputError(
                f"{place}extends takes one shipped name or file, not {names[-1]!r:.80}."
            )
        try:
            path = find(os.fspath(names[0]), child.folder)
        except InputError as error:
            raise InputError(f"{place}extends: {error}") from None
        if path.resolve() in seen:
            loop = [each.name for each in seen[seen.index(path.resolve()) :]]
            raise InputError(f"{place}extends makes a loop: {' -> '.join([*loop, loop[0]])}.")
        seen.append(path.resolve())
        child = read_layer(path)


def parse(text: str) -> dict[str, Any]:
    """Undoes ``dump``."""
    if len(text.encode()) > reading.MAX_BYTES:
        raise InputError(f"A config may have {reading.MAX_BYTES:,} bytes, not {len(text):,}.")
    return reading.parse(text, "The config")[0]


class _Tuple(tuple[Any, ...]):
    """A tuple that must load back as a tuple. Those outside kwargs are written as lists."""


def _with_tuples(value: Any, in_kwargs: bool) -> Any:
    if type(value) is dict:
        return {
            key: _with_tuples(item, in_kwargs or str(key).lower().endswith("kwargs"))
            for key, item in value.items()
        }
    if type(value) in (list, tuple):
        items = [_with_tuples(item, in_kwargs) for item in value]
        return _Tuple(items) if in_kwargs and type(value) is tuple else items
    return value


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> Any:
        """Quotes text that would come back as a number, None, a flag or a tuple."""
        if scanner.could_pass_for_a_path(data):
            return self.represent_scalar(reading.TEXT_TAG, data, '"')
        is_quoted = "," in data or data == "None" or data.lower() in TRUTHS or data.startswith("(")
        return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if is_quoted else None)

    def represent_data(self, data: Any) -> Any:
        is_numpy_number = getattr(data, "shape", None) == ()
        return super().represent_data(data.item() if is_numpy_number else data)


_Representer.add_representer(str, _Representer.represent_str)
_Representer.add_representer(
    FlagWord, lambda self, word: SafeRepresenter.represent_str(self, str(word))
)
_Representer.add_representer(
    StoredArray, lambda self, name: self.represent_scalar(reading.ARRAY_TAG, str(name))
)
_Representer.add_representer(
    _Tuple, lambda self, items: self.represent_sequence(reading.TUPLE_TAG, items)
)
_Representer.add_multi_representer(
    PurePath, lambda self, path: self.represent_scalar(reading.PATH_TAG, str(path), "'")
)
_Representer.add_multi_representer(float, lambda self, value: self.represent_float(float(value)))


def dump(keys: Mapping[str, Any]) -> str:
    return _dumped(keys, None)


def dump_line(key: str, value: Any) -> str:
    return _dumped({key: value}, True).strip()[1:-1]


def as_override(key: str, value: Any) -> str:
    """The argument that ``parse_overrides`` reads as this key and value."""
    name = "kwargs" if "kwargs" in key.lower() else "plain"
    return f"{key}={dump_line(name, value).removeprefix(f'{name}: ')}"


def _dumped(keys: Mapping[str, Any], on_one_line: bool | None) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style = _Representer, on_one_line
    yaml.width = sys.maxsize if on_one_line else None
    yaml.representer.sort_base_mapping_type_on_output = False
    try:
        yaml.dump(_with_tuples(dict(keys), False), text)
    except (YAMLError, RecursionError):
        key, value = _unstorable(keys, yaml.representer)
        raise InputError(
            f"{key} is of the type {type(value).__name__}, and a run's config can store only "
            "numbers, text, lists, dicts, arrays and tables. Give the name of a file that holds "
            "the data, or pass a function that makes the env with it: env=lambda: MyEnv(data)."
        ) from None
    return text.getvalue()


def _unstorable(keys: Mapping[Any, Any], representer: Any, depth: int = 0) -> tuple[str, Any]:
    """The dotted key and the value of the first thing that YAML cannot write."""
    for key, value in keys.items():
        try:
            representer.represent_data(_with_tuples(value, False))
        except (YAMLError, RecursionError):
            if type(value) not in (dict, list, tuple) or depth == reading.MAX_DEPTH:
                return str(key), value
            items = value if type(value) is dict else dict(enumerate(value))
            inner, value = _unstorable(items, representer, depth + 1)
            return f"{key}.{inner}", value
    return "a key", next(iter(keys))


def parse_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """``KEY=VALUE`` arguments, each value read as YAML. Of a repeated key, the last stands."""
    overrides = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not (key and equals):
            raise InputError(f"An override is KEY=VALUE, such as seed=1, not {argument!r}.")
        overrides[key] = reading.parse(text, f"The value in {argument!r:.200}", key)[0]
    return overrides


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """``base`` with ``overrides`` applied. A key may be dotted, as in ``env.id``.

    Groups merge. A list, a whole schedule or an empty group replaces the old value.
    """
    merged, written = copy.deepcopy(dict(base)), {str(key).lower() for key in overrides}
    for dotted, value in overrides.items():
        if str(dotted).count(".") >= reading.MAX_DEPTH:
            raise InputError(f"A config may be nested {reading.MAX_DEPTH} deep: {dotted!s:.80}")
        if str(dotted).lower() == "data" and isinstance(value, str | PurePath):
            dotted = "data.source"  # so that the group's other keys can join it
        is_pattern = str(dotted).lower().startswith(reading.PATTERNS)  # its dots do not nest
        *sections, key = str(dotted).split(".", 1 if is_pattern else -1)
        node, path = merged, ""
        for section in sections:
            section = _spelling(node, section, path, written)
            if not isinstance(node.get(section), dict):
                node[section] = {}
            node, path = node[section], f"{path}{section}."
        _lay_over(node, _spelling(node, key, path, written), value, path)
    return merged


def _lay_over(node: dict[Any, Any], key: Any, value: Any, path: str) -> None:
    is_group = isinstance(value, Mapping) and value and isinstance(node.get(key), dict)
    if is_group and not _is_one_value(f"{path}{key}", node[key], value):
        path, group = f"{path}{key}.", node[key]
        written = {f"{path}{inner}".lower() for inner in value}
        for inner, item in value.items():
            _lay_over(group, _spelling(group, inner, path, written), item, path)
    else:
        node[key] = copy.deepcopy(value)


def _is_one_value(dotted: str, old: Mapping[Any, Any], new: Mapping[Any, Any]) -> bool:
    """Whether ``new`` replaces ``old`` without merging: it is a whole schedule or one wrapper."""
    before, after = ({str(key).lower() for key in each} for each in (old, new))
    is_schedule = {"start", "end"} <= after and before | after <= {*LINE_KEYS}
    is_wrapper = plain(dotted) == "env.wrappers" and "id" in after
    return is_wrapper or (is_schedule and "kwargs" not in dotted.lower())


def _spelling(node: dict[Any, Any], key: Any, path: str, written: Collection[str]) -> Any:
    """The key as ``node`` spells it. Two spellings that are both in ``written`` stay apart."""
    if path.lower() == reading.PATTERNS:  # an agent may be called 0
        return next((old for old in node if str(old) == str(key)), key)
    if key in node or "kwargs." in path.lower() or len(node) > 200:
        return key
    for old in node:
        is_beside = f"{path}{old}".lower() in written
        if str(old).lower() == str(key).lower() or (plain(old) == plain(key) and not is_beside):
            return old
    return key
