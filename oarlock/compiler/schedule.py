"""Turns a graph into instructions: removes dead code, fuses, orders, and reuses buffers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from oarlock.backend import crew, threads
from oarlock.compiler import operations
from oarlock.compiler.graph import Buffer, Call, Code, Graph, Map, Product, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.kernels import loop, sparse, tile, vector

Step = list[Any] | Call  # an instruction of the loop, or a call of Python


def schedule(graph: Graph, results: Sequence[View]) -> tuple[list[Step], dict[Buffer, int], int]:
    """Returns the steps, each scratch buffer's offset, and the total scratch size in floats."""
    _fuse_products(_needed(graph, results), results)
    order = _Order(graph)
    for buffer in _needed(graph, results):
        order.add(buffer)
    order.flush()
    steps = _fuse_maps(order.buffers, results)
    return steps, *_allocate(steps, results)


def _needed(graph: Graph, results: Sequence[View]) -> list[Buffer]:
    needed = {view.buffer for view in results}
    waiting = [*needed, *(buffer for buffer in graph.buffers if buffer.is_effect)]
    needed.update(waiting)
    while waiting:
        buffer = waiting.pop()
        sources = {buffer.needs or buffer, *(view.buffer for view in buffer.views())} - needed
        needed |= sources
        waiting += sources
    return [buffer for buffer in graph.buffers if buffer in needed]


def _fuse_products(buffers: list[Buffer], results: Sequence[View]) -> None:
    """Fuses an add, a ReLU or a ReLU gradient into a matrix product, if it is the only reader."""
    readers = Counter(
        view.buffer for views in (results, *map(Buffer.views, buffers)) for view in views
    )
    for buffer in buffers:
        if not isinstance(buffer.work, Map):
            continue
        function, operands = buffer.work
        for x, *others in (operands, operands[::-1])[: 1 + (function == "add")]:
            product = x.buffer.work
            alone = x.is_whole and readers[x.buffer] == 1
            if not (alone and isinstance(product, Product)):
                continue
            if x.buffer.effects_before != buffer.effects_before:
                continue  # a side effect in between may have changed the weights
            if function == "relu" and product.finish == tile.ADD:
                buffer.work = product._replace(finish=tile.ADD_RELU)
            elif function in ("add", "gate") and product.finish == tile.STORE:
                other = others[0].viewed_as([*product.left.shape[:2], product.right.shape[2]])
                if other and (other.strides[2] == 1 or other.shape[2] == 1):
                    finish = tile.ADD if function == "add" else tile.GATE
                    buffer.work = product._replace(finish=finish, other=other)
                    break


class _Order:
    """Delays element-wise work until it is needed, so that longer runs of it can be fused."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.buffers: list[Buffer] = []
        self._put_off: dict[Buffer, None] = {}
        self._copies: dict[Any, View] = {}

    def add(self, buffer: Buffer) -> None:
        if not isinstance(buffer.work, Call) and any(map(_is_bytes, buffer.views())):
            raise GraphBreak("it computes with uint8 values: cast them to float32 first")
        if isinstance(buffer.work, Map):
            operands = map(self._readable, buffer.work.operands)
            buffer.work = Map(buffer.work.function, (*operands,))
            self._put_off[buffer] = None
        elif buffer.work is not None:
            if buffer.is_effect:
                self._copies.clear()
            if any(view.buffer in self._put_off for view in buffer.views()):
                self.flush()
            self.buffers.append(buffer)

    def flush(self) -> None:
        self.buffers += self._put_off
        self._put_off.clear()

    def _readable(self, x: View) -> View:
        """``x`` as the vector loop needs it: a constant, contiguous, or one repeated vector."""
        if x.number is not None or (x.is_dense and x.buffer.tensor is None):
            return x
        is_one = not any(x.strides)
        key = (x.buffer, x.offset, is_one or (x.shape, x.strides))
        if key not in self._copies:
            source = View(x.buffer, (vector.WIDTH,), (0,), x.offset) if is_one else x
            self._copies[key] = operations.copy(source)
            self.add(self._copies[key].buffer)
        copied = self._copies[key]
        return View(copied.buffer, x.shape, x.strides) if is_one else copied


def _is_bytes(x: View) -> bool:
    return x.buffer.array is not None and x.buffer.array.itemsize == 1


def _runs(buffers: list[Buffer]) -> Iterator[list[Buffer]]:
    """Groups consecutive element-wise buffers of equal size, to be computed tile by tile."""
    run: list[Buffer] = []
    for buffer in buffers:
        joins = (
            run
            and all(isinstance(each.work, Map) for each in (run[0], buffer))
            and buffer.size == run[0].size
        )
        if run and not joins:
            yield run
            run = []
        run.append(buffer)
    if run:
        yield run


def _fuse_maps(buffers: list[Buffer], results: Sequence[View]) -> list[Step]:
    runs = [*_runs(buffers)]
    last_reader = {view.buffer: run[0] for run in runs for b in run for view in b.views()}
    kept = {view.buffer for view in results}
    steps: list[Step] = []
    for run in runs:
        work = run[0].work
        if isinstance(work, Map):
            inner = {b for b in run if b not in kept and last_reader.get(b) is run[0]}
            steps.append(_maps(run, inner))
        elif isinstance(work, Product):
            steps.append(_product(run[0], work))
        else:
            assert work is not None
            steps += work.instructions if isinstance(work, Code) else [work]
    return steps


def _maps(run: list[Buffer], inner: set[Buffer]) -> list[Any]:
    """One fused element-wise instruction. ``inner`` buffers, read only here, need just one tile."""
    graph, vectors = run[0].graph, -(-run[0].size // vector.WIDTH)
    last_reader = {view.buffer: buffer for buffer in run for view in buffer.views()}
    tiles: dict[Buffer, View] = {}
    free: list[View] = []
    instruction: list[Any] = [loop.maps, vectors]
    for buffer in run:
        assert isinstance(buffer.work, Map)
        operands: list[Any] = []
        for x in buffer.work.operands:
            step = vector.BYTES * any(x.strides)
            operands += [tiles[x.buffer], 0, step] if x.buffer in tiles else [x, step, step]
        for x in buffer.work.operands:
            if x.buffer in tiles and last_reader[x.buffer] is buffer:
                free.append(tiles.pop(x.buffer))
        result: list[Any] = [View(buffer, (), ()), vector.BYTES]
        if buffer in inner:
            size = min(vectors, loop.TILE) * vector.WIDTH
            tiles[buffer] = free.pop() if free else graph.new([size])
            result = [tiles[buffer], 0]
        row = [vector.CODES[buffer.work.function], *result, *operands]
        instruction += row + [0] * (loop.MAP_LENGTH - len(row))
    return instruction


def _is_after_relu(buffer: Buffer) -> bool:
    """Whether most of it comes from a ReLU, as when a critic joins a layer and the action."""
    work = buffer.work
    if isinstance(work, Code):
        sources = [x[2] for x in work.instructions if x[0] is loop.copy]
        return 2 * sum(x.size for x in sources if _is_after_relu(x.buffer)) > buffer.size
    if isinstance(work, Product):
        return work.finish in (tile.ADD_RELU, tile.GATE)
    return isinstance(work, Map) and work.function in ("relu", "gate")


def _product(buffer: Buffer, work: Product) -> list[Any]:
    left, right, finish, other = work
    (batch, rows, depth), columns = left.shape, right.shape[2]
    (left_turned, left_stride), (right_turned, right_stride) = map(operations.layout, work[:2])  # type: ignore[misc]
    tasks = crew.parts(batch * (rows // 16 * 16) * columns * depth, loop.PRODUCT_WORK)
    space = sparse.workspace_size(depth)
    workspace = buffer.graph.new([space * (threads.count() if tasks > 1 else 1)])
    out = [View(buffer, (), ()), columns, rows * columns]
    return [
        *(
            loop.Shared(loop.products, tasks),
            batch,
            rows,
            columns,
            depth,
            left_turned,
            right_turned,
            finish,
        ),
        *(_is_after_relu(left.buffer), workspace),
        *(left, left_stride, left.strides[0], right, right_stride, right.strides[0], *out),
        *(out if other is None else (other, other.strides[1], other.strides[0])),
        *(tasks, space),
    ]


def _allocate(steps: list[Step], results: Sequence[View]) -> tuple[dict[Buffer, int], int]:
    """Assigns scratch offsets. Reuses the last freed block of the same size, which is in cache."""
    used = [
        dict.fromkeys(
            part.buffer
            for part in (step.arguments if isinstance(step, Call) else step)
            if isinstance(part, View) and part.buffer.tensor is None and part.buffer.array is None
        )
        for step in [*steps, [*results]]
    ]
    last_use = {buffer: index for index, buffers in enumerate(used) for buffer in buffers}
    starts: dict[Buffer, int] = {}
    free: dict[int, list[int]] = {}
    total = 0
    for index, buffers in enumerate(used):
        sizes = {b: (-(-b.size // vector.WIDTH) + 1) * vector.WIDTH for b in buffers}
        for buffer, size in sizes.items():
            if buffer in starts:
                continue
            if free.get(size):
                starts[buffer] = free[size].pop()
            else:
                starts[buffer], total = total, total + size
        for buffer, size in sizes.items():
            if last_use[buffer] == index:
                free.setdefault(size, []).append(starts[buffer])
    return starts, total
