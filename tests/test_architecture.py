"""Imports point one way."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A part may import from earlier lines and from itself, and from nothing else of Oarlock's.
LEVELS = [
    {"errors", "collector", "compiled", "state", "schedules", "configs", "versions", "threads"},
    {"bridge", "imports", "device", "extras", "limits", "streams"},
    {"kernels", "envs", "replay", "config"},
    {"compiler"},
    {"optim", "experience", "cluster"},
    {"models", "sampling"},
    {"algorithms"},
    {"agents"},
    {"recipes", "training"},
    {"policy", "doctor", "compat", "study", "testing"},
    {"export", "watch"},
    {"cluster_cli", "policy_cli", "study_cli"},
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


@pytest.mark.parametrize("modules", ["envs", "replay", "recipes.ddpg", "training.start"])
def test_what_needs_no_paddle_imports_none(modules):
    script = f"import sys, oarlock.{modules}; print('paddle' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
