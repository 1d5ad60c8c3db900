"""A traced method, ready to run: its instructions, their memory, and the calls that it serves."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import paddle

from oarlock.backend import device
from oarlock.compiler.attributes import Slot
from oarlock.compiler.graph import EXACT, Buffer, Call, View, aligned_array
from oarlock.compiler.guard import Guard
from oarlock.compiler.refusal import Refusal
from oarlock.compiler.schedule import schedule
from oarlock.compiler.stand_ins import StandIns
from oarlock.compiler.trace import Trace
from oarlock.kernels import loop
from oarlock.kernels.native import is_plain, values_of

_address = paddle.Tensor.data_ptr
_FLOAT32 = np.dtype(np.float32)
_flag, _form = attrgetter("stop_gradient"), attrgetter("shape", "dtype", "stop_gradient")


#: Builds a result from a run's arrays, the tape's numbers, and a function that copies an array out.
Result = Callable[[list[np.ndarray], list[Any], Callable[[np.ndarray, np.dtype], Any]], Any]


class Program:
    def __init__(
        self,
        trace: Trace,
        guard: Guard,
        stand_ins: StandIns,
        inputs: list[View],
        results: list[View],
        result: Result,
        writes: list[tuple[Slot, Result]],
    ) -> None:
        self.guard, self.tape, self._faults = guard, trace.tape, trace.graph.faults
        self._results, self._result, self._writes = results, result, writes
        self._calls_paddle = trace.calls_paddle
        self.steps, self._starts, size = schedule(trace.graph, results)
        self._memory = aligned_array(size)

        parts = [x for step in self.steps for x in (step[1] if isinstance(step, Call) else step)]
        used = {x.buffer: None for x in (*parts, *results) if isinstance(x, View)}
        self._tensors = [buffer.tensor for buffer in used if buffer.tensor is not None]
        self._forms = [*map(_form, self._tensors)]
        self._flags = [*map(_flag, self._tensors)] if trace.needs_flags else None
        self._inputs = [view.numpy() for view in inputs]
        self._number_slots = [(slot.holder, slot.key) for slot in stand_ins.number_slots]
        self._tensor_slots = [
            (slot, _form(slot.value), view.numpy()) for slot, view in stand_ins.tensor_slots
        ]
        self._draws = [(draw, view.numpy()) for draw, view in trace.graph.draws]
        self._number_places = trace.number_places
        self._numbers = trace.number_memory.numpy()[: len(trace.number_places)]
        self._link()

    def accepts(self, numbers: list[Any]) -> list[Any] | None:
        """The tape's values for a call with these numbers, if this program serves it now."""
        try:
            values = self.tape.replay(numbers + [holder[key] for holder, key in self._number_slots])
        except LookupError:
            return None
        if values is None or not self.guard.holds():
            return None
        if self._flags is not None and [*map(_flag, self._tensors)] != self._flags:
            return None
        for slot, form, _ in self._tensor_slots:
            if not isinstance(slot.now(), paddle.Tensor) or _form(slot.now()) != form:
                return None
        return values if self._follow_tensors() else None

    def run(self, tensors: Sequence[Any], numbers: list[Any], as_arrays: bool) -> Any:
        for target, source in zip(self._inputs, tensors, strict=True):
            if type(source) is np.ndarray:
                target[...] = source
            else:
                _copy_in(target, source)
        for slot, _, target in self._tensor_slots:
            _copy_in(target, slot.now())
        if self._number_places:
            self._numbers[:] = [*map(numbers.__getitem__, self._number_places)]
        for draw, target in self._draws:
            target[...] = draw()

        for index in range(len(self._linked)):
            if fault := self._linked[index]():
                raise ValueError(f"{self._faults[fault - 1]}.")
            if self._calls_paddle and not self._follow_tensors():
                raise RuntimeError("A tensor changed its shape in the middle of a compiled method.")
        for slot, build in self._writes:
            slot.holder[slot.key] = build(self._arrays, numbers, _as_tensor)
        return self._result(self._arrays, numbers, np.ndarray.astype if as_arrays else _as_tensor)

    def _follow_tensors(self) -> bool:
        """Paddle may move a tensor's values. False if one is no longer as it was traced."""
        if [*map(_address, self._tensors)] != self._addresses:
            if [*map(_form, self._tensors)] != self._forms or not all(map(is_plain, self._tensors)):
                return False
            self._link()
        return True

    def _link(self) -> None:
        """Turns views into addresses, and each run of instructions into one call of the loop."""
        self._addresses = [tensor.data_ptr() for tensor in self._tensors]
        starts: dict[Buffer, int] = {}

        def number(x: Any) -> int:
            if not isinstance(x, View):
                return int(x)
            if x.buffer not in starts:
                starts[x.buffer] = self._memory_of(x.buffer).ctypes.data
            return starts[x.buffer] + _FLOAT32.itemsize * x.offset

        def array(view: View) -> np.ndarray:
            return view.numpy(self._memory_of(view.buffer))

        self._linked: list[Callable[[], Any]] = []
        for are_calls, steps in groupby(self.steps, lambda step: isinstance(step, Call)):
            if are_calls:
                calls = [partial(function, *map(array, views)) for function, views in steps]
                self._linked += [partial(_without_result, call) for call in calls]
            else:
                code = [
                    n for kind, *rest in steps for n in (kind, len(rest) + 2, *map(number, rest))
                ]
                self._linked.append(partial(loop.run, np.array(code, np.int64)))
        self._arrays = [*map(array, self._results)]

    def _memory_of(self, buffer: Buffer) -> np.ndarray:
        if buffer.tensor is not None:
            return values_of(buffer.tensor).reshape(-1)
        return self._memory[self._starts[buffer] :] if buffer.array is None else buffer.array


def _without_result(call: Callable[[], Any]) -> None:
    call()


def _copy_in(target: np.ndarray, tensor: paddle.Tensor) -> None:
    values = tensor.numpy()
    if values.dtype.kind == "i" and np.abs(values).max() >= EXACT:
        raise Refusal(f"it is given a whole number of {EXACT:,} or more")
    target[...] = values


def _as_tensor(array: np.ndarray, dtype: np.dtype) -> paddle.Tensor:
    if not dtype == array.dtype == _FLOAT32:
        return paddle.to_tensor(array.astype(dtype))
    tensor = device.empty([*array.shape])
    ctypes.memmove(tensor.data_ptr(), array.ctypes.data, array.nbytes)
    return tensor
