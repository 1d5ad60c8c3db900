"""A traced method, ready to run: its instructions, their memory, and its guards."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import paddle

from oarlock.backend import device
from oarlock.backend.layout import NEVER_HOLD, words_of
from oarlock.compiler.attributes import Slot
from oarlock.compiler.codegen import Codegen
from oarlock.compiler.graph import Buffer, Call, View, aligned_array, exact_values
from oarlock.compiler.guard import Guard
from oarlock.compiler.schedule import schedule
from oarlock.compiler.trace import Trace
from oarlock.kernels import loop
from oarlock.kernels.native import is_plain, values_of

_address = paddle.Tensor.data_ptr
_FLOAT32 = np.dtype(np.float32)
_flag, _form = attrgetter("stop_gradient"), attrgetter("shape", "dtype", "stop_gradient")


class Program:
    """It is called as ``program.call(program, tensors, numbers, wrap)``, which calls ``run``.

    ``tensor_slots`` are the attributes that are copied in at each call, as ``inputs`` are.
    """

    def __init__(
        self,
        trace: Trace,
        guard: Guard,
        codegen: Codegen,
        inputs: list[View],
        tensor_slots: list[tuple[Slot, View]],
        memory: np.ndarray,
    ) -> None:
        self.guard, self.tape, self._faults = guard, trace.tape, trace.graph.faults
        self.call, self._results = codegen.call, codegen.results
        self._calls_paddle = trace.calls_paddle
        self.steps, self._starts, size = schedule(trace.graph, self._results)
        # Allocate 25% extra: the method's next program shares this memory and is often larger.
        self.memory = memory if memory.size > size else aligned_array(size + size // 4)

        parts = [x for step in self.steps for x in (step[1] if isinstance(step, Call) else step)]
        used = {x.buffer: None for x in (*parts, *self._results) if isinstance(x, View)}
        self._tensors = [buffer.tensor for buffer in used if buffer.tensor is not None]
        self._forms = [*map(_form, self._tensors)]
        self._flags = [*map(_flag, self._tensors)] if trace.needs_flags else None
        self._inputs = [view.numpy() for view in inputs]
        self._tensor_slots = [(slot, _form(slot.value), x.numpy()) for slot, x in tensor_slots]
        self._draws = [(draw, view.numpy()) for draw, view in trace.graph.draws]
        self._link()

    def run(self, tensors: Sequence[np.ndarray]) -> bool:
        """Fills ``results``. Returns False, changing nothing, if a guard fails."""
        guard = self.guard
        if not (loop.all_hold(guard.table, self._words) or self._fits()):
            return False
        if not (guard.is_tabulated or guard.rest_holds()):
            return False
        for slot, form, target in self._tensor_slots:
            if not isinstance(slot.now(), paddle.Tensor) or _form(slot.now()) != form:
                return False
            target[...] = exact_values(slot.now())
        for target, source in zip(self._inputs, tensors):  # noqa: B905 (a keyword is slow)
            target[...] = source
        for draw, target in self._draws:
            target[...] = draw()

        for index in range(len(self._linked)):
            if fault := self._linked[index]():
                raise ValueError(f"{self._faults[fault - 1]}.")
            if self._calls_paddle and not self._follow_tensors():
                raise RuntimeError("A tensor changed its shape in the middle of a compiled method.")
        return True

    @staticmethod
    def as_tensor(array: np.ndarray, dtype: np.dtype) -> paddle.Tensor:
        if not dtype == array.dtype == _FLOAT32:
            return paddle.to_tensor(array.astype(dtype))
        tensor = device.empty([*array.shape])
        ctypes.memmove(tensor.data_ptr(), array.ctypes.data, array.nbytes)
        return tensor

    def _fits(self) -> bool:
        """The slow guard check. Accepts numbers replaced by equal ones, and reallocated tensors."""
        if self._flags is not None and [*map(_flag, self._tensors)] != self._flags:
            return False
        if not (self.guard.holds() and self._follow_tensors()):
            return False
        self._words = words_of(self._tensors, self._flags is not None)
        return True

    def _follow_tensors(self) -> bool:
        """Relinks if Paddle reallocated a tensor. Returns False if it no longer fits the trace."""
        if [*map(_address, self._tensors)] != self._addresses:
            if [*map(_form, self._tensors)] != self._forms or not all(map(is_plain, self._tensors)):
                return False
            self._link()
        return True

    def _link(self) -> None:
        """Resolves views to addresses, and groups consecutive instructions into one loop call."""
        self._addresses = [tensor.data_ptr() for tensor in self._tensors]
        self._words = NEVER_HOLD  # forces the next call to recheck stop_gradient too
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
        self.results = [*map(array, self._results)]

    def _memory_of(self, buffer: Buffer) -> np.ndarray:
        if buffer.tensor is not None:
            return values_of(buffer.tensor).reshape(-1)
        return self.memory[self._starts[buffer] :] if buffer.array is None else buffer.array


def _without_result(call: Callable[[], Any]) -> None:
    call()
