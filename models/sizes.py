"""Refuses a model that would not fit in memory while it learns."""

import math

import paddle

from oarlock.backend.limits import require_memory
from oarlock.models.mlp import StackedMLP, require_weights
from oarlock.models.protocols import adapted


def count_weights(model: paddle.nn.Layer) -> int:
    return sum(math.prod(parameter.shape) for parameter in model.parameters())


def require_room_for(model: paddle.nn.Layer, rows: int, rows_key: str) -> None:
    """Raises unless an update on ``rows`` rows fits. ``rows_key`` is the setting to lower."""
    require_weights(count_weights(model))
    layers = model.sublayers(include_self=True)
    layouts = [layer.layout for layer in layers if isinstance(layer, StackedMLP)]
    floats = sum(len(layout.members) * int(layout.widths.sum()) for layout in layouts)
    require_memory(4 * rows * floats, f"An update on {rows:,} rows", rows_key)


def require_room_for_more_agents(model: paddle.nn.Layer, times: float) -> None:
    """Raises unless a team ``times`` as large would fit, with its wider central critics."""
    joint = 0
    if adapted(model).has_central_critics:
        first_layers = (
            x for name, x in model.named_parameters() if name.endswith("critic.weight_0")
        )
        joint = sum(math.prod(weight.shape) for weight in first_layers)
    require_weights(int(times * (count_weights(model) + (times - 1) * joint)))
