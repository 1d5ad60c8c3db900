"""Reads, checks and writes the weights of any Paddle layer.

Every write goes into the memory that a tensor already has, because optimisers and kernels hold
views of it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import paddle

from oarlock.errors import InputError

Weights = dict[str, np.ndarray]


def read_weights(layer: paddle.nn.Layer) -> Weights:
    """Copies of the parameters and persistable buffers, by name."""
    return {name: tensor.numpy() for name, tensor in layer.state_dict().items()}


def write_weights(layer: paddle.nn.Layer, weights: Mapping[str, Any]) -> None:
    """Set every weight, or raise InputError and set none."""
    if not isinstance(weights, Mapping):
        raise InputError(f"Weights must map names to arrays, not be a {type(weights).__name__}.")
    tensors = layer.state_dict()
    arrays = {name: _as_array(name, value) for name, value in weights.items()}
    _check_fit(layer, tensors, arrays)
    for name, tensor in tensors.items():
        arrays[name] = _cast(name, arrays[name], tensor)
    for name, tensor in tensors.items():
        tensor.set_value(arrays[name])


def blend_weights(source: paddle.nn.Layer, target: paddle.nn.Layer, decay: float) -> None:
    """Parameters become ``decay * target + (1 - decay) * source``; buffers are copied."""
    if not 0 <= decay <= 1:
        raise InputError(f"decay must be between 0 and 1, not {decay}.")
    if target is source:
        raise InputError("A model cannot sync its weights to itself.")
    if not isinstance(target, paddle.nn.Layer):
        raise InputError(f"Weights sync to a model, not to a {type(target).__name__}.")
    sources, targets = source.state_dict(), target.state_dict()
    _check_fit(target, targets, sources)
    for name, tensor in targets.items():
        if tensor.dtype != sources[name].dtype:
            raise InputError(f"{name} is {sources[name].dtype}, but {tensor.dtype} in the target.")
    parameters = {id(parameter) for parameter in target.parameters()}
    # A tied weight has several names, and must move only once.
    pairs = {id(tensor): (tensor, sources[name]) for name, tensor in targets.items()}
    with paddle.no_grad():
        for old, new in pairs.values():
            if decay > 0 and id(old) in parameters and paddle.is_floating_point(old):
                old.add_((new - old) * (1.0 - float(decay)))
            else:
                old.set_value(new.numpy())


def _as_array(name: str, value: Any) -> np.ndarray:
    try:
        return value.numpy() if isinstance(value, paddle.Tensor) else np.asarray(value)
    except ValueError:
        raise InputError(f"The weight {name} is not an array.") from None


def _cast(name: str, array: np.ndarray, tensor: paddle.Tensor) -> np.ndarray:
    dtype = np.dtype(paddle.base.data_feeder.convert_dtype(tensor.dtype))
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise InputError(f"The weight {name} must hold {dtype}, not {array.dtype}.")
    return np.asarray(array, dtype, order="C")


def _check_fit(layer: paddle.nn.Layer, held: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    faults = [f"{name} is missing" for name in held if name not in given]
    faults += [f"{name} is not in the model" for name in given if name not in held]
    faults += [
        f"{name} has shape {list(given[name].shape)}, not {list(tensor.shape)}"
        for name, tensor in held.items()
        if name in given and list(given[name].shape) != list(tensor.shape)
    ]
    if faults:
        more = f"; and {len(faults) - 6} more" if len(faults) > 6 else ""
        listed = "; ".join(faults[:6])
        raise InputError(f"The weights do not fit {type(layer).__name__}: {listed}{more}.")
