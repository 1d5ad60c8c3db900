"""Gymnasium spaces to plain JSON and back."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    fields: dict[str, Any]
    match space:
        case spaces.Box():
            fields = {
                "shape": list(space.shape),
                "dtype": str(space.dtype),
                "low": _bound_to_json(space.low),
                "high": _bound_to_json(space.high),
            }
            return {"type": "Box", **fields}
        case spaces.Discrete():
            fields = {"n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
            return {"type": "Discrete", **fields}
        case spaces.MultiDiscrete():
            fields = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", **fields, "dtype": str(space.dtype)}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [space_to_json(part) for part in space.spaces]}
        case spaces.Dict():
            # Pairs, because the order decides the columns and a JSON writer may sort keys.
            pairs = [[key, space_to_json(part)] for key, part in space.spaces.items()]
            return {"type": "Dict", "spaces": pairs}
    raise TypeError(f"{space} has no JSON form")


def space_from_json(data: dict[str, Any]) -> spaces.Space:
    match data["type"]:
        case "Box":
            low, high = (_bound_from_json(data, side) for side in ("low", "high"))
            return spaces.Box(low, high, tuple(data["shape"]), np.dtype(data["dtype"]).type)
        case "Discrete":
            # Older Gymnasiums have only int64, and no argument for it.
            dtype = {} if data["dtype"] == "int64" else {"dtype": data["dtype"]}
            return spaces.Discrete(data["n"], start=data["start"], **dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], data["dtype"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple([space_from_json(part) for part in data["spaces"]])
        case "Dict":
            return spaces.Dict([(key, space_from_json(part)) for key, part in data["spaces"]])
    raise ValueError(f"unknown type of space {data['type']!r}")


def _bound_to_json(bound: np.ndarray) -> list[float | str]:
    """A flat list, of one entry when all are equal. JSON has no infinity, so that is a string."""
    flat = bound.ravel()
    values = (flat[:1] if (flat == flat[:1]).all() else flat).tolist()
    return [value if math.isfinite(value) else str(value) for value in values]


def _bound_from_json(data: dict[str, Any], side: str) -> np.ndarray:
    values = [float(value) if isinstance(value, str) else value for value in data[side]]
    return np.resize(np.array(values, data["dtype"]), data["shape"])
