"""An exported model's metadata: its inputs, its outputs and the env's spaces."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import any_pb2, wrappers_pb2

from oarlock.envs.actions import CompositeActions
from oarlock.envs.observations import MASK_KEY
from oarlock.envs.space_json import space_to_json
from oarlock.policies.export_graph import ActorGraph, RawInput

ONNX_KEY = "oarlock"
_METADATA_TAG = bytes([14 << 3 | 2])  # ModelProto.metadata_props is field 14, a message


def about(graph: ActorGraph, action: np.ndarray) -> dict[str, Any]:
    """``action`` is a batch that the model gave."""
    inputs = {
        name: {"dtype": dtype, "shape": ["batch", *shape]} for name, shape, dtype in graph.inputs
    }
    outputs = {"action": {"dtype": action.dtype.name, "shape": ["batch", *action.shape[1:]]}}
    if graph.state_size:
        outputs["next_state"] = inputs["state"]
    # In a team's model, the keys of each part begin with its agent's name.
    agents = [((each.name,) if graph.is_team else (), each) for each in graph.agents]
    observed = [((*of, *keys), shape) for of, x in agents for keys, shape in _observed(x.raw)]
    done = [((*of, *keys), shape) for of, x in agents for keys, shape in _done(x.actions)]
    masks = [(of, (x.mask_size,)) for of, x in agents if x.mask_size]
    for side, name, parts in (
        (inputs, "observation", observed),
        (inputs, MASK_KEY, masks),
        (outputs, "action", done),
    ):
        if any(keys for keys, _ in parts):
            side[name]["columns"] = _columns(parts)
    spaces = [
        {
            "agent": each.name,
            "observation_space": space_to_json(each.raw.space),
            "action_space": space_to_json(each.actions.space),
        }
        for each in graph.agents
    ]
    whose = {"agents": spaces} if graph.is_team else spaces[0]
    return {"samples": graph.samples, "inputs": inputs, "outputs": outputs, **whose}


def _observed(raw: RawInput) -> list[tuple[Any, Any]]:
    """The keys and the shape of each part of an observation."""
    mask = [((MASK_KEY,), (raw.mask_size,))] if raw.mask_size else []
    return [*((field.keys, field.shape) for field in raw.layout.fields), *mask]


def _done(actions: Any) -> list[tuple[Any, Any]]:
    """The keys and the shape of each part of an action."""
    if isinstance(actions, CompositeActions):
        return [(keys, part.space.shape or ()) for keys, part, _ in actions.parts]
    return [((), actions.space.shape or ())]


def in_words(description: dict[str, Any]) -> str:
    inputs, outputs = (
        ", ".join(
            f"{name} {each['dtype']} [{', '.join(map(str, each['shape']))}]"
            for name, each in description[side].items()
        )
        for side in ("inputs", "outputs")
    )
    return f"from {inputs} to {outputs}"


def name_outputs(program: Path, names: Sequence[str]) -> None:
    """Renames a saved program's outputs. Paddle numbers them, and has no option to name them."""
    if program.exists():  # Paddle 2.6 writes another format
        text = program.read_text("utf-8")
        for index, name in enumerate(names):
            text = text.replace(f'"fetch_name_{index}"', json.dumps(name))
        program.write_text(text, "utf-8")


def with_metadata(model: bytes, description: dict[str, Any]) -> bytes:
    """The ONNX model, with the description in its metadata under ``ONNX_KEY``.

    Protobuf merges fields that are appended to a message. A metadata entry has the same wire format
    as an ``Any``.
    """
    entry = any_pb2.Any(type_url=ONNX_KEY, value=json.dumps(description).encode())
    field = wrappers_pb2.BytesValue(value=entry.SerializeToString()).SerializeToString()
    return model + _METADATA_TAG + field[1:]  # in place of that wrapper's own tag


def _columns(parts: Sequence[tuple[Any, Any]]) -> list[dict[str, Any]]:
    """Where each part of a Dict or a Tuple lies in the flat row."""
    columns, start = [], 0
    for keys, shape in parts:
        stop = start + int(np.prod(shape))
        columns.append({"keys": [*keys], "start": start, "stop": stop, "shape": [*map(int, shape)]})
        start = stop
    return columns
