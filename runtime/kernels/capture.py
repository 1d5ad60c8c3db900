"""Records an algorithm's update once, and from then on replays it without Paddle.

For small networks, Paddle's cost for each operator outweighs the arithmetic. A replay runs none of
the algorithm's Python, so only Oarlock's own classes are recorded: a subclass, a user's model or a
hook may do something new on each call, and runs on Paddle as written.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock import device, threads
from oarlock.kernels.native import is_plain
from oarlock.kernels.traced import Program, Traced, recording

KEPT = 8  # recordings: one for each shape of batch in use


class _Recording(NamedTuple):
    program: Program
    inputs: list[np.ndarray]
    outputs: list[Traced | None]
    settings: list[Any]  # kept alive, so that their ids in the key stay theirs


class Capture:
    """Calls functions of an algorithm's tensors on NumPy arrays."""

    def __init__(self) -> None:
        self._recordings: dict[Hashable, _Recording | None] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts empty: these programs hold the addresses of the original's weights."""
        return Capture, ()

    def run(
        self,
        function: Callable[..., Sequence[Any]],
        algorithm: Any,
        arrays: dict[str, np.ndarray],
        branch: Hashable = None,
    ) -> list[Any]:
        """``function(**tensors)`` as arrays. ``branch`` tells apart the paths that it can take."""
        if any(values is None for values in arrays.values()):  # NumPy would make a NaN of it
            raise TypeError("Expected an array, not None.")
        found = self._find(function, algorithm, arrays, branch) if device.uses_kernels() else None
        if found is None:
            results = function(**{name: device.tensor(x) for name, x in arrays.items()})
            return [None if result is None else result.numpy() for result in results]
        for buffer, values in zip(found.inputs, arrays.values(), strict=True):
            buffer[...] = values
        with np.errstate(all="ignore"):  # as quiet as Paddle: the learner checks the loss
            for step in found.program.steps:
                step()
        return [None if result is None else result.array.copy() for result in found.outputs]

    def _find(
        self, function: Any, algorithm: Any, arrays: dict[str, np.ndarray], branch: Hashable
    ) -> _Recording | None:
        layers = [layer for layer in algorithm.model._sub_layers.values() if layer is not None]
        if any(layer._forward_pre_hooks or layer._forward_post_hooks for layer in layers):
            return None
        settings = [*vars(algorithm).values(), *layers]
        shapes = [np.shape(values) for values in arrays.values()]
        key = (function.__name__, branch, threads.count(), *arrays, *shapes, *map(id, settings))
        is_new, found = key not in self._recordings, self._recordings.pop(key, None)
        if is_new or (found and not found.program.is_current()):
            found = _record(function, arrays, settings) if _is_ours(algorithm) else None
            if len(self._recordings) >= KEPT:
                del self._recordings[next(iter(self._recordings))]  # the longest unused
        self._recordings[key] = found
        return found


def _is_ours(algorithm: Any) -> bool:
    if not type(algorithm).__module__.startswith("oarlock."):
        return False
    models = (algorithm.model, algorithm.target_model)
    parts = [algorithm, *(layer for model in models for layer in model.sublayers(True))]
    parts += [algorithm.head, algorithm.actor_optimizer, algorithm.critic_optimizer]
    return all(
        type(part).__module__.startswith("oarlock.")
        and not any(callable(getattr(type(part), name, None)) for name in vars(part))
        for part in parts
    ) and all(is_plain(parameter) for model in models for parameter in model.parameters())


def _record(function: Any, arrays: dict[str, np.ndarray], settings: list[Any]) -> _Recording:
    program = Program()
    inputs = {name: program.new(np.shape(values)) for name, values in arrays.items()}
    token = recording.set(program)
    try:
        outputs = list(function(**inputs))
    finally:
        recording.reset(token)
    program.finish()
    return _Recording(program, [each.array for each in inputs.values()], outputs, settings)
