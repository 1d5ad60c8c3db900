"""Imports point one way, and the built-in algorithms use only what an outsider can."""

import ast
import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LINKED = ("agents", "algorithms", "configs", "models")
# A part may import from earlier lines and from itself, and from nothing else of Oarlock's.
LEVELS = [
    {"errors", "flags", "fonts", "schedules", "secrets", "configs"},
    {"backend", "bridge", "imports", "extras"},
    {"state"},
    {"kernels", "envs"},
    {"compiler", "sampling", "replay"},
    {"optim", "models"},
    {"algorithms"},
    {"agents"},
    {"config"},
    {"recipes", "runs"},
    {"cluster", "data"},
    {"training"},
    {"policies", "compat", "testing"},
    {"study"},
    {"cli"},
    {"__main__"},
]
LEVEL = {part: level for level, parts in enumerate(LEVELS) for part in parts}
SOURCES = {
    path: path.relative_to(ROOT).with_suffix("").parts[folder == "oarlock"]
    for folder in ("oarlock", *LINKED)
    for path in sorted((ROOT / folder).rglob("*.py"))
    if path != ROOT / "oarlock" / "__init__.py"
}


def imported(path):
    """Each (module, name) of Oarlock's, also within functions and for type checking."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("oarlock"):
            yield from ((node.module, name.name) for name in node.names)
        if isinstance(node, ast.Import):
            yield from (n.name.rsplit(".", 1) for n in node.names if n.name.startswith("oarlock."))


def test_each_part_imports_only_what_lies_below_it():
    upward = []
    for path, part in SOURCES.items():
        for other in {".".join(pair).split(".")[1] for pair in imported(path)} - {part}:
            if other in LEVEL and LEVEL[other] >= LEVEL[part]:
                upward.append(f"{path.relative_to(ROOT)} imports {other}")
    assert len(SOURCES) > 50
    assert not upward


@pytest.mark.parametrize("name", ["pqn", "happo", "qplex"])
def test_an_algorithm_can_be_written_with_public_names_alone(name):
    for path in (ROOT / "algorithms" / f"{name}.py", ROOT / "oarlock" / "recipes" / f"{name}.py"):
        for module, attribute in imported(path):
            is_own = module == f"oarlock.algorithms.{name}"
            assert is_own or attribute in importlib.import_module(module).__all__, attribute
            assert is_own or f"::: {module}\n" in (ROOT / "docs" / "api.md").read_text(), module
        defined = set(re.findall(r"def (_\w+)", text := path.read_text()))
        assert set(re.findall(r"\.(_[a-z]\w*)", text)) <= defined


def test_private_calls_into_paddle_and_numba_are_in_the_backend():
    private = re.compile(r"paddle\.(base|framework|pir)\b|_C_ops|numba\.core|\bpaddle\._[a-z]")
    outside = [path for path, part in SOURCES.items() if part not in ("backend", "bridge")]
    assert [path.name for path in outside if private.search(path.read_text("utf-8"))] == []


def test_a_clone_with_no_links_imports(tmp_path):
    """There, git makes each link a file that holds its target."""
    package = tmp_path / "oarlock"
    package.mkdir()
    for path in (ROOT / "oarlock").iterdir():
        if path.name in LINKED:
            (package / path.name).write_text(f"../{path.name}")
            copy(ROOT / path.name, tmp_path / path.name)
        else:
            copy(path, package / path.name)
    script = "import oarlock.configs as found; print(found.__file__)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert Path(printed.strip()).samefile(tmp_path / "configs" / "__init__.py")


def copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


@pytest.mark.parametrize("modules", ["envs", "replay", "recipes.happo", "training.start"])
def test_what_needs_no_paddle_imports_none(modules):
    script = f"import sys, oarlock.{modules}; print('paddle' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
