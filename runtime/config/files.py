"""Reading and writing config files, and applying overrides. No key is checked here."""

import copy
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from oarlock import configs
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
    if path.is_file():
        return path
    if path.is_dir():
        raise InputError(f"{name} is a folder. A config is a YAML file or a shipped name.")
    nearby = [str(sibling) for sibling in path.parent.glob("*.y*ml")]
    hint = suggest(str(name), [*known, *nearby]) or "`oarlock list` shows the shipped ones."
    raise InputError(f"There is no config or file called {str(name)!r}. {hint}")


def read(path: Path) -> dict[str, Any]:
    try:
        keys = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {_describe(error)}.") from None
    if not isinstance(keys, dict):
        raise InputError(f"{path} should hold keys and values, such as `algorithm: ddpg`.")
    return merge({}, keys)


def dump(keys: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = None
    yaml.representer.sort_base_mapping_type_on_output = False
    try:
        yaml.dump(dict(keys), text)
    except YAMLError as error:
        raise InputError(f"A config can hold only what YAML can: {_describe(error)}.") from None
    return text.getvalue()


def parse_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """``KEY=VALUE`` arguments, each value read as YAML."""
    overrides = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not (key and equals):
            raise InputError(f"An override is KEY=VALUE, such as seed=1, not {argument!r}.")
        try:
            overrides[key] = YAML(typ="safe", pure=True).load(text)
        except (YAMLError, ValueError) as error:
            raise InputError(
                f"The value in {argument!r} is not valid: {_describe(error)}."
            ) from None
    return overrides


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """``base`` with ``overrides`` laid over it. A key may be dotted, as in ``env.id``."""
    merged = copy.deepcopy(dict(base))
    for dotted, value in overrides.items():
        *sections, key = str(dotted).split(".")
        node = merged
        for section in sections:
            if not isinstance(node.get(section), dict):
                node[section] = {}
            node = node[section]
        _lay_over(node, key, value)
    return merged


def _lay_over(node: dict[Any, Any], key: Any, value: Any) -> None:
    if isinstance(value, Mapping) and value and isinstance(node.get(key), dict):
        for inner, item in value.items():
            _lay_over(node[key], inner, item)
    else:
        node[key] = copy.deepcopy(value)


def _describe(error: Exception) -> str:
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    mark = getattr(error, "problem_mark", None)
    return f"{problem} (line {mark.line + 1})" if mark else problem
