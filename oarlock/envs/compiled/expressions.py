"""Rewrites the expressions of an env's code in the Python that numba compiles."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oarlock.envs.compiled.constants import Constants
from oarlock.envs.compiled.source import CannotCompile
from oarlock.envs.compiled.translation import Translation, field_for

_UNSUPPORTED = {
    ast.Try: "`try`",
    ast.With: "`with`",
    ast.Global: "`global`: keep the value in an attribute",
    ast.Import: "`import`: move it to the top of the file",
    ast.ImportFrom: "`import`: move it to the top of the file",
    ast.Yield: "`yield`",
    ast.Delete: "`del`",
    ast.JoinedStr: "an f-string",
    ast.ClassDef: "`class`",
    ast.DictComp: "a dict comprehension: write out its keys",
}
_DTYPES = {int: "_np.int64", float: "_np.float64", bool: "_np.bool_"}
_OF_SEQUENCES = {
    ast.Eq: "_s.equal(A, B)",
    ast.NotEq: "_s.unequal(A, B)",
    ast.In: "_s.has(B, A)",
    ast.NotIn: "not _s.has(B, A)",
}
_TAKE_A_TUPLE = (np.concatenate, np.stack, np.hstack, np.vstack)


def statement(source: str, **parts: ast.expr) -> Any:
    """The tree of ``source``, with each of ``parts`` in place of its name."""

    class Filling(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    return Filling().visit(ast.parse(source).body[0])


def expression(source: str, **parts: ast.expr) -> ast.expr:
    return statement(source, **parts).value


def _has(call: ast.Call, position: int, name: str) -> bool:
    return len(call.args) > position or any(each.arg == name for each in call.keywords)


def can_be_repeated(node: ast.expr) -> bool:
    """Whether working it out a second time changes nothing, as a random draw would."""
    calls = (ast.unparse(x.func) for x in ast.walk(node) if isinstance(x, ast.Call))
    return all(name in ("_o.within", "_o.read_only_array_at") for name in calls)


class Expressions(ast.NodeTransformer):
    """``own`` is the name of ``self`` in a method of the class ``owner``."""

    def __init__(
        self, whole: Translation, constants: Constants, owner: type | None, own: str
    ) -> None:
        self.whole, self.constants, self.layout = whole, constants, whole.layout
        self.owner, self.own = owner, own
        self.views: dict[str, str] = {}  # of the arrays that stay in place, made once at the top

    def visit(self, node: ast.AST) -> Any:
        if type(node) in _UNSUPPORTED:
            raise CannotCompile(f"Compiled code cannot have {_UNSUPPORTED[type(node)]}.")
        is_read = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if is_read and type(node.ctx) is ast.Load and (known := self.constants.known(node)):  # type: ignore[attr-defined]
            return expression(self.whole.value(*known))
        return super().visit(node)

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id == self.own:
            raise CannotCompile("It passes on `self`. Pass its attributes, or call a method.")
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if (name := self.constants.of_self(node)) is None:
            if node.attr in ("flat", "ctypes"):
                raise CannotCompile(f"numba does not check what .{node.attr} reads. Use .ravel().")
            return self.generic_visit(node)
        if name == "np_random" or self.layout.is_state(name):
            return self._state(name)
        if not isinstance(getattr(type(self.layout.new), name), property):
            raise CannotCompile(f"It passes on the method {name}, which can only be called.")
        return expression(f"{self.whole.method(name)}(self, _variables)")

    def _state(self, name: str) -> ast.expr:
        if name == "np_random":
            return expression("_o.generator_at(self.generator)")
        if isinstance(getattr(type(self.layout.new), name, None), property):
            raise CannotCompile(f"It sets the property {name}. Set a plain attribute.")
        slot = self.layout.state(name)
        if slot.is_variable or slot.form == "number":
            return expression(f"{'_variables' if slot.is_variable else 'self'}.{slot.field}")
        self.views[f"_{slot.field}"] = slot.view()
        return ast.Name(f"_{slot.field}")

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if key := self._word(node.slice):
            if not any(key in keys for keys in self.whole.dicts):
                raise CannotCompile(f"It reads {key!r} from a dict that is no space's.")
            return ast.Attribute(self.visit(node.value), field_for(key))
        table = self.constants.known(node.value)
        if table and isinstance(table.value, Mapping) and {*table.value} == {*range(len(table[0]))}:
            rows = [table.value[index] for index in range(len(table.value))]
            row = expression("_o.as_key(KEY)", KEY=self.visit(node.slice))
            return ast.Subscript(expression(self.whole.value(rows)), row, node.ctx)
        array = self.visit(node.value)
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        checked = [self._index(array, x, axis) for axis, x in enumerate(indices)]
        index = ast.Tuple(checked) if isinstance(node.slice, ast.Tuple) else checked[0]
        return ast.Subscript(array, index, node.ctx)

    def _index(self, array: ast.expr, index: ast.expr, axis: int) -> ast.expr:
        """numba checks an index that is a number, but not one that is an array."""
        index = self.visit(index)
        is_plain = all(not isinstance(x, ast.Name) for x in ast.walk(index))
        if is_plain or isinstance(index, ast.Slice) or not can_be_repeated(array):
            return index
        return expression(f"_o.within(ARRAY, {axis}, INDEX)", ARRAY=array, INDEX=index)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node.func:
            case ast.Attribute(ast.Call(ast.Name("super")), name) if self.owner:
                return self._method_call(name, node, self.owner)
            case ast.Attribute(rng, "integers") if not (
                self.constants.of_self(node.func) or _has(node, 1, "high")
            ):
                low = [ast.keyword("high", x.value) if x.arg == "low" else x for x in node.keywords]
                node.args, node.keywords = [ast.Constant(0), *node.args], low
            case ast.Attribute(rng, "uniform" | "normal" as name) if self._draws_one(rng, node):
                arguments = [self.visit(x) for x in (rng, *node.args)]
                return ast.Call(expression(f"_s.{name}"), arguments, self._named(node))
            case function if (name := self.constants.of_self(function) or "") and (
                self.constants.known(function) is None and self.whole.has_method(name)
            ):
                return self._method_call(name, node, None)
        if known := self.constants.known(node):
            return expression(self.whole.value(*known))
        known = self.constants.known(node.func)
        called = known.value if known else None
        if called is dict and not node.args and all(each.arg for each in node.keywords):
            keys: Any = [ast.Constant(each.arg) for each in node.keywords]
            return self.visit_Dict(ast.Dict(keys, [each.value for each in node.keywords]))
        first: Any = node.args[0] if node.args else None
        if (
            called is tuple
            and (name := self.constants.of_self(first) or "")
            and self.layout.is_state(name)
        ):
            items = "".join(f"X[{at}], " for at in range(self.layout.state(name).shape[0]))
            return expression(f"({items})", X=self._state(name))
        if any(called is x for x in _TAKE_A_TUPLE) and isinstance(first, ast.List | ast.Tuple):
            parts = [expression("_np.asarray(X)", X=self.visit(x)) for x in first.elts]
            rest = [self.visit(x) for x in node.args[1:]]
            return ast.Call(self.visit(node.func), [ast.Tuple([*parts]), *rest], self._named(node))
        arguments = [self._argument(x) for x in node.args]
        if isinstance(called, type) and issubclass(called, np.number) and len(arguments) == 1:
            return expression(f"_o.cast(X, _np.{called.__name__})", X=arguments[0])
        return ast.Call(self.visit(node.func), arguments, self._named(node))

    def _draws_one(self, rng: ast.expr, call: ast.Call) -> bool:
        return self.constants.of_self(rng) == "np_random" and not _has(call, 2, "size")

    def _named(self, call: ast.Call) -> list[ast.keyword]:
        return [ast.keyword(each.arg, self._argument(each.value)) for each in call.keywords]

    def _argument(self, node: ast.expr) -> ast.expr:
        known = self.constants.known(node) if isinstance(node, ast.Name) else None
        if known and isinstance(known.value, type) and known.value in _DTYPES:
            return expression(_DTYPES[known.value])
        return self.visit(node)

    def _method_call(self, name: str, node: ast.Call, after: type | None) -> ast.expr:
        function = self.whole.method(name, after)
        if function is None and name != "reset":
            raise CannotCompile(f"No class of the env's own has a method {name}.")
        call: Any = expression(f"{function}(self, _variables)" if function else "None")
        if name != "reset":
            call.args += map(self._argument, node.args)
            call.keywords = self._named(node)
        return call

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        """One with the keys of a ``Dict`` space becomes a named tuple, and any other an info."""
        keys = [self.constants.known(key) if key else None for key in node.keys]
        items = {key.value: value for key, value in zip(keys, node.values, strict=True) if key}
        for index, wanted in enumerate(self.whole.dicts):
            if len(items) == len(keys) and {*wanted} == {*items}:
                values = [self.visit(items[key]) for key in wanted]
                return ast.Call(ast.Name(f"_Dict{index}"), values, [])
        info = expression("_o.new_info(_INFO_SIZE)")
        for key, value in self._info_items(node, ""):
            noted = f"_o.noted(INFO, {self.whole.info_column(key)}, VALUE)"
            info = expression(noted, INFO=info, VALUE=self.visit(value))
        return info

    def _info_items(self, node: ast.Dict, prefix: str) -> Iterator[tuple[str, ast.expr]]:
        for key, value in zip(node.keys, node.values, strict=True):
            if not (word := self._word(key) if key else ""):
                raise CannotCompile("A dict is only for an info or a Dict space, with fixed keys.")
            if isinstance(value, ast.Dict):
                yield from self._info_items(value, f"{prefix}{word}.")
            elif word == "measures" and not prefix:
                raise CannotCompile("Write the measures out as a dict within the info.")
            elif not isinstance(value, ast.JoinedStr):
                yield prefix + word, value

    def _word(self, node: ast.expr) -> str:
        known = self.constants.known(node)
        return known.value if known and isinstance(known.value, str) else ""

    def visit_List(self, node: ast.List | ast.Tuple) -> ast.AST:
        if not any(isinstance(each, ast.Starred) for each in node.elts):
            return self.generic_visit(node)
        parts = [self.visit(x.value if isinstance(x, ast.Starred) else x) for x in node.elts]
        return expression("_o.joined(PARTS)", PARTS=ast.Tuple(parts))

    visit_Tuple = visit_List

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        return self.generic_visit(ast.ListComp(node.elt, node.generators))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if (holds := self.constants.truth(node.test)) is not None:
            return self.visit(node.body if holds else node.orelse)
        return ast.IfExp(self._test(node.test), self.visit(node.body), self.visit(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if (holds := self.constants.truth(node)) is not None:
            return ast.Constant(holds)
        sides, form = (node.left, *node.comparators), _OF_SEQUENCES.get(type(node.ops[0]))
        if form and len(sides) == 2 and any(map(self._is_sequence, sides)):
            return expression(form, A=self.visit(sides[0]), B=self.visit(sides[1]))
        return self.generic_visit(node)

    def _is_sequence(self, node: ast.expr) -> bool:
        """Whether it is a list or a tuple of the env's. numba compares only those of one kind."""
        if (name := self.constants.of_self(node)) and self.layout.is_state(name):
            return self.layout.state(name).form in ("list", "tuple")
        known = self.constants.known(node.value if isinstance(node, ast.Subscript) else node)
        items = known.value if known and isinstance(known.value, list | tuple | set) else ()
        if isinstance(node, ast.Subscript):
            return any(isinstance(item, list | tuple) for item in items)
        return bool(items) and not any(isinstance(item, str) for item in items)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.Pow) and not isinstance(node.right, ast.Constant):
            return expression("_s.power(A, B)", A=self.visit(node.left), B=self.visit(node.right))
        return self.generic_visit(node)

    def _test(self, node: ast.expr) -> ast.expr:
        """A condition, less the parts that cannot be reached."""
        if (holds := self.constants.truth(node)) is not None:
            return ast.Constant(holds)
        if isinstance(node, ast.BoolOp):
            parts = []
            for part in node.values:
                decides = self.constants.truth(part) is isinstance(node.op, ast.Or)
                parts.append(self._test(part))
                if decides:
                    break
            return ast.BoolOp(node.op, parts)
        return self.visit(node)
