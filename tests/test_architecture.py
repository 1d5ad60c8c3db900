"""Imports point one way."""

import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from oarlock import moved

ROOT = Path(__file__).parents[1]
# A part may import from earlier lines and from itself, and from nothing else of Oarlock's.
LEVELS = [
    {"errors", "flags", "schedules", "configs", "moved"},
    {"backend", "bridge", "imports", "extras"},
    {"state"},
    {"kernels", "envs", "replay", "config"},
    {"compiler", "sampling"},
    {"optim", "models", "runs"},
    {"algorithms"},
    {"learners"},
    {"agents"},
    {"recipes", "cluster"},
    {"training"},
    {"policies", "compat", "testing"},
    {"study"},
    {"cli"},
    {"__main__"},
]
LEVEL = {part: level for level, parts in enumerate(LEVELS) for part in parts}
SOURCES = [
    path
    for folder in ("runtime", "models", "algorithms", "agents")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if path != ROOT / "runtime" / "__init__.py"
]


def imported_parts(node):
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("oarlock"):
        yield from (f"{node.module}.{name.name}".split(".")[1] for name in node.names)
    if isinstance(node, ast.Import):
        yield from (n.name.split(".")[1] for n in node.names if n.name.startswith("oarlock."))
    for child in ast.iter_child_nodes(node):
        yield from imported_parts(child)


def test_each_part_imports_only_what_lies_below_it():
    upward = []
    for path in SOURCES:
        folders = path.relative_to(ROOT).with_suffix("").parts
        part = folders[1] if folders[0] == "runtime" else folders[0]
        for other in set(imported_parts(ast.parse(path.read_text()))) - {part}:
            if LEVEL[other] >= LEVEL[part]:
                upward.append(f"{path.relative_to(ROOT)} imports {other}")
    assert len(SOURCES) > 50
    assert not upward


def test_private_calls_into_paddle_and_numba_are_in_the_backend():
    private = re.compile(r"paddle\.(base|framework|pir)\b|_C_ops|numba\.core|\bpaddle\._[a-z]")
    outside = [path for path in SOURCES if path.parent.name not in ("backend", "bridge")]
    assert [path.name for path in outside if private.search(path.read_text())] == []


def test_editors_find_every_part_under_typings():
    links = ROOT / "typings" / "oarlock"
    parts = [
        path
        for path in (ROOT / "runtime").iterdir()
        if path.suffix == ".py" or any(path.glob("*.py"))
    ]
    parts += [ROOT / name for name in ("agents", "algorithms", "configs", "models")]
    # Where git makes no links, each is a file that holds its target.
    targets = [x.readlink() if x.is_symlink() else x.read_text() for x in links.iterdir()]
    assert sorted((links / target).resolve() for target in targets) == sorted(
        map(Path.resolve, parts)
    )


def test_a_module_that_has_moved_is_the_same_by_its_old_name():
    for old, new in moved.HOMES.items():
        assert importlib.import_module(old) is importlib.import_module(new)
    from oarlock.learners.replay import Learner, ReplayLearner

    assert issubclass(ReplayLearner, Learner)


@pytest.mark.parametrize("modules", ["envs", "replay", "recipes.ddpg", "training.start"])
def test_what_needs_no_paddle_imports_none(modules):
    script = f"import sys, oarlock.{modules}; print('paddle' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
