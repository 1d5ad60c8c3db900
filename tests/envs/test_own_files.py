"""A user's env files in packages and under edit, and options as Python users write them."""

import importlib
import os
import sys
from pathlib import Path

import pytest

from oarlock.config import files
from oarlock.imports import edits_ignored, import_attribute


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(**texts):
        for name, text in texts.items():
            path = tmp_path / f"{name.replace('_in_', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            os.utime(path, (1e9, 1e9))  # as if within one second, which bytecode cannot tell apart

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.chdir(tmp_path)
    yield write
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__spec__")):
            del sys.modules[name]


@pytest.mark.parametrize("has_init", [True, False])
@pytest.mark.parametrize("source", [".laws", "realm.laws", "laws", "customs"])
def test_a_file_in_a_package_imports_as_its_author_does(write, has_init, source):
    write(realm_in_laws="TAX = 3", customs="TAX = 3", realm_in_town=f"from {source} import TAX")
    if has_init:
        write(realm_in___init__="")
    assert import_attribute("realm/town.py:TAX") == 3


@pytest.mark.parametrize("name", ["realm/town.py", "realm.town"])
def test_an_edit_to_a_file_or_to_what_it_imports_is_run(write, name):
    town = "from .laws import TAX\nDUE = TAX * 1\nclass Hall: ..."
    write(realm_in___init__="", realm_in_laws="TAX = 3", realm_in_town=town)
    assert import_attribute(f"{name}:Hall") is import_attribute(f"{name}:Hall")
    write(realm_in_town=town.replace("1", "2"))
    assert import_attribute(f"{name}:DUE") == 6
    write(realm_in_laws="TAX = 4")
    assert import_attribute(f"{name}:DUE") == 8


def test_an_edit_after_the_users_own_import_is_run_but_not_in_the_middle_of_a_run(write, tmp_path):
    write(town="TAX = 3")
    sys.path.append(str(tmp_path))
    importlib.import_module("town")
    write(town="TAX = 40")
    with edits_ignored():
        assert import_attribute("town.py:TAX") == 40
        write(town="TAX = (")
        assert import_attribute("town.py:TAX") == 40


def test_two_projects_each_get_their_own_neighbours(write, tmp_path):
    for tax, name in enumerate(("north", "south")):
        write(**{f"{name}_in_laws": f"TAX = {tax}", f"{name}_in_town": "from laws import TAX"})
        assert import_attribute("town.py:TAX", [tmp_path / name]) == tax


@pytest.mark.parametrize("layout", ["kwargs:\n  x: {}\n  y: 1", "kwargs: {{x: {}, y: 1}}"])
@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("None", None),
        ("'None'", "None"),
        ("[None, (1,)]", [None, (1,)]),
        ("(3,4)", (3, 4)),
        ("((1, -2.5), ['a)', None], True)", ((1, -2.5), ["a)", None], True)),
        ("'(3, 4)'", "(3, 4)"),
        ("(see above)", "(see above)"),
        (r'"data\new\train.csv"', r"data\new\train.csv"),
        (r'"C:\Users\José\"', "C:\\Users\\José\\"),
        (r'"C:\\new"', r"C:\new"),
        (r'"\\server\new"', r"\\server\new"),
        (r'"caf\u00e9.csv"', "café.csv"),
        (r'"#.#\n..#"', "#.#\n..#"),
        (r'"\t"', "\t"),
    ],
)
def test_options_arrive_as_meant_and_are_stored_so(layout, text, meant):
    keys = files.parse(layout.format(text))
    assert keys == files.parse(files.dump(keys)) == {"kwargs": {"x": meant, "y": 1}}
    assert files.parse_overrides([f"env.kwargs.x={text}"]) == {"env.kwargs.x": meant}


def test_an_override_keeps_the_backslashes_in_a_list_of_paths():
    found = files.parse_overrides([r'env.kwargs.paths=["data\new", "data\train"]'])
    assert found == {"env.kwargs.paths": [r"data\new", r"data\train"]}


def test_options_from_python_come_back_the_same():
    options = {"a": "two\nlines.txt", "path": "a\tb", "c": Path("x, y"), "e": "()"}
    keys = {"hidden": [4], "noise": "None", "env": {"wrappers": [{"kwargs": options | {"f": ()}}]}}
    assert files.parse(files.dump(keys | {"hidden": (4,)})) == keys
    assert files.parse(r'data_dir: "runs\new"') == {"data_dir": r"runs\new"}
