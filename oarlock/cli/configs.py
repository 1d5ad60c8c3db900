"""``oarlock list``, ``oarlock config`` and ``oarlock schema``."""

import json
import logging
from typing import Annotated, Any

import typer

from oarlock.cli.arguments import ConfigName, Overrides, complete_config
from oarlock.cli.trust import TrustFlag, asking

ALIGNED_UP_TO = 44  # the widest line that moves the others' comments to the right


def list_configs() -> None:
    """List the shipped configs."""
    from oarlock.config.files import shipped

    configs = shipped()
    width = max(map(len, configs))
    for name, path in configs.items():
        summary = path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        print(f"{name:<{width}}  {summary}")


def show_config(config: ConfigName, overrides: Overrides = None, trust: TrustFlag = False) -> None:
    """Print each key's value, where that came from, and what it means. Nothing is trained."""
    from oarlock.config import files
    from oarlock.config.composing import overridden, warnings_of
    from oarlock.config.keys import keys_of, values_of
    from oarlock.config.names import flattened, is_within, plain
    from oarlock.errors import InputError
    from oarlock.runs.sources import read_source, require_trust
    from oarlock.training.defaults import with_algorithm_and_length, with_every_default
    from oarlock.training.validating import validated

    source = read_source(config, trusted=asking(trust))
    typed = files.parse_overrides(overrides or [])
    whole = overridden(source, typed)
    complete = with_algorithm_and_length(whole)
    checked, by_rule = validated(complete, None), dict[str, Any]()
    try:
        require_trust(complete, checked, trust)
        checked, by_rule = with_every_default(complete)
    except InputError as error:
        warn = logging.getLogger("oarlock").warning
        warn("The defaults that follow from the env are not shown. %s", error)
    by_rule |= dict.fromkeys(["algorithm", "total_steps"])
    written = [plain(key) for key in flattened(whole.keys)]
    values, rows = values_of(checked), []
    for key in keys_of(type(checked)):
        name, value = plain(key.name), values[key.name]
        parts = [each for each in written if is_within(each, name)]
        origins = [whole.places.get(each) or _other_origin(each, typed) for each in parts]
        if not origins:
            is_set = key.name in by_rule or (key.field.default is None and value is not None)
            origins = ["by rule" if is_set else "default"]
        rows.append((files.dump_line(key.name, value), " + ".join(dict.fromkeys(origins)), key))
    widths = [
        max(len(row[column]) for row in rows if len(row[column]) <= ALIGNED_UP_TO)
        for column in (0, 1)
    ]
    for line, origin, key in rows:
        origin = " ".join(origin.splitlines())  # a file's name must not end the comment
        print(f"{line:<{widths[0]}}  # {origin:<{widths[1]}}  {key.meaning}".rstrip())
    for warning in warnings_of(source, typed, checked):
        logging.getLogger("oarlock").warning("%s", warning)


def _other_origin(key: str, typed: dict[str, Any]) -> str:
    from oarlock.config.names import plain

    groups = {plain(name).partition(".")[0] for name in typed}
    return "command line" if key.partition(".")[0] in groups else "inherited"


def schema(
    config: Annotated[
        str | None,
        typer.Argument(help="One whose algorithm is your own.", autocompletion=complete_config),
    ] = None,
    trust: TrustFlag = False,
) -> None:
    """Print the JSON Schema with which an editor completes and explains a config's keys."""
    from oarlock.config.checking import ALGORITHMS, config_class
    from oarlock.config.json_schema import json_schema

    kinds = {name: config_class(name) for name in ALGORITHMS}
    if config:
        from oarlock.runs.sources import read_source
        from oarlock.training.defaults import with_algorithm_and_length
        from oarlock.training.validating import validated

        source = read_source(config, trusted=asking(trust))
        checked = validated(with_algorithm_and_length(source), None)
        kinds[checked.algorithm] = type(checked)
    print(json.dumps(json_schema(kinds), indent=1, default=str))
