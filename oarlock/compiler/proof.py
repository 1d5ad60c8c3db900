"""Checks a new program against the eager method, each on a copy of its own, with the same noise."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import paddle

from oarlock.backend import private
from oarlock.compiler import invocation, paddle_schedulers, trees
from oarlock.compiler.copies import Copier
from oarlock.compiler.graph_break import NO_FIT, GraphBreak
from oarlock.compiler.invocation import Invocation
from oarlock.compiler.program import Program
from oarlock.compiler.slots import ABSENT, Place, place_of, value_in
from oarlock.compiler.trace import proving

CALLS = 2  # the second shows what the first left behind
TOLERANCE = 1e-3  # of a result's size, or of how far a tensor moved
# Rounding can flip a ReLU, or the sign of Adam's step on a gradient near zero. So a difference
# counts only if it is MARGIN times what eager Paddle itself shows when its inputs are nudged.
NUDGES, MARGIN = (1e-6, -1e-6, 1e-5, -1e-5), 4
# Nudges flip other weights than rounding does. So this share of a parameter's values may differ by
# more, while its gradient and its optimiser's moments, which have no such jumps, may not.
FLIPPED = 0.05

#: For each thing that a user could look at: its name, its value before the calls, and after.
Outcome = dict[Any, tuple[str, Any, Any]]


def prove(program: Program, call: Invocation, arrays: Any, numbers: Any, calls: int) -> None:
    """Raises GraphBreak if they differ. The live objects, and Paddle's generator, do not move."""
    start, token = paddle.get_rng_state(), proving.set(True)
    rewinds = program.draws_from_paddle  # otherwise, leave another thread's draws alone

    def seeded(outcomes: Iterator[Outcome]) -> list[Outcome]:
        if not rewinds:
            return [*outcomes]
        paddle.set_rng_state(start)
        return [x | {"noise": ("Paddle's noise", None, paddle.rand([4]).numpy())} for x in outcomes]

    try:
        ours = seeded(_compiled(program, arrays, numbers, calls))
        eager = seeded(_eager(call, len(ours), 0))
        nudged: list[list[Outcome]] = []
        for nudge in NUDGES:
            if _difference(ours, eager, nudged):
                with suppress(GraphBreak):
                    nudged.append(seeded(_eager(call, len(ours), nudge)))
        if name := _difference(ours, eager, nudged):
            raise GraphBreak(f"a trial on a copy gave another {name} than eager Paddle's", "")
    except GraphBreak:
        rewinds = True
        raise
    finally:
        proving.reset(token)
        if rewinds:
            paddle.set_rng_state(start)


class _World(Copier):
    """Real copies of all that a method can change. ``nudge`` disturbs parameters, relatively."""

    def __init__(self, nudge: float = 0) -> None:
        super().__init__()
        self._nudge, self._rng = nudge, np.random.default_rng(0)
        self._pairs: list[tuple[Any, Any]] = []

    def stand_in(self, x: Any) -> Any:
        if isinstance(x, paddle.Tensor) and not private.has_values(x):
            return paddle.Tensor()
        if isinstance(x, paddle.optimizer.Optimizer):
            twin = self._optimizer(x)
        elif isinstance(x, paddle.optimizer.lr.LRScheduler):
            twin = paddle_schedulers.copy_of(x)
        elif isinstance(x, np.random.Generator):
            twin = copy.deepcopy(x)
        else:
            twin = private.same_kind(x if x.stop_gradient else self.nudged(x))
        self._pairs.append((x, twin))
        return twin

    def nudged(self, x: paddle.Tensor) -> paddle.Tensor:
        """Whole numbers stay, since they may be flags or indices."""
        if not self._nudge or x.dtype != paddle.float32:
            return x
        values, twin = x.numpy(), private.same_kind(x)
        noise = self._nudge * self._rng.standard_normal(values.shape) * (values != values.round())
        twin.set_value(np.array(values * (1 + noise), np.float32))
        return twin

    def _optimizer(self, real: Any) -> Any:
        def part(x: Any) -> Any:
            if isinstance(x, paddle.Tensor | paddle.optimizer.lr.LRScheduler):
                return self.copy(x)
            if isinstance(x, dict):
                twin = copy.copy(x)
                twin.update({key: part(value) for key, value in x.items()})
                return twin
            return type(x)(map(part, x)) if type(x) in (list, set) else x

        twin = object.__new__(type(real))
        vars(twin).update(part(vars(real)))
        if isinstance(real._learning_rate, float):
            self.follow_writes(vars(real), lambda: {"_learning_rate": twin._learning_rate})
        return twin

    def outcome(self, returned: Any, written: dict[Place, tuple[Any, Any]]) -> Outcome:
        """``written`` has the old and the new value of each slot that was assigned."""
        seen: Outcome = {}
        for path, x in trees.leaves(returned):
            seen["result", path] = f"result{path}", None, self._plain(x)
        for place, (old, new) in written.items():
            olds = dict(trees.leaves(old))
            for path, x in trees.leaves(new):
                before = self._plain(olds.get(path, ABSENT))
                seen[place, path] = f"{place[1]!r}{path}", before, self._plain(x)
        for real, twin in self._pairs:
            if isinstance(real, paddle.Tensor):
                is_parameter = real.is_leaf and not real.stop_gradient
                kind = "parameter" if is_parameter else "tensor"
                seen[id(real)] = f"{kind} {real.name}", real.numpy(), twin.numpy()
                if is_parameter:
                    grads = (self._plain(x.grad) for x in (real, twin))
                    seen[id(real), "grad"] = (f".grad of {real.name}", *grads)  # type: ignore[assignment]
            elif isinstance(real, np.random.Generator):
                states = (str(x.bit_generator.state) for x in (real, twin))
                seen[id(real)] = ("state of a generator", *states)  # type: ignore[assignment]
            elif isinstance(real, paddle.optimizer.lr.LRScheduler):
                seen[id(real)] = "step of a scheduler", real.last_epoch, twin.last_epoch
        return seen

    def _plain(self, x: Any) -> Any:
        return x.numpy() if isinstance(x, paddle.Tensor) else self.original(x)


class _Overlay(dict[Any, Any]):
    """A holder whose items can be assigned without the live one changing."""

    def __init__(self, holder: Any) -> None:
        self.holder = holder

    def __missing__(self, key: Any) -> Any:
        return self.holder[key]

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else value_in(self.holder, key)


def _compiled(program: Program, arrays: Any, numbers: Any, calls: int) -> Iterator[Outcome]:
    world, overlays = _World(), {id(x): _Overlay(x) for x in program.holders}
    changing = (paddle.Tensor, np.random.Generator, paddle.optimizer.lr.LRScheduler)
    twin = program.moved(
        lambda x: world.copy(x) if isinstance(x, changing) else overlays.get(id(x), x)
    )
    for index in range(calls):
        try:
            returned = twin.call(twin, arrays, numbers)
        except Exception as error:
            raise GraphBreak(f"a trial on a copy raised {type(error).__name__}", "") from None
        if returned is NO_FIT:
            if index == 0:
                raise GraphBreak("it compares with a number that is NaN", "")
            return
        written = {
            place_of(x.holder, key): (value_in(x.holder, key), value)
            for x in overlays.values()
            for key, value in x.items()
        }
        outcome = world.outcome(returned, written)
        # Where the program keeps a gradient is its own affair.
        yield {key: x for key, x in outcome.items() if key not in program.gradient_memory}


def _eager(call: Invocation, calls: int, nudge: float) -> Iterator[Outcome]:
    world = _World(nudge)
    given = (call.args, call.named)
    given = trees.mapped(
        lambda x: world.nudged(x) if isinstance(x, paddle.Tensor) else x,
        invocation.as_tensors(given) if call.as_arrays else given,
    )
    fresh: Callable[[Any], Any] = lambda x: x.detach().clone() if paddle.is_tensor(x) else x  # noqa: E731
    for _ in range(calls):
        args, named = trees.mapped(fresh, given, lambda x: world.copy(type(x)))
        returned, slots = world.run(call.function, call.owner, args, named)
        yield world.outcome(returned, {slot.place: (slot.now(), slot.value) for slot in slots})


def _difference(ours: list[Outcome], eager: list[Outcome], nudged: list[list[Outcome]]) -> str:
    """The name of the first thing that differs, if any. What a side did not touch is unchanged."""
    for index, (one, other) in enumerate(zip(ours, eager, strict=True)):
        for key, (name, before, _) in (one | other).items():
            mine, theirs, *others = (
                side[key][2] if key in side else before
                for side in (one, other, *(run[index] for run in nudged))
            )
            gap = _gap(mine, theirs, FLIPPED if name.startswith("parameter ") else 0)
            if gap and gap > _allowance(theirs, before, others):
                return name
    return ""


def _gap(x: Any, y: Any, ignored: float = 0) -> float:
    """The largest difference, bar the share ``ignored``. Between two kinds, it is infinite."""
    numeric = (np.ndarray, np.number, int, float)
    if type(x) is not type(y) or not isinstance(x, numeric):
        return 0 if x is y or (type(x) is type(y) and x == y) else np.inf
    x, y = np.asarray(x), np.asarray(y)
    if (x.shape, x.dtype) != (y.shape, y.dtype):
        return np.inf
    differs = (x != y) & ((x == x) | (y == y))
    with np.errstate(all="ignore"):
        gaps = np.abs(x[differs].astype(float) - y[differs].astype(float))
    gaps, outliers = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf), int(ignored * x.size)
    return float((np.sort(gaps)[:-outliers] if outliers else gaps).max(initial=0))


def _allowance(value: Any, before: Any, nudged: list[Any]) -> float:
    spreads = [gap for gap in (_gap(value, x) for x in nudged) if gap < np.inf]
    allowance = MARGIN * max(spreads, default=0)
    if (
        not isinstance(value, np.ndarray | np.floating | float)
        or np.asarray(value).dtype.kind != "f"
    ):
        return allowance
    sizes = np.abs(np.asarray(value, float))
    size = float(sizes[np.isfinite(sizes)].max(initial=0))
    return allowance + TOLERANCE * min(_gap(value, before), size) + 1e-6 * size + 1e-9
