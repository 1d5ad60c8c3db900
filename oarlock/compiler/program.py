"""A traced method, ready to run: its instructions, their memory, and its guard."""

import copy
import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from types import FunctionType
from typing import Any

import numpy as np
import paddle

from oarlock.backend import crew, device, private, threads
from oarlock.compiler.codegen import Codegen
from oarlock.compiler.graph import Buffer, Call, Code, View, aligned_array, exact_values
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.guard import Guard
from oarlock.compiler.proxies import Proxies
from oarlock.compiler.schedule import schedule
from oarlock.compiler.steady import doubt, stretch
from oarlock.kernels import loop
from oarlock.kernels.native import is_plain, values_of

_FLOAT32 = np.dtype(np.float32)
_address, _version = paddle.Tensor.data_ptr, paddle.Tensor._inplace_version
_flag, _form = attrgetter("stop_gradient"), attrgetter("shape", "dtype", "stop_gradient")


class Program:
    """It is called as ``program.call(program, tensors, numbers)``, which calls ``run``."""

    def __init__(
        self,
        proxies: Proxies,
        guard: Guard,
        codegen: Codegen,
        inputs: list[View],
        memory: np.ndarray,
    ) -> None:
        trace, graph = proxies.trace, proxies.trace.graph
        self.guard, self._holds, self.tape = guard, guard.holds, trace.tape
        self.call, self._results, self.holders = codegen.call, codegen.results, codegen.holders
        #: The parameters that its results have gradients for, and which of its leaves those are.
        self.parameters: list[paddle.Tensor] = []
        self.differentiable: list[int] = []

        effects = [buffer for buffer in graph.buffers if buffer.is_effect]
        is_check = [isinstance(x.work, Code) and x.work[0][0][0] is loop.check for x in effects]
        self.draws_from_paddle = graph.draws_from_paddle
        self.changes_tensors = sum(isinstance(x.work, Code) for x in effects) > sum(is_check)
        self.faults = graph.faults
        # If one of the first checks fails, nothing has changed, so the eager method can take over.
        self._early_faults = 0 if graph.draws else [*is_check, False].index(False)

        self.steps, self._starts, size = schedule(graph, self._results)
        # Allocate 25% extra: the method's next program shares this memory and is often larger.
        self.memory = memory if memory.size > size else aligned_array(size + size // 4)
        self._tensors = [tensor for tensor, _ in trace.tensors.values()]
        self._originals = self._tensors  # those that the buffers name
        self._forms = [*map(_form, self._tensors)]
        self._flags = [*map(_flag, self._tensors)] if trace.needs_flags else None
        self._checks_forms = proxies.code.has_users_code
        self.inputs = [view.numpy() for view in inputs]
        self._tensor_slots = [(x, _form(x.value), view.numpy()) for x, view in proxies.tensor_slots]
        self.draws = [(draw, view.numpy()) for draw, view in graph.draws]
        gradients = proxies.gradients.touched.values()
        self._had_gradient = [(x.parameter, x.existed) for x in gradients if x.existed is not None]
        self._gradients = [(x.memory, x.parameter) for x in gradients if x.memory is not None]
        self.gradient_memory = {id(memory) for memory, _ in self._gradients}
        is_shared = any(loop.is_shared(x) for x in self.steps if not isinstance(x, Call))
        self.threads = threads.count() if is_shared else 1
        self._stretch: object = None  # the steady one in which it last passed its full check

        self.advance, self.returned = codegen.advance, codegen.returned
        self.numbers = trace.number_memory.numpy()[: len(trace.number_places)]
        self.is_constant = codegen.is_constant  # no number in it changes from call to call
        in_python = self._tensor_slots or gradients or any(isinstance(x, Call) for x in self.steps)
        self.can_repeat = codegen.is_separable and bool(self.steps) and not in_python
        self._link()

    def fits(self) -> bool:
        """Whether all that it took to be constant still is."""
        now, held = stretch.get(), self._tensors
        if now is self._stretch is not None:
            return self.guard.numbers_hold()
        # Paddle counts each change in place, so a tensor whose count stands has kept its shape.
        is_as_linked = (
            [*map(_address, held)] == self._addresses
            and [*map(_version, held)] == self._versions
            and (self._flags is None or [*map(_flag, held)] == self._flags)
            and not (self._checks_forms and [*map(_form, held)] != self._forms)
        )
        if not (self._holds() and (is_as_linked or self._follow_tensors())):
            return False
        # A user's code may read what their env changes.
        self._stretch = now if self.can_repeat and not self._checks_forms else None
        return True

    def run(self, tensors: Sequence[np.ndarray]) -> bool:
        """Fills ``results``. Returns False, changing nothing, if the program does not fit."""
        if not self.fits():
            return False
        if not self.can_repeat:
            doubt()
        for parameter, existed in self._had_gradient:
            if (parameter.grad is not None) != existed:
                return False
        for slot, form, target in self._tensor_slots:
            tensor = slot.now()
            if not isinstance(tensor, paddle.Tensor) or _form(tensor) != form:
                return False
            self.refuse_alias(tensor)
            target[...] = exact_values(tensor)

        for memory, parameter in self._gradients:
            private.keep_gradient_in(memory, parameter)
        self.execute(tensors)
        return True

    @property
    def is_steady(self) -> bool:
        """Whether it has passed its full check in the present steady stretch."""
        return stretch.get() is self._stretch is not None

    def execute(self, tensors: Sequence[np.ndarray]) -> None:
        """Fills ``results``, with no check."""
        for target, source in zip(self.inputs, tensors):  # noqa: B905 (a keyword is slow)
            target[...] = source
        for draw, target in self.draws:
            target[...] = draw()
        board = crew.wake(self.threads)
        for part in self._linked:
            if fault := part(board):
                if fault <= self._early_faults:
                    raise GraphBreak(self.faults[fault - 1], "")
                raise ValueError(f"{self.faults[fault - 1]}.")

    def refuse_alias(self, given: paddle.Tensor) -> None:
        """A tensor that is copied in would not see the program change the memory that it shares."""
        if self.changes_tensors and any(map(given._is_shared_buffer_with, self._tensors)):
            raise GraphBreak("it is given a view of a tensor that it may change: clone() it", "")

    def moved(self, move: Callable[[Any], Any]) -> "Program":
        """The same program, with no guard, on ``move(x)`` in place of each live object ``x``."""
        twin = copy.copy(self)
        twin._holds, twin._had_gradient, twin._stretch = lambda: True, [], None
        twin._tensors = [*map(move, self._tensors)]
        twin._gradients = [(move(memory), move(x)) for memory, x in self._gradients]
        twin._tensor_slots = [
            (x._replace(holder=move(x.holder)), form, to) for x, form, to in self._tensor_slots
        ]
        twin.draws = [(x._replace(generator=move(x.generator)), to) for x, to in self.draws]
        names = {name: move(x) for name, x in self.call.__globals__.items()}
        twin.call = FunctionType(self.call.__code__, names)
        twin._link()
        return twin

    @staticmethod
    def as_tensor(array: np.ndarray, dtype: np.dtype, stop_gradient: bool) -> paddle.Tensor:
        if not dtype == array.dtype == _FLOAT32:
            return paddle.to_tensor(array.astype(dtype))
        tensor = device.empty([*array.shape])
        ctypes.memmove(tensor.data_ptr(), array.ctypes.data, array.nbytes)
        tensor.stop_gradient = stop_gradient
        return tensor

    def _follow_tensors(self) -> bool:
        """Relinks if Paddle reallocated a tensor. Returns False if one no longer fits the trace."""
        for tensor, (shape, _, stops) in zip(self._tensors, self._forms, strict=True):
            if not (private.has_values(tensor) and is_plain(tensor) and tensor.shape == shape):
                return False
            if self._flags is not None and tensor.stop_gradient != stops:
                return False
        if [*map(_address, self._tensors)] != self._addresses:
            self._link()
        self._versions = [*map(_version, self._tensors)]
        return True

    def _link(self) -> None:
        """Resolves views to addresses, and groups consecutive instructions into one loop call."""
        self._addresses = [*map(_address, self._tensors)]
        self._versions = [*map(_version, self._tensors)]
        tensors = dict(zip(map(id, self._originals), self._tensors, strict=True))
        starts: dict[Buffer, int] = {}

        def memory_of(buffer: Buffer) -> np.ndarray:
            if buffer.tensor is not None:
                return values_of(tensors[id(buffer.tensor)]).reshape(-1)
            return self.memory[self._starts[buffer] :] if buffer.array is None else buffer.array

        def number(x: Any) -> int:
            if not isinstance(x, View):
                return int(x)
            if x.buffer not in starts:
                starts[x.buffer] = memory_of(x.buffer).ctypes.data
            return starts[x.buffer] + _FLOAT32.itemsize * x.offset

        def array(view: View) -> np.ndarray:
            return view.numpy(memory_of(view.buffer))

        self._linked: list[Callable[[int], Any]] = []
        for are_calls, steps in groupby(self.steps, lambda step: isinstance(step, Call)):
            if are_calls:
                calls = [partial(function, *map(array, views)) for function, views in steps]
                self._linked += [partial(_without_result, call) for call in calls]
            else:
                self.code = loop.assembled(steps, number)  # all of it, if it `can_repeat`
                self._linked.append(partial(loop.run, self.code))
        self.results = [*map(array, self._results)]


def _without_result(call: Callable[[], Any], board: int) -> None:
    call()
