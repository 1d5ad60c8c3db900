"""Writes the functions by which the driver calls an env, and the module that holds it all.

Each takes one copy's record, and the addresses of that copy's rows:

- ``begin(self, rows)`` starts an episode.
- ``advance(self, rows)`` takes a step with the decoded action.
- ``show(self, rows)``, for a game, writes what the player in the outcome sees.
"""

import ast
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.actions import CompositeActions
from oarlock.envs.codec import Codec
from oarlock.envs.compiled.bases import CompiledGame
from oarlock.envs.compiled.source import Place
from oarlock.envs.compiled.translation import Translation, field_for
from oarlock.envs.observations import MASK_KEY, Keys

METHODS = ("reset", "step", "observe", "action_masks", "state")
_ROWS = """\
values = _o.array_at(rows[0], (self.obs_size,), _np.float32)
mask = _o.array_at(rows[1], (self.action_size,), _np.bool_)
outcome = _o.array_at(rows[3], (3 * self.agents + 1 + _INFO_SIZE,), _np.float64)
agents = self.agents"""


def dicts_in(space: spaces.Space) -> Iterator[tuple[Any, ...]]:
    """The keys of each ``Dict`` in a space."""
    if isinstance(space, spaces.Dict):
        yield (*space.spaces,)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from dicts_in(part)


class Entries:
    """``source`` is the module, and ``places`` says where each of its lines came from."""

    def __init__(self, whole: Translation, codec: Codec) -> None:
        self.whole, self._codec, self._env = whole, codec, whole.layout.new
        self._is_game = isinstance(self._env, CompiledGame)
        chooses = any(action.choices for action in codec.team.actions)
        self._asks_for_masks = chooses and whole.has_method("action_masks")
        self.has_masks = self._asks_for_masks or any(x.has_mask for x in codec._layouts)
        bodies = self._of_game() if self._is_game else self._of_env()
        self.names = [*bodies]
        self.source, self.places = "", dict[int, Place]()
        self._write_module(bodies)

    def _of_env(self) -> dict[str, list[str]]:
        shown = [*self._observations()]
        if self._codec.team.state_size:
            shown += [
                f"state = {self._call('state')}; self.place = 0",
                "_o.write(_o.array_at(rows[2], (self.state_size,), _np.float32), state)",
            ]
        action = self._action(self._env.action_space)
        return {
            "begin": [f"obs, info = {self._call('reset')}; self.place = 0", *shown],
            "advance": [
                *action[:-1],
                f"obs, reward, terminated, truncated, info = {self._call('step', action[-1])}",
                "self.place = 0",
                "_o.write_for_each(outcome[:agents], reward)",
                "_o.write_for_each(outcome[agents : 2 * agents], terminated)",
                "_o.write_for_each(outcome[2 * agents : 3 * agents], truncated)",
                "outcome[3 * agents] = _o.is_for_each(terminated) or _o.is_for_each(truncated)",
                "_o.put(outcome, 3 * agents + 1, info)",
                *shown,
            ],
        }

    def _of_game(self) -> dict[str, list[str]]:
        mover = f"outcome[3 * agents] = self.{self.whole.layout.state('mover').field}"
        action, layout = self._action(self._env.action_space), self._codec._layouts[0]
        show = [
            "player = int(outcome[3 * agents])",
            f"obs = {self._call('observe', 'player')}; self.place = 0",
            f"values = values[player * {layout.size} : (player + 1) * {layout.size}]",
            *self._fields(0, "obs", skip=self._asks_for_masks),
        ]
        if self._asks_for_masks:
            show += [
                f"if rows[2]:\n allowed = {self._call('action_masks')}; self.place = 0",
                " size = self.action_size // agents",
                " _o.write(mask[player * size : (player + 1) * size], allowed)",
            ]
        return {
            "begin": [self._call("reset"), mover],
            "advance": [
                *action[:-1],
                f"reward, over = {self._call('step', action[-1])}; self.place = 0",
                "_o.write(outcome[:agents], reward)",
                "_o.write_for_each(outcome[agents : 2 * agents], over)",
                mover,
            ],
            "show": show,
        }

    def _call(self, method: str, *arguments: str) -> str:
        return f"{self.whole.method(method)}({', '.join(['self', '_variables', *arguments])})"

    def _observations(self) -> Iterator[str]:
        codec, team = self._codec, self._codec.team
        own = [_part("", [key]) if codec.by_name else "" for key in codec.keys]
        if codec.as_tuples and all(isinstance(x, spaces.Box) for x, _ in codec.spaces.values()):
            yield "_o.write(values, obs)"  # the same code for a team of any size
        else:
            for index, part in enumerate(own):
                yield from self._fields(index, f"obs{part}")
        if self._asks_for_masks:
            yield f"allowed = {self._call('action_masks')}; self.place = 0"
        if self._asks_for_masks and not any(action.continuous for action in team.actions):
            yield "_o.write(mask, allowed)"
            return
        for index, (action, columns) in enumerate(zip(team.actions, team.action_slices)):  # noqa: B905
            row = f"mask[{columns.start + action.continuous} : {columns.stop}]"
            if codec._layouts[index].has_mask:
                yield f"_o.write({row}, {_part(f'obs{own[index]}', [MASK_KEY])})"
            elif self._asks_for_masks and action.choices:
                yield f"_o.write({row}, allowed{own[index]})"

    def _fields(self, agent: int, obs: str, skip: bool = False) -> Iterator[str]:
        """With ``skip``, the codec has the observation under a key of its own."""
        for field in self._codec._layouts[agent].fields:
            value = _part(obs, field.keys[skip:])
            row = f"values[{field.columns.start} : {field.columns.stop}]"
            if field.counts is None:
                yield f"_o.write({row}, {value})"
            else:
                tables = ", ".join(map(self.whole.value, (field.starts, field.counts)))
                yield f"_o.write_one_hot({row}, {value}, {tables})"

    def _action(self, space: spaces.Space) -> list[str]:
        """Statements, and then the expression of the action, from the driver's decoded row."""
        codec, lines = self._codec, list[str]()
        if self._is_game:
            mover, width = self.whole.layout.state("mover").field, codec._packed[0].stop
            lines.append(f"decoded = decoded[self.{mover} * {width} :]")
            return self._with_decoded(lines, self._own_action(0, lines))
        alike = codec.as_tuples and all(part == space[0] for part in space)  # type: ignore[index,attr-defined]
        if alike and not isinstance(codec._actions[0], CompositeActions):
            first = space[0]  # type: ignore[index]
            whole = self._array((len(codec.keys), *first.shape), first.dtype, 0, lines)
            return self._with_decoded(lines, whole)
        each = [self._own_action(index, lines) for index in range(len(codec.keys))]
        return self._with_decoded(lines, self._nested(space, each) if codec.by_name else each[0])

    @staticmethod
    def _with_decoded(lines: list[str], action: str) -> list[str]:
        return ["decoded = _o.array_at(rows[4], (self.action_size,), _np.float64)", *lines, action]

    def _own_action(self, agent: int, lines: list[str]) -> str:
        actions, first = self._codec._actions[agent], self._codec._packed[agent].start
        starts = actions._packed if isinstance(actions, CompositeActions) else {(): slice(0, 0)}

        def part(space: Any, keys: Keys) -> str:
            if isinstance(space, spaces.Dict | spaces.Tuple):
                inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
                return self._nested(space, [part(each, (*keys, key)) for key, each in inner])
            at = first + starts[keys].start
            if not space.shape:
                return f"{'float' if space.dtype.kind == 'f' else 'int'}(decoded[{at}])"
            return self._array(space.shape, space.dtype, at, lines)

        return part(actions.space, ())

    def _nested(self, space: Any, parts: list[str]) -> str:
        is_dict = isinstance(space, spaces.Dict)
        kind = f"_Dict{self.whole.dicts.index((*space.spaces,))}" if is_dict else ""
        return f"{kind}({', '.join(parts)},)"

    def _array(self, shape: tuple[int, ...], dtype: Any, at: int, lines: list[str]) -> str:
        name = f"action{len(self.whole.layout.slots)}"
        lines += [
            f"{name} = {self.whole.layout.scratch(f'<{name}>', shape, dtype).view()}",
            f"for index in range({name}.size): {name}.flat[index] = decoded[{at} + index]",
        ]
        return name

    def _variables(self) -> tuple[str, list[str], list[str]]:
        """Their type, and the statements that load and store them."""
        slots = [slot for slot in self.whole.layout.slots.values() if slot.is_variable]
        kinds, load, copy, store = "", list[str](), list[str](), list[str]()
        for slot in slots:
            item, name = f"_types.{_NUMBA_NAMES.get(slot.dtype.name, slot.dtype.name)}", slot.field
            kind, value = f"Array({item}, {len(slot.shape)}, 'C')", "stored"
            if slot.form == "list":
                kind, value = f"List({item})", "list(stored)"
            elif slot.form == "tuple":
                kind = f"UniTuple({item}, {slot.shape[0]})"
                value = f"({''.join(f'stored[{at}], ' for at in range(slot.shape[0]))})"
            kinds += f"({name!r}, _types.{kind}), "
            own = f"stored_{name}"
            load += [f"{own} = {slot.view()}; _variables.{name} = {value.replace('stored', own)}"]
            # One may be a view of another's memory, as after `self.last = self.position`.
            copy += [f"{name} = _variables.{name}" + ".copy()" * (slot.form == "array")]
            store += [f"_o.keep({own}, {name})"]
        if not slots:
            return "None", ["_variables = None"], []
        return f"_o.Variables([{kinds}])", ["_variables = _o.new(_VARIABLES)", *load], copy + store

    def _write_module(self, bodies: dict[str, list[str]]) -> None:
        whole, (kind, load, store) = self.whole, self._variables()
        self.source = f"# {whole.layout.record()}\n_INFO_SIZE = {len(whole.info_keys)}\n"
        self.source += f"_VARIABLES = {kind}\n"
        for index, keys in enumerate(whole.dicts):
            fields = [*map(field_for, keys)]
            self.source += f"_Dict{index} = _namedtuple('_Dict{index}', {fields})\n"
        for file, tree in whole.functions:
            text = "@_inner\n" + ast.unparse(ast.fix_missing_locations(tree)) + "\n"
            before = self.source.count("\n")
            for old, new in zip(_statements(tree), _statements(ast.parse(text)), strict=True):
                self.places[before + new.lineno] = Place(file, old.lineno)
            self.source += text
        for name, lines in bodies.items():
            body = textwrap.indent("\n".join([_ROWS, *load, *lines, *store]), " ")
            self.source += f"@_entry\ndef {name}(self, rows):\n{body}\n"


_NUMBA_NAMES = {np.dtype(bool).name: "boolean"}


def _statements(tree: ast.AST) -> Iterator[ast.stmt]:
    if isinstance(tree, ast.stmt):
        yield tree
    for child in ast.iter_child_nodes(tree):
        if not isinstance(child, ast.expr):
            yield from _statements(child)


def _part(whole: str, keys: Any) -> str:
    return whole + "".join(f"[{k}]" if type(k) is int else f".{field_for(k)}" for k in keys)
