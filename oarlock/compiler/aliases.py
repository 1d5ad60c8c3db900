"""Which traced values share memory in eager Paddle, so that a change in place reaches them all."""

from collections.abc import Iterable

from oarlock.backend.ir import Block, Value, flat
from oarlock.compiler.graph_break import GraphBreak, calling_line
from oarlock.compiler.rules.shapes import VIEWS

_SHARING = {*VIEWS, "expand", "split", "split_with_num", "diagonal"}
_REASON = "it changes a tensor in place, and then uses a view of it from before the change"


class Aliases:
    def __init__(self, block: Block) -> None:
        self._block, self._read = block, 0
        self._roots: dict[int, Value] = {}  # of views
        self._stale: dict[int, tuple[int, str]] = {}  # where each was overwritten, and the line

    def root(self, value: Value) -> Value:
        """The value of which this one is a view, or else itself."""
        operators = self._block.operators()
        for operator in operators[self._read :]:
            if operator.name in _SHARING:
                base = self._roots.get(operator.operands[0].hash(), operator.operands[0])
                self._roots |= {x.hash(): base for x in flat(operator.results)}
        self._read = len(operators)
        return self._roots.get(value.hash(), value)

    def overwrite(self, value: Value, new: Value) -> None:
        """Rebinds ``value``. The program cannot change its views too, so they go out of use."""
        root, now = self.root(value).hash(), (len(self._block), calling_line())
        views = (key for key, base in self._roots.items() if base.hash() == root)
        self._stale = dict.fromkeys([root, *views], now) | self._stale
        value.value_assign(new)

    def check(self, results: Iterable[Value]) -> None:
        """Raises if a value was used after it was overwritten, other than for a gradient."""
        if not self._stale:
            return
        uses = [(x, len(self._block)) for x in results]
        for operator in self._block.operators():
            if not any(operator.position in span for span in self._block.backward_spans):
                uses += [(x, operator.position) for x in flat(operator.operands)]
        for value, position in uses:
            since, line = self._stale.get(value.hash(), (position + 1, ""))
            if position >= since:
                raise GraphBreak(_REASON, line)
