"""Finding, reading and writing config files, and applying overrides. No key is checked here."""

import copy
import io
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.representer import SafeRepresenter

from oarlock import configs
from oarlock.config import pythonisms, reading
from oarlock.errors import InputError, suggest


def shipped() -> dict[str, Path]:
    """The configs that come with Oarlock, by name."""
    files = Path(configs.__file__).parent.glob("*.yaml")
    return {path.stem: path for path in sorted(files, key=lambda path: path.stem)}


def find(name: str | Path) -> Path:
    """The file of a shipped config, or of the user's own."""
    known, path = shipped(), Path(name).expanduser()
    if str(name) in known:
        return known[str(name)]
    if path.exists() and not path.is_dir():
        return path
    if str(name).lower() in known:
        return known[str(name).lower()]
    if path.is_dir():
        raise InputError(f"{name} is a folder. A config is a YAML file or a shipped name.")
    nearby = [str(sibling) for sibling in path.parent.glob("*.y*ml")]
    hint = suggest(str(name), [*known, *nearby]) or "`oarlock list` shows the shipped ones."
    raise InputError(f"There is no config or file called {str(name)!r}. {hint}")


def read(path: Path) -> dict[str, Any]:
    return read_with_places(path)[0]


def read_with_places(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The keys, and for messages, where each dotted key stands."""
    keys, lines = reading.parse(reading.read_text(path), str(path))
    if not isinstance(keys, dict):
        raise InputError(f"{path} should hold keys and values, such as `algorithm: ddpg`.")
    return merge({}, keys), {key: f"{path}, line {line}" for key, line in lines.items()}


def parse(text: str) -> dict[str, Any]:
    """Undoes ``dump``."""
    if len(text.encode()) > reading.MAX_BYTES:
        raise InputError(f"A config may have {reading.MAX_BYTES:,} bytes, not {len(text):,}.")
    return reading.parse(text, "The config")[0]


class _Tuple(tuple[Any, ...]):
    """One that must come back as a tuple. Those of the schema's own keys are written as lists."""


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
        """Text that looks like a number with a comma, None or a tuple must not come back bare."""
        if pythonisms.could_pass_for_a_path(data):
            return self.represent_scalar(pythonisms.TEXT_TAG, data, '"')
        is_quoted = "," in data or data == "None" or data.startswith("(")
        return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if is_quoted else None)

    def represent_data(self, data: Any) -> Any:
        is_numpy_number = getattr(data, "shape", None) == ()
        return super().represent_data(data.item() if is_numpy_number else data)


_Representer.add_representer(str, _Representer.represent_str)
_Representer.add_representer(
    _Tuple, lambda self, items: self.represent_sequence(pythonisms.TUPLE_TAG, items)
)
_Representer.add_multi_representer(
    PurePath, lambda self, path: self.represent_scalar(pythonisms.PATH_TAG, str(path), "'")
)
_Representer.add_multi_representer(float, lambda self, value: self.represent_float(float(value)))


def dump(keys: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style = _Representer, None
    yaml.representer.sort_base_mapping_type_on_output = False
    try:
        yaml.dump(_with_tuples(dict(keys), False), text)
    except (YAMLError, RecursionError) as error:
        raise InputError(f"A config can hold only what YAML can: {error!s:.200}.") from None
    return text.getvalue()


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
    """``base`` with ``overrides`` laid over it. A key may be dotted, as in ``env.id``."""
    merged = copy.deepcopy(dict(base))
    for dotted, value in overrides.items():
        if str(dotted).count(".") >= reading.MAX_DEPTH:
            raise InputError(f"A config may be nested {reading.MAX_DEPTH} deep: {dotted!s:.80}")
        is_pattern = str(dotted).lower().startswith(reading.PATTERNS)  # whose dots are its own
        *sections, key = str(dotted).split(".", 1 if is_pattern else -1)
        node, path = merged, ""
        for section in sections:
            section = _spelling(node, section, path)
            if not isinstance(node.get(section), dict):
                node[section] = {}
            node, path = node[section], f"{path}{section}."
        _lay_over(node, key, value, path)
    return merged


def _lay_over(node: dict[Any, Any], key: Any, value: Any, path: str) -> None:
    key = _spelling(node, key, path)
    if isinstance(value, Mapping) and value and isinstance(node.get(key), dict):
        for inner, item in value.items():
            _lay_over(node[key], inner, item, f"{path}{key}.")
    else:
        node[key] = copy.deepcopy(value)


def _spelling(node: dict[Any, Any], key: Any, path: str) -> Any:
    """The key as ``node`` already spells it."""
    if path.lower() == reading.PATTERNS:  # an agent may be called 0
        return next((old for old in node if str(old) == str(key)), key)
    if key in node or "kwargs." in path.lower() or len(node) > 200:
        return key
    return next((old for old in node if str(old).lower() == str(key).lower()), key)
