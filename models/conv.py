"""A convolutional trunk on the tuned CPU path."""

import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle.nn import functional

from oarlock.backend.limits import require_memory
from oarlock.backend.padding import pads_images
from oarlock.compiler import fused, trace
from oarlock.errors import InputError
from oarlock.kernels.conv import Geometry, Recording, conv_net
from oarlock.kernels.native import can_take
from oarlock.models.base import Model
from oarlock.models.mlp import Seed, add_weight, orthogonal, require_weights, rng_from

Convolutions = Sequence[Sequence[int]]  # (channels, kernel, stride) of each

NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. 2015; needs frames of 36x36 or more
SMALL = ((16, 4, 2), (32, 4, 2))


def default_convolutions(shorter_side: int) -> Convolutions:
    return NATURE if shorter_side >= 64 else SMALL


def covered_side(side: int, convolutions: Convolutions) -> int:
    """The smallest size of at least ``side`` at which the strides skip no trailing pixels."""
    window, jump = 1, 1  # the receptive field and the total stride, in pixels
    for _, kernel, stride in convolutions:
        window, jump = window + (kernel - 1) * jump, jump * stride
    return side if side < window else side + (window - side) % jump


def convolve(
    geometry: Geometry,
    parameters: Sequence[paddle.Tensor],
    frames: paddle.Tensor,
    mean: paddle.Tensor,
    scale: float,
    recording: Recording | None = None,
) -> paddle.Tensor:
    """Features [batch, features] of ``(frames - mean) * scale``; frames are [batch, C, H, W]."""
    if [x.shape for x in (mean, *parameters)] != [geometry.frame_shape, *geometry.shapes]:
        raise ValueError(f"This network's parameters must be shaped {geometry.shapes}.")
    if frames.stop_gradient and frames.shape[0]:  # the kernels give the frames no gradient
        if tracer := trace.current.get():
            return fused.conv_net(tracer, geometry, [*parameters], frames, mean, scale, recording)
        if can_take((*parameters, mean)):
            recording = None if trace.proving.get() else recording  # it is for the live weights
            return conv_net(geometry, parameters, frames, mean, scale, recording)
    x = (frames.astype(mean.dtype) - mean) * scale
    for layer, (_, _, stride) in enumerate(geometry.convolutions):
        x = functional.relu(functional.conv2d(x, *parameters[2 * layer : 2 * layer + 2], stride))
    flat = x.transpose([0, 2, 3, 1]).flatten(1)
    return functional.relu(functional.linear(flat, *parameters[-2:]))


class Frames:
    """An image shape, and the geometry of the convolutional layers that process it."""

    def __init__(
        self, shape: Sequence[int], convolutions: Convolutions | None, features: int
    ) -> None:
        self.shape = (*shape,)
        sides = [1, *shape][-3:]
        self._channels_last = sides[2] < sides[0]
        sides = [sides[2], *sides[:2]] if self._channels_last else sides
        if convolutions is None:
            convolutions = default_convolutions(min(sides[1:]))
        if not convolutions or min(features, *(min(layer) for layer in convolutions)) < 1:
            raise InputError("A ConvNet needs a convolution, and sizes of at least 1.")
        channels = [sides[0], *(layer[0] for layer in convolutions)]
        filters = sum(a * b * k * k for a, (b, k, _) in zip(channels, convolutions, strict=False))
        require_memory(5 * 4 * filters, "Convolutions of these sizes", "convolutions")
        require_weights(channels[-1] * features)
        self._sides = [*sides]
        if pads_images.get():
            sides[1:] = [covered_side(side, convolutions) for side in sides[1:]]
        try:
            self.geometry = Geometry(sides, convolutions, features)
        except ValueError as error:
            raise InputError(f"Frames shaped {[*shape]} are too small: {error}.") from None

    def initial_weights(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        require_weights(sum(map(math.prod, self.geometry.shapes)))
        weights = {}
        for index, size in enumerate(self.geometry.shapes):
            values = np.zeros(size, np.float32)
            if index % 2 == 0:
                values[:] = orthogonal(rng, size[0], values[0].size, 2**0.5).reshape(size)
            weights[f"{'bias' if index % 2 else 'weight'}_{index // 2}"] = values
        return weights

    def channels_first(self, frames: paddle.Tensor) -> paddle.Tensor:
        """[batch, *geometry.frame_shape], with any padding."""
        given = list(frames.shape[1:])
        if given not in ([*self.shape], [int(np.prod(self.shape))]):
            raise ValueError(f"This network takes frames shaped {[*self.shape]}, not {given}.")
        if self._channels_last:
            frames = frames.reshape([-1, *self.shape]).transpose([0, 3, 1, 2])
        else:
            frames = frames.reshape([-1, *self._sides])
        if self._sides == self.geometry.frame_shape:
            return frames
        rows, columns = (self.geometry.frame_shape[axis] - self._sides[axis] for axis in (1, 2))
        # Paddle's `pad` does not support uint8, and paddle2onnx converts it wrongly.
        padded = frames.astype("float32")
        if rows:
            padded = paddle.concat([padded, paddle.zeros_like(padded[:, :, :rows])], axis=2)
        if columns:
            padded = paddle.concat([padded, paddle.zeros_like(padded[:, :, :, :columns])], axis=3)
        return padded


class ConvNet(Model):
    """Convolutions and a dense layer, each with a ReLU, on frames of values 0 to 255.

    ``frame_shape`` is [C, H, W], [H, W, C] or [H, W], the channels being the shorter end. Frames
    may come in that shape or flat, as uint8 or floats. The network sees
    ``(frames - mean_frame) / frame_scale``, where ``mean_frame`` is a buffer that starts at zero.
    Frames get zeros below and to the right where the strides would leave out their last pixels.
    """

    compiles = True

    def __init__(
        self,
        frame_shape: Sequence[int],
        convolutions: Convolutions | None = None,
        features: int = 512,
        *,
        frame_scale: float = 255.0,
        seed: Seed = None,
    ) -> None:
        super().__init__()
        self.frame_shape, self.frame_scale = list(frame_shape), frame_scale
        self._frames = Frames(frame_shape, convolutions, features)
        self.geometry = self._frames.geometry
        for name, values in self._frames.initial_weights(rng_from(seed)).items():
            add_weight(self, name, values)
        self.register_buffer("mean_frame", paddle.zeros(self.geometry.frame_shape, "float32"))
        self.recording: Recording | None = None

    def centre_on(self, mean: np.ndarray) -> None:
        """Sets ``mean_frame``. ``mean`` has the same layout as an input frame."""
        frame = self._frames.channels_first(
            paddle.to_tensor(np.asarray(mean, np.float32).reshape(1, -1))
        )
        self.mean_frame.set_value(np.ascontiguousarray(frame.numpy()[0]))

    def forward(self, frames: paddle.Tensor) -> paddle.Tensor:
        parameters, scale = list(self._parameters.values()), 1 / self.frame_scale
        frames = self._frames.channels_first(frames)
        return convolve(self.geometry, parameters, frames, self.mean_frame, scale, self.recording)
