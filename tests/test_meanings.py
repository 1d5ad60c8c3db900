"""Each key's meaning, in the manual, the schema and `oarlock config`.

To write the manual's tables of keys from the config classes, run this file.
"""

import json
import re
from pathlib import Path

import pytest
from commands import succeed
from pydantic import Field

from oarlock.config import Config, Count, OffPolicyConfig, Section, files
from oarlock.config.checking import ALGORITHMS, config_class
from oarlock.config.keys import keys_of
from oarlock.config.model_keys import ModelConfig

MANUAL = Path(__file__).parents[1] / "docs" / "configs.md"
TABLE = re.compile(r"(<!-- keys: (.*?) -->\n\n)(?:\|.*\n)*")
BASES = {"Config": Config, "ModelConfig": ModelConfig}


def default(key):
    if key.field.is_required():
        return "required" if key.name == "env.id" else "[by rule](defaults.md)"
    value = key.field.get_default(call_default_factory=True)
    text = f"{value:,}" if type(value) is int else files.dump_line("a", value)[3:]
    return f"`{text}`" if isinstance(value, str | list | dict | None) else text


def table(words):
    """Of a base class; or of algorithms, where a key that they refuse has a minus before it."""
    names = [word for word in words if word[0] != "-"]
    above = {"Config": None, "ModelConfig": Config}.get(names[0], ModelConfig)
    left_out = [key.name for key in keys_of(above)] if above else []
    rows = {}
    for name in names:
        for key in keys_of(BASES.get(name) or config_class(name)):
            if key.name not in left_out and f"-{key.name}" not in words:
                defaults = rows.setdefault((key.name, key.markdown), {})
                defaults.setdefault(default(key), []).append(f"`{name}`")
    lines = ["| key | default | meaning |", "| --- | --- | --- |"]
    for (name, meaning), defaults in rows.items():
        usual, *others = sorted(defaults, key=lambda value: -len(defaults[value]))
        values = "; ".join([usual, *(f"{v} for {', '.join(defaults[v])}" for v in others)])
        who = [each for own in defaults.values() for each in own]
        if rest := [f"`{each}`" for each in names if f"`{each}`" not in who]:
            meaning = f"{f'not {rest[0]}' if len(rest) == 1 else ', '.join(who)}: {meaning}"
        lines.append(f"| `{name}` | {values} | {meaning.replace('(configs.md#', '(#')} |")
    return "\n".join(lines) + "\n"


def manual():
    return TABLE.sub(lambda found: found[1] + table(found[2].split()), MANUAL.read_text("utf-8"))


def test_every_key_has_a_meaning():
    keys = [key for name in ALGORITHMS for key in keys_of(config_class(name))]
    assert not {key.name for key in keys if not key.meaning}, "Put a docstring under its field."


def test_the_manuals_tables_are_those_of_the_classes():
    text = MANUAL.read_text("utf-8")
    assert text == manual(), "Run this file, to write them again."
    assert {word for _, words in TABLE.findall(text) for word in words.split()} >= {*ALGORITHMS}


class Bonus(Section):
    weight: float = 0.5
    """how much [novelty](https://example.org)
    pays"""


class Own(OffPolicyConfig):
    gamma: float = 0.5
    heads: Count = Field(3, ge=1, description="critics in the `ensemble`")
    bonus: Bonus = Bonus()
    unexplained: Path | None = None


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "own.yaml"
    path.write_text(f"algorithm: {__name__}:Own\nenv.id: a\ntotal_steps: 1")
    return path


@pytest.fixture(scope="module")
def editor(own):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(succeed("schema", own))
    jsonschema.Draft7Validator.check_schema(schema["allOf"][-1])
    return jsonschema.Draft7Validator(schema)


def test_a_users_own_keys_have_their_meanings(own, editor):
    lines = {" ".join(line.split()) for line in succeed("config", own).splitlines()}
    assert lines >= {
        "gamma: 0.5 # default the discount",
        "heads: 3 # default critics in the ensemble",
        "bonus.weight: 0.5 # default how much novelty pays",
        "unexplained: null # default",
    }
    properties = editor.schema["properties"]
    assert properties["bonus"]["properties"]["weight"]["description"] == "how much novelty pays"
    assert not editor.is_valid({"algorithm": f"{__name__}:Own", "heads": 0})


def test_the_schema_takes_what_is_valid_and_marks_what_is_not(editor):
    for path in files.shipped().values():
        editor.validate(files.read_layer(path).keys)
    keys = {"algorithm": "sac", "total_steps": "1_000", "normalize_obs": True, "eval": None}
    editor.validate(keys | {"replay.prioritized": True, "actor_lr.end": 0, "env.wrappers": "a:B"})
    for fault in ({"gama": 1}, {"gamma": 2}, {"epochs": 1}, {"env": {"copies": "x"}}):
        assert not editor.is_valid(keys | fault), fault
    assert not editor.is_valid({"algorithm": "sax"})
    assert not editor.is_valid({"extends": "sac-pendulum", "gama": 1})


if __name__ == "__main__":
    MANUAL.write_text(manual(), encoding="utf-8", newline="\n")
