"""Reads the source of an env's methods, and says where in it a fault lies."""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

import gymnasium

from oarlock.envs.compiled.bases import CompiledEnv, CompiledGame

BASES = (*CompiledEnv.__mro__, *CompiledGame.__mro__, gymnasium.Env)
_CHANGE_IN_PLACE = {"append", "pop", "insert", "extend", "remove", "sort", "reverse", "fill"}


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {linecache.getline(self.file, self.line).strip()}"


class CannotCompile(Exception):
    """``cause`` is a sentence. Whoever knows the line sets ``place``."""

    def __init__(self, cause: str, place: Place | None = None) -> None:
        self.cause, self.place = cause, place


def parsed(function: FunctionType) -> ast.FunctionDef:
    """Its syntax tree, with the line numbers of its file."""
    name = function.__qualname__
    if inspect.unwrap(function) is not function:
        raise CannotCompile(f"{name} has a decorator, which cannot be compiled.")
    if function.__name__ == "<lambda>":
        raise CannotCompile("It calls a lambda. Write that function with `def`.")
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        raise CannotCompile(f"The source of {name} is not in a file or a notebook.") from None
    # Under an `if`, a method parses whatever the indentation of its comments and strings.
    module = ast.parse("if True:\n" + textwrap.indent("".join(lines), " "))
    ast.increment_lineno(module, first - 2)
    return next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))


def definitions(kind: type, name: str) -> Iterator[tuple[type, Any]]:
    """Each of the env's own classes that defines ``name``, with what it defines, in order."""
    for owner in kind.__mro__:
        if owner not in BASES and name in vars(owner):
            yield owner, vars(owner)[name]


def changed_attributes(kind: type, methods: Iterable[str]) -> tuple[set[str], set[str]]:
    """Those that the methods, and all that they call, replace; and those changed in place."""
    replaced, changed = set[str](), set[str]()
    waiting, seen = [*methods], set[str]()
    while waiting:
        seen.add(name := waiting.pop())
        for _, method in definitions(kind, name):
            method = method.fget if isinstance(method, property) else method
            if not isinstance(method, FunctionType) or inspect.unwrap(method) is not method:
                continue
            nodes = [*ast.walk(tree := parsed(method))]
            own = tree.args.args[0].arg if tree.args.args else ""
            augmented = [x.target for x in nodes if isinstance(x, ast.AugAssign)]
            for node in nodes:
                if not isinstance(node, ast.Attribute | ast.Subscript):
                    continue
                is_store, whole = isinstance(node.ctx, ast.Store), _attribute_under(node, own)
                if isinstance(node, ast.Attribute) and node.attr not in seen:
                    waiting.append(node.attr)
                if whole is node and is_store:
                    (changed if node in augmented else replaced).add(whole.attr)
                elif whole and (
                    is_store if isinstance(node, ast.Subscript) else node.attr in _CHANGE_IN_PLACE
                ):
                    changed.add(whole.attr)
    return replaced, changed


def _attribute_under(node: Any, own: str) -> ast.Attribute | None:
    """``self.x``, in ``self.x``, ``self.x[i]`` or ``self.x.fill``."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node.value, ast.Name) and node.value.id == own:
            return node if isinstance(node, ast.Attribute) else None
        node = node.value
    return None
