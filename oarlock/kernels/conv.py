"""Convolutions and a dense layer, each with a ReLU, as one differentiable Paddle operation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from paddle.autograd import PyLayer

from oarlock.backend import device, threads
from oarlock.backend.opaque import Opaque
from oarlock.backend.private import once_differentiable
from oarlock.kernels import conv_cpu
from oarlock.kernels.native import ALIGNMENT, FLOAT_BYTES, aligned, values_of
from oarlock.kernels.sparse import WIDTH, sparse_product, workspace_size
from oarlock.kernels.tile import ADD_RELU, GATE, STORE

Tape = list[np.ndarray]  # each layer's outputs, [frames, size]
CHUNK_FLOATS = 2**17  # input floats sent through all layers at a time: about one cache's worth
GROUPS = 8  # gradients are summed in fixed groups, so the thread count cannot change the result


class Geometry(Opaque):
    """Shapes of unpadded convolutions, each (channels, kernel, stride), on frames [C, H, W].

    Every convolution's output is laid out [H, W, C]. The last one is flattened in that order.
    """

    def __init__(
        self, frame_shape: Sequence[int], convolutions: Sequence[Sequence[int]], features: int
    ) -> None:
        self.frame_shape, self.convolutions = list(frame_shape), [tuple(c) for c in convolutions]
        channels, height, width = frame_shape
        self.tables: list[tuple[np.ndarray, np.ndarray]] = []  # pixels and runs, for conv_cpu
        self.shapes: list[list[int]] = []  # of the parameters, as Paddle lays them out
        self.sizes: list[int] = []  # of each layer's output
        for layer, (out, kernel, stride) in enumerate(convolutions):
            if kernel > min(height, width):
                raise ValueError(
                    f"convolution {layer + 1} has a kernel of {kernel}, but gets {height}x{width}"
                )
            down, across = (np.arange(0, side - kernel + 1, stride) for side in (height, width))
            pixels, runs = (down[:, None] * width + across).ravel(), np.arange(kernel) * width
            if layer == 0:
                runs = (np.arange(channels)[:, None] * height * width + runs).ravel()
            else:
                pixels, runs = pixels * channels, runs * channels
            self.tables.append((pixels.astype(np.int64), runs.astype(np.int64)))
            self.shapes += [[out, channels, kernel, kernel], [out]]
            channels, height, width = out, len(down), len(across)
            self.sizes.append(channels * height * width)
        self.shapes += [[self.sizes[-1], features], [features]]
        self.sizes.append(features)
        self.chunk = max(1, CHUNK_FLOATS // math.prod(frame_shape))
        filters = self.shapes[:-2:2]
        self.scratch = conv_cpu.scratch_sizes(
            max(math.prod(shape[1:]) for shape in filters), max(shape[0] for shape in filters)
        )


class Recording(Opaque):
    """Keeps the activations of up to ``rows`` frames seen while acting, for learning to reuse.

    They are used only if learning is given exactly those frames, in order. The owner must clear
    the recording whenever the weights change.
    """

    def __init__(self, geometry: Geometry, rows: int) -> None:
        self.frames = np.empty((rows, math.prod(geometry.frame_shape)), np.uint8)
        self.tape = [_rows(rows, size) for size in geometry.sizes]
        self.filled = 0

    def reserve(self, frames: np.ndarray) -> Tape | None:
        rows = slice(self.filled, self.filled + len(frames))
        if rows.stop > len(self.frames) or frames.dtype != np.uint8:
            return None
        self.frames[rows], self.filled = frames, rows.stop
        return [layer[rows] for layer in self.tape]

    def take(self, frames: np.ndarray) -> Tape | None:
        rows, self.filled = self.filled, 0
        if not np.array_equal(self.frames[:rows], frames):
            return None
        return [layer[:rows] for layer in self.tape]


def conv_net(
    geometry: Geometry,
    parameters: Sequence[paddle.Tensor],
    frames: paddle.Tensor,
    mean: paddle.Tensor,
    scale: float,
    recording: Recording | None = None,
) -> paddle.Tensor:
    """Features [batch, features] of ``(frames - mean) * scale``; frames are [batch, C, H, W]."""
    # The backward pass reads the frames and the mean again, when the caller may have dropped them.
    work = Pass(geometry, [*map(values_of, parameters)], frames.numpy(), mean.numpy(), scale)
    learning = paddle.is_grad_enabled() and not all(p.stop_gradient for p in parameters)
    features = work.features(recording, learning)
    if learning:
        return once_differentiable(_Tuned.apply(work, *parameters))
    return device.tensor(features)


def _rows(count: int, size: int) -> np.ndarray:
    """A cache-aligned [count, size] array, with spare floats as conv_cpu reads past the end."""
    buffer = np.empty(count * size + 2 * ALIGNMENT, np.float32)
    first = -buffer.ctypes.data % 64 // FLOAT_BYTES
    return buffer[first : first + count * size].reshape(count, size)


def _matrix(array: np.ndarray, column: int = 0) -> tuple[int, int]:
    return array.ctypes.data + FLOAT_BYTES * column, array.shape[1]


class Pass:
    """The forward and backward pass of one batch.

    Threads split the convolutions by frame. They split the dense layer by weights, because the
    matrix is too large for every thread to read in full.
    """

    def __init__(
        self,
        geometry: Geometry,
        parameters: Sequence[np.ndarray],
        frames: np.ndarray,
        mean: np.ndarray,
        scale: float,
    ) -> None:
        self.geometry, self.scale, self.mean = geometry, np.float32(scale), mean.ravel()
        kind = np.uint8 if frames.dtype == np.uint8 else np.float32
        self.frames = np.ascontiguousarray(frames, kind).reshape(len(frames), -1)
        *filters, self.dense_weight, self.dense_bias = parameters
        self.biases = filters[1::2]
        # Each is [out channels, patch size], ordered to match that layer's unfolded patches.
        self.weights = [
            (w.transpose(0, 2, 3, 1) if layer else w).reshape(len(w), -1)
            for layer, w in enumerate(filters[::2])
        ]
        self.weights = [np.ascontiguousarray(weight) for weight in self.weights]
        self.tape: Tape = []

    def features(self, recording: Recording | None, learning: bool) -> np.ndarray:
        if learning and recording and (tape := recording.take(self.frames)):
            self.tape = tape
        else:
            self._forward(recording.reserve(self.frames) if recording and not learning else None)
        return self.tape[-1]

    def _chunks(self, part: slice) -> Any:
        """The inputs of every convolution, a few frames at a time."""
        centred = _rows(self.geometry.chunk, self.mean.size)
        for first in range(part.start, part.stop, self.geometry.chunk):
            rows = slice(first, min(first + self.geometry.chunk, part.stop))
            images = centred[: rows.stop - first]
            conv_cpu.centre(self.frames[rows], self.mean, self.scale, images)
            yield rows, [images, *(layer[rows] for layer in self.tape[:-1])]

    def _scratch(self) -> list[np.ndarray]:
        return [np.empty(size, np.float32) for size in self.geometry.scratch]

    def _forward(self, tape: Tape | None) -> None:
        batch = len(self.frames)
        self.tape = tape or [_rows(batch, size) for size in self.geometry.sizes]
        weights = [np.ascontiguousarray(weight.T) for weight in self.weights]
        flat, features = self.tape[-2:]

        def convolve(part: slice) -> None:
            scratch = self._scratch()
            for _, x in self._chunks(part):
                for layer, tables in enumerate(self.geometry.tables):
                    weight, bias = weights[layer], self.biases[layer]
                    conv_cpu.forward(x[layer], *tables, weight, bias, x[layer + 1], *scratch)

        def dense(part: slice) -> None:
            offset, shape = FLOAT_BYTES * part.start, (batch, part.stop - part.start, flat.shape[1])
            weight = (self.dense_weight.ctypes.data + offset, features.shape[1])
            out, bias = _matrix(features, part.start), (self.dense_bias.ctypes.data + offset, 0)
            space = np.empty(workspace_size(shape[2]), np.float32)
            sparse_product(
                (False, False), shape, _matrix(flat), weight, out, ADD_RELU, bias, aligned(space)
            )

        threads.spread(convolve, threads.shares(batch))
        threads.spread(dense, threads.shares(features.shape[1], WIDTH))

    def backward(self, output_grad: np.ndarray, results: Sequence[np.ndarray]) -> None:
        """Writes each parameter's gradient to its contiguous array in ``results``."""
        flat, features = self.tape[-2:]
        (batch, inputs), width = flat.shape, features.shape[1]
        grad = np.ascontiguousarray(output_grad * (features > 0), np.float32)
        flat_grad = _rows(batch, inputs)

        def dense(part: slice) -> None:
            count, offset = part.stop - part.start, FLOAT_BYTES * part.start * width
            workspace = np.empty(workspace_size(max(batch, width)), np.float32)
            x, y, space = _matrix(flat, part.start), _matrix(grad), aligned(workspace)
            out = (results[-2].ctypes.data + offset, width)
            sparse_product((True, False), (count, width, batch), x, y, out, STORE, out, space)
            weight = (self.dense_weight.ctypes.data + offset, width)
            out = _matrix(flat_grad, part.start)
            sparse_product((False, True), (batch, count, width), y, weight, out, GATE, x, space)

        def convolve(part: slice) -> list[np.ndarray]:
            scratch = self._scratch()
            sums = [np.zeros(s, np.float32) for w in self.weights for s in (w.T.shape, len(w))]
            for rows, x in self._chunks(part):
                above = flat_grad[rows]
                for layer in reversed(range(len(self.weights))):
                    below = _rows(len(above) if layer else 0, x[layer].shape[1])
                    given = (x[layer], *self.geometry.tables[layer], self.weights[layer], above)
                    conv_cpu.backward(*given, *sums[2 * layer : 2 * layer + 2], below, *scratch)
                    above = below
            return sums

        threads.spread(dense, threads.shares(inputs, WIDTH))
        groups = [slice(batch * i // GROUPS, batch * (i + 1) // GROUPS) for i in range(GROUPS)]
        shares = threads.spread(lambda own: [*map(convolve, groups[own])], threads.shares(GROUPS))
        parts = [sums for share in shares for sums in share]
        grads = [np.sum(each, axis=0) for each in zip(*parts, strict=True)]
        for layer, (out, channels, kernel, _) in enumerate(self.geometry.shapes[:-2:2]):
            weight = grads[2 * layer].T
            if layer:
                weight = weight.reshape(out, kernel, kernel, channels).transpose(0, 3, 1, 2)
            results[2 * layer][...] = weight.reshape(out, channels, kernel, kernel)
            results[2 * layer + 1][...] = grads[2 * layer + 1]
        grad.sum(axis=0, out=results[-1])


class _Tuned(PyLayer):
    @staticmethod
    def forward(context: Any, work: Pass, *parameters: paddle.Tensor) -> paddle.Tensor:
        context.work, context.wanted = work, [not p.stop_gradient for p in parameters]
        context.parameters = parameters  # keeps alive the memory that the pass reads
        return device.tensor(work.tape[-1])

    @staticmethod
    def backward(context: Any, output_grad: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        grads = [device.empty(shape) for shape in context.work.geometry.shapes]
        context.work.backward(output_grad.numpy(), [*map(values_of, grads)])
        return tuple(x if wanted else None for x, wanted in zip(grads, context.wanted, strict=True))
