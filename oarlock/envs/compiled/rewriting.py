"""Rewrites one function of an env, statement by statement."""

import ast
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

from oarlock.envs.compiled.constants import Constants
from oarlock.envs.compiled.expressions import Expressions, can_be_repeated, expression, statement
from oarlock.envs.compiled.source import CannotCompile, Place, parsed
from oarlock.envs.compiled.translation import Translation

_MAY_RAISE = (ast.Subscript, ast.Call, ast.BinOp, ast.Raise, ast.Assert, ast.AugAssign)


def rewritten(whole: Translation, function: FunctionType, owner: type | None) -> ast.FunctionDef:
    """A method, which has an ``owner``, takes the record and the ``_variables`` first."""
    tree = parsed(function)
    given, fixed = tree.args, dict[str, Any]()
    named = [each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)]
    own = named.pop(0) if owner else ""
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    if owner and function.__name__ == "reset":  # as Gymnasium calls it after the first time
        named += [each.arg for each in (given.vararg, given.kwarg) if each]
        fixed, named = {name: defaults.get(name) for name in named}, []
    elif given.vararg or given.kwarg:
        raise CannotCompile(f"{function.__qualname__} takes *args or **kwargs.")
    parts = [f"{x}={whole.value(defaults[x])}" if x in defaults else x for x in named]
    parts = ["self", "_variables"] * bool(owner) + sorted(parts, key=lambda part: "=" in part)
    new = statement(f"def f({', '.join(parts)}): pass")
    new.body = tree.body
    constants = Constants(function, new, whole.layout, own, fixed)
    rewriter = _Statements(function.__code__.co_filename, whole, constants, owner, own)
    body = rewriter.block(tree.body)
    first = [statement(f"{name} = {view}") for name, view in rewriter.views.items()]
    first += [statement("_caller = self.place")] * bool(owner)
    last = [statement("self.place = _caller")] if owner else []
    last = [] if isinstance(body[-1], ast.Return | ast.Raise) else last
    new.body = [*first, *body, *last]
    for node in (*first, *last):
        node.lineno = tree.lineno
    new.lineno = tree.lineno
    return new


class _Statements(Expressions):
    def __init__(self, file: str, *others: Any) -> None:
        super().__init__(*others)
        self.file, self._temporaries = file, 0

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for each in statements:
            place = Place(self.file, each.lineno)
            try:
                result += self._with_place(each, place)
            except CannotCompile as error:
                error.place = error.place or place
                raise
            if result and isinstance(result[-1], ast.Return | ast.Raise):
                break
        return result or [ast.Pass(lineno=statements[0].lineno)]

    def _with_place(self, node: ast.stmt, place: Place) -> list[ast.stmt]:
        if isinstance(node, ast.If) and (holds := self.constants.truth(node.test)) is not None:
            taken = node.body if holds else node.orelse
            return self.block(taken) if taken else []
        heads = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
        parts = [node, *(part for head in heads for part in ast.walk(head))]
        made = [*self._statements(node)]
        if made and self.owner and any(isinstance(part, _MAY_RAISE) for part in parts):
            made.insert(0, statement(f"self.place = {self.whole.place(place)}"))
        for each in made:
            each.lineno = place.line
        return made

    def _statements(self, node: Any) -> Iterator[ast.stmt]:
        match node:
            case ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Assign(targets, value):
                yield from self._assignments(targets, self.visit(value))
            case ast.AnnAssign(target, value=value) if value:
                yield from self._assignments([target], self.visit(value))
            case ast.AugAssign(target, operator, value) if name := self.constants.of_self(target):
                if self.layout.state(name).form in ("number", "tuple"):
                    total = ast.BinOp(self._state(name), operator, self.visit(value))
                    yield from self._assignments([target], total)
                else:
                    yield statement("_whole = X", X=self._state(name))
                    yield ast.AugAssign(ast.Name("_whole"), operator, self.visit(value))
            case ast.AugAssign(ast.Subscript(info, key), operator, value) if self._word(key):
                column = self.whole.info_column(self._word(key))
                old = expression(f"INFO[{column}]", INFO=self.visit(info))
                yield from self._assignments(
                    [node.target], ast.BinOp(old, operator, self.visit(value))
                )
            case ast.AugAssign(ast.Subscript() as target, operator, value):
                name, divides = self._name_under(target), type(operator) is ast.Div
                item, value = self.visit(target), self.visit(value)
                yield ast.AugAssign(item, operator, self._item(item, value, name, divides))
            case ast.Return(value) if self.owner:
                yield statement("_result = X", X=self.visit(value or ast.Constant(None)))
                yield from map(statement, ("self.place = _caller", "return _result"))
            case ast.Match(subject, cases):
                for each in cases:
                    each.pattern, each.body = self.visit(each.pattern), self.block(each.body)
                    each.guard = each.guard and self._test(each.guard)
                yield ast.Match(self.visit(subject), cases)
            case ast.Assert(ast.Compare(left, [ast.IsNot()])) if self.constants.of_self(left):
                pass  # an attribute that compiled code holds is never None
            case ast.Raise(error):
                yield statement(f"raise RuntimeError({ast.unparse(error or node)!r})")
            case ast.Assert(test):
                yield ast.Assert(self._test(test), ast.Constant("the assertion is false"))
            case ast.If() | ast.While() | ast.For() | ast.FunctionDef():
                yield self._compound(node)
            case _:
                yield self.visit(node)

    def _compound(self, node: Any) -> ast.stmt:
        if isinstance(node, ast.FunctionDef):
            node.args, node.returns = self.visit(node.args), None
        elif isinstance(node, ast.For):
            if any(isinstance(x, ast.Attribute) for x in ast.walk(node.target)):
                raise CannotCompile("A loop's variable must be a plain name.")
            node.iter = self.visit(node.iter)
        else:
            node.test = self._test(node.test)
        node.body = self.block(node.body)
        if not isinstance(node, ast.FunctionDef) and node.orelse:
            node.orelse = self.block(node.orelse)
        return node

    def _assignments(self, targets: Sequence[ast.expr], value: ast.expr) -> Iterator[ast.stmt]:
        if len(targets) > 1:
            yield ast.Assign([temporary := self._temporary()], value)
            value = temporary
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List):
                if any(isinstance(each, ast.Starred) for each in target.elts):
                    raise CannotCompile("It unpacks into a name with a star. Use a slice.")
                parts = [self._temporary() for _ in target.elts]
                yield ast.Assign([ast.Tuple([*parts])], value)
                for each, part in zip(target.elts, parts, strict=True):
                    yield from self._assignments([each], part)
            elif isinstance(target, ast.Name):
                has_floats = f"local_{target.id}" in self.layout.floats
                yield ast.Assign(
                    [target], expression("_o.as_floats(X)", X=value) if has_floats else value
                )
            elif self.constants.of_self(target) == "np_random":
                raise CannotCompile("It replaces self.np_random, which Oarlock seeds and saves.")
            elif name := self.constants.of_self(target):
                fitted = f"OLD = _o.fitted(OLD, NEW, {name!r})"
                yield statement(fitted, OLD=self._state(name), NEW=value)
            elif isinstance(target, ast.Attribute):
                raise CannotCompile("It changes another object. Keep all state directly in self.")
            elif isinstance(target, ast.Subscript) and (key := self._word(target.slice)):
                noted = f"_o.noted(INFO, {self.whole.info_column(key)}, VALUE)"
                yield statement(noted, INFO=self.visit(target.value), VALUE=value)
            else:
                name, target = self._name_under(target), self.visit(target)
                yield ast.Assign([target], self._item(target, value, name, False))

    def _name_under(self, target: Any) -> str:
        while isinstance(target, ast.Subscript):
            target = target.value
        return self.constants.of_self(target) or f"local_{getattr(target, 'id', '')}"

    def _item(self, target: Any, value: ast.expr, name: str, divides: bool) -> ast.expr:
        """``value``, once it is known that a list of whole numbers is not given a float."""
        slot = self.layout.slots.get(name)
        if (slot and slot.form == "array") or not can_be_repeated(target.value):
            return value
        parts = {"ITEMS": target.value, "VALUE": value}
        return expression(f"_o.item_for(ITEMS, VALUE, {divides}, {name!r})", **parts)

    def _temporary(self) -> ast.Name:
        self._temporaries += 1
        return ast.Name(f"_part{self._temporaries}")
