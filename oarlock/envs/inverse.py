"""The inverse of a Codec, for scripted agents: rows to observations, and actions to rows."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.actions import BoxActions, CompositeActions, _nested
from oarlock.envs.codec import Codec
from oarlock.envs.observations import MASK_KEY, Field, leaves
from oarlock.envs.values import as_numbers

ROUNDING = 1e-6  # the tolerance on a Box's bounds, as a fraction of its half-width


def observations(codec: Codec, agent: int, values: np.ndarray, flags: np.ndarray) -> list[Any]:
    """The agent's observation in each joint row. ``flags`` [rows, its choices] is its mask."""
    space, layout = codec.spaces[codec.keys[agent]][0], codec._layouts[agent]
    fields, parts = iter(layout.fields), []
    for keys, leaf in leaves(space):
        if layout.has_mask and keys[0] == MASK_KEY:
            shape = leaf.shape or ()
            own, flags = np.split(flags, [math.prod(shape)], axis=1)
            parts.append(own.reshape(-1, *shape).astype(leaf.dtype))
        else:
            parts.append(field_values(next(fields), values))
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return list(parts[0])
    return [_nested(space, iter(row)) for row in zip(*parts, strict=True)]


def field_values(field: Field, values: np.ndarray) -> Any:
    own = values[:, field.columns]
    if field.counts is not None:
        groups = np.split(own, np.cumsum(field.counts)[:-1], axis=1)
        own = np.column_stack([group.argmax(axis=1) for group in groups]) + field.starts
    own = own.reshape(-1, *field.shape).astype(field.space.dtype)
    if isinstance(field.space, spaces.Discrete):
        return own.tolist()
    return own if field.shape else [np.array(value) for value in own]


def action_rows(actions: Any, given: list[Any]) -> np.ndarray | None:
    """[len(given), size] for one agent's ``actions``; None if any lies outside their space."""
    if isinstance(actions, CompositeActions):
        rows = np.zeros((len(given), actions.shape.size), np.float32)
        for keys, part, columns in actions.parts:
            own = action_rows(part, [_inside(each, keys, actions.space) for each in given])
            if own is None:
                return None
            rows[:, columns] = own
        return rows
    shape, arrays = actions.space.shape, [as_numbers(each) for each in given]
    flat = [
        x.ravel()
        for x in arrays
        if x is not None and (x.shape == shape or x.size == math.prod(shape) == 1)
    ]
    if len(flat) < len(given):
        return None
    values = np.array(flat, np.float64)
    is_whole = (values == np.rint(values)).all()
    if isinstance(actions, BoxActions):
        rounding = np.spacing(np.maximum(-actions.low, actions.high).astype(np.float32))
        width = actions.half_width
        inside = np.abs(values - actions.centre) <= width * (1 + ROUNDING) + rounding
        if not inside.all() or (actions.rounded and not is_whole):
            return None
        return ((values - actions.centre) / np.where(width, width, 1)).astype(np.float32)
    index = values - actions.starts
    if not (is_whole and ((index >= 0) & (index < actions.shape.choices)).all()):
        return None
    rows = np.zeros((len(given), actions.shape.size), np.float32)
    np.put_along_axis(rows, index.astype(np.intp) + [g.start for g in actions.groups], 1, axis=1)
    return rows


def _inside(action: Any, keys: tuple[Any, ...], space: Any) -> Any:
    """The part of a nested action at ``keys``. None if its nesting does not match the space."""
    try:
        for key in keys:
            if len(action) != len(space):
                return None
            action, space = action[key], space[key]
    except (LookupError, TypeError):
        return None
    return action
