"""Dense ReLU networks on the tuned CPU path: one alone, or one for each agent of a team."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import paddle

from oarlock.backend.limits import require_memory
from oarlock.compiler import fused, trace
from oarlock.kernels.dense import Layout, Wiring, stacked_mlp
from oarlock.kernels.native import can_take
from oarlock.models.base import Model

Seed = int | np.random.SeedSequence | np.random.Generator | None


def rng_from(seed: Seed) -> np.random.Generator:
    """Without a seed, initial weights follow ``paddle.seed``, as those of Paddle's layers do."""
    return np.random.default_rng(paddle.randint(2**31 - 1).item() if seed is None else seed)


def orthogonal(rng: np.random.Generator, rows: int, columns: int, gain: float) -> np.ndarray:
    """A random matrix whose rows or columns, whichever are fewer, are orthogonal (Saxe, 2014)."""
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= gain * np.sign(np.diag(r))
    return np.ascontiguousarray(q if rows >= columns else q.T, np.float32)


def add_weight(layer: paddle.nn.Layer, name: str, values: np.ndarray) -> None:
    """Adds a parameter with these values. Paddle's init would scale a 3-D one down as a conv."""
    parameter = layer.create_parameter([*values.shape], dtype="float32", is_bias=True)
    parameter.set_value(values)
    layer.add_parameter(name, parameter)


def require_weights(count: int) -> None:
    """Raises unless ``count`` weights fit in memory with targets, gradients and two moments."""
    require_memory(5 * 4 * count, "Networks of these widths", "hidden")


def _fan_in(input_widths: Sequence[int], pieces: Sequence[tuple[int, slice]]) -> int:
    return sum(len(range(input_widths[source])[columns]) for source, columns in pieces)


def traceable(parameter: paddle.Tensor) -> paddle.Tensor:
    """Makes a parameter safe to index during export, where indexing it directly crashes Paddle."""
    is_export = not (paddle.in_dynamic_mode() or trace.current.get())
    return paddle.assign(parameter) if is_export else parameter


class StackedMLP(Model):
    """Independent networks that read columns of the same inputs and run in one call.

    Member ``i`` reads the pieces ``wiring[i]`` of inputs whose widths are ``input_widths``, and
    writes ``outputs[i]`` columns of the result. Members with the same entry in ``weight_sets``
    share their weights. Weights are [sets, in, out], padded with zeros to the largest member.
    ``follows_relu`` says that the inputs come from a ReLU, so that skipping their zeros pays.
    """

    compiles = True

    def __init__(
        self,
        input_widths: Sequence[int],
        wiring: Wiring,
        hidden: Sequence[int],
        outputs: Sequence[int],
        *,
        weight_sets: Sequence[int] | None = None,
        output_scale: float = 1.0,
        follows_relu: bool = False,
        seed: Seed = None,
    ) -> None:
        super().__init__()
        if min([*hidden, *outputs]) < 1:
            raise ValueError(f"Layer widths must be positive, not {[*hidden, *outputs]}.")
        weight_sets = range(len(outputs)) if weight_sets is None else weight_sets
        widest = [max(_fan_in(input_widths, pieces) for pieces in wiring), *hidden, max(outputs)]
        require_weights(len(set(weight_sets)) * sum(a * b for a, b in pairwise(widest)))
        self.layout = Layout(input_widths, wiring, hidden, outputs, weight_sets, follows_relu)
        sizes = {(s, (fan_in, *hidden, out)) for s, fan_in, out, _ in self.layout.members.tolist()}
        if len(sizes) != len(set(weight_sets)):
            raise ValueError("Members that share weights must have the same inputs and outputs.")

        rng = rng_from(seed)
        for layer, shape in enumerate(self.layout.shapes[::2]):
            weight, bias = np.zeros(shape, np.float32), np.zeros(shape[::2], np.float32)
            for index, widths in sorted(sizes):
                fan_in, fan_out = widths[layer : layer + 2]
                bound = (output_scale if layer == len(hidden) else 1) / np.sqrt(max(fan_in, 1))
                weight[index, :fan_in, :fan_out] = rng.uniform(-bound, bound, (fan_in, fan_out))
                bias[index, :fan_out] = rng.uniform(-bound, bound, fan_out)
            add_weight(self, f"weight_{layer}", weight)
            add_weight(self, f"bias_{layer}", bias)

    def rewired(self, input_widths: Sequence[int], wiring: Wiring) -> Layout:
        """A layout that feeds the same members from other inputs. Pass it as ``layout``."""
        sets, _, outputs, _ = self.layout.members.T.tolist()
        layout = Layout(input_widths, wiring, self.layout.widths[1:-1].tolist(), outputs, sets)
        if not np.array_equal(layout.members, self.layout.members):
            raise ValueError("The new wiring must give each member as many inputs as before.")
        return layout

    def forward(self, *inputs: paddle.Tensor, layout: Layout | None = None) -> paddle.Tensor:
        layout, parameters = layout or self.layout, [*self._parameters.values()]
        tracer = trace.current.get()
        # Skipped in an export, where the batch size is unknown.
        if tracer or paddle.in_dynamic_mode():
            layout.check(parameters, inputs)
        inputs = tuple(
            x.astype(parameters[0].dtype) if x.dtype != parameters[0].dtype else x for x in inputs
        )
        if tracer:
            return fused.stacked_mlp(tracer, layout, parameters, [*inputs])
        run = stacked_mlp if can_take((*inputs, *parameters)) else _in_stock_operators
        return run(layout, parameters, inputs)


def make_orthogonal(stack: StackedMLP, last_gain: float, rng: np.random.Generator) -> None:
    """Gives the stack's own layers orthogonal weights and zero biases."""
    parameters, hidden = (
        stack.parameters(include_sublayers=False),
        stack.layout.widths[1:-1].tolist(),
    )
    sizes = {s: (fan_in, *hidden, out) for s, fan_in, out, _ in stack.layout.members.tolist()}
    for layer, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        values, gain = (
            np.zeros(weight.shape, np.float32),
            2**0.5 if layer < len(hidden) else last_gain,
        )
        for index, widths in sorted(sizes.items()):
            rows, columns = widths[layer : layer + 2]
            values[index, :rows, :columns] = orthogonal(rng, rows, columns, gain)
        weight.set_value(values)
        bias.set_value(np.zeros(bias.shape, np.float32))


def of_members(parameter: paddle.Tensor, sets: Sequence[int]) -> paddle.Tensor:
    """Expands [sets, ...] to [members, ...]. A single set is left to broadcast.

    Avoids ``index_select``, whose gradient is nondeterministic on a GPU.
    """
    parameter = traceable(parameter)
    if parameter.shape[0] == 1 or [*sets] == [*range(parameter.shape[0])]:
        return parameter
    each = paddle.unbind(parameter)
    return paddle.stack([each[index] for index in sets])


def _in_stock_operators(
    layout: Layout, parameters: Sequence[paddle.Tensor], sources: Sequence[paddle.Tensor]
) -> paddle.Tensor:
    """The forward pass in plain Paddle ops: for GPUs, for export, and as the kernels' reference."""
    sets, fan_ins, outputs, _ = layout.members.T.tolist()
    pieces: list[list[paddle.Tensor]] = [[] for _ in sets]
    columns = [_columns(x, layout.wires[layout.wires[:, 1] == i]) for i, x in enumerate(sources)]
    for member, source, first, count, _ in layout.wires.tolist():
        pieces[member].append(columns[source][first, count])
    for own, fan_in in zip(pieces, fan_ins, strict=True):
        if fan_in < max(fan_ins):
            own.append(paddle.zeros_like(sources[0][:, :1]).tile([1, max(fan_ins) - fan_in]))
    x = paddle.stack([paddle.concat(own, axis=1) for own in pieces])  # [members, batch, inputs]
    for layer, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        x = paddle.nn.functional.relu(x) if layer else x
        x = x @ of_members(weight, sets) + of_members(bias, sets).unsqueeze(1)
    if len(outputs) > 1 and min(outputs) == max(outputs):
        return x.transpose([1, 0, 2]).flatten(1)
    return paddle.concat([x[member, :, :count] for member, count in enumerate(outputs)], axis=1)


def _columns(source: paddle.Tensor, wires: np.ndarray) -> dict[tuple[int, int], paddle.Tensor]:
    """The slices of ``source`` that the wires read, keyed by (first column, width).

    Each slice's gradient is as large as the source, so slices that tile it use a single split.
    """
    spans = sorted({(first, count) for first, count in wires[:, 2:4].tolist()})
    ends = [0, *(first + count for first, count in spans)]
    if len(spans) > 1 and ends == [*(first for first, _ in spans), source.shape[1]]:
        return dict(zip(spans, source.split([count for _, count in spans], axis=1), strict=True))
    return {(first, count): source[:, first : first + count] for first, count in spans}


class MLP(StackedMLP):
    """One network. Given several input widths, it takes that many inputs, as if concatenated."""

    def __init__(
        self,
        inputs: int | Sequence[int],
        hidden: Sequence[int],
        outputs: int,
        *,
        output_scale: float = 1.0,
        seed: Seed = None,
    ) -> None:
        widths = [int(width) for width in np.atleast_1d(inputs)]
        wiring = [[(source, slice(None)) for source in range(len(widths))]]
        super().__init__(widths, wiring, hidden, [outputs], output_scale=output_scale, seed=seed)
