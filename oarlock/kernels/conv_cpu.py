"""A convolution with its ReLU, forward and backward, as matrix products on unfolded patches.

An image is a flat row. A patch (as in im2col) is several contiguous runs of that row, so two tables
describe any layout: ``pixels`` [output pixels], where each patch starts, and ``runs`` [runs], where
each run starts within a patch. Patches are unfolded a block at a time, to stay in cache.

Runs are copied in whole vectors, so an array of images must have ``LANES`` spare floats after it.
"""

import numpy as np

from oarlock.backend.compiled import compiled, helper
from oarlock.backend.linking import calling
from oarlock.kernels.matmul import product, workspace_size
from oarlock.kernels.native import ALIGNMENT, FLOAT_BYTES, ZERO, aligned, floats
from oarlock.kernels.tile import ADD, ADD_RELU, LANES, STORE, copy_vector

BLOCK = 144  # patches


def scratch_sizes(depth: int, channels: int) -> tuple[int, int]:
    """Sizes, in floats, of the two work arrays: a block of patches and the matmul workspace."""
    return BLOCK * (depth + ALIGNMENT) + ALIGNMENT, workspace_size(max(depth, channels, BLOCK))


@compiled
def centre(frames: np.ndarray, mean: np.ndarray, scale: np.float32, out: np.ndarray) -> None:
    for frame in range(len(frames)):
        for index in range(mean.size):
            out[frame, index] = (np.float32(frames[frame, index]) - mean[index]) * scale


@helper
def _unfold(
    images: np.ndarray,
    pixels: np.ndarray,
    runs: np.ndarray,
    length: int,
    first: int,
    rows: int,
    patches: int,
) -> None:
    stride = runs.size * length + ALIGNMENT  # a power-of-two stride would thrash the cache
    image, pixel = first // pixels.size, first % pixels.size
    for row in range(rows):
        start = np.int64(images.ctypes.data) + FLOAT_BYTES * (
            image * images.shape[1] + pixels[pixel]
        )
        write = patches + FLOAT_BYTES * row * stride
        if length <= LANES:
            for run in range(runs.size):
                copy_vector(start + FLOAT_BYTES * runs[run], write + FLOAT_BYTES * run * length)
        else:
            for run in range(runs.size):
                for offset in range(0, FLOAT_BYTES * length, FLOAT_BYTES * LANES):
                    copy_vector(start + FLOAT_BYTES * runs[run] + offset, write + offset)
                write += FLOAT_BYTES * length
        image, pixel = (image + 1, 0) if pixel + 1 == pixels.size else (image, pixel + 1)


@helper
def _fold(
    images: np.ndarray,
    pixels: np.ndarray,
    runs: np.ndarray,
    length: int,
    first: int,
    rows: int,
    patches: int,
) -> None:
    """Adds each patch back into the image it came from (col2im)."""
    stride = runs.size * length + ALIGNMENT
    for row in range(rows):
        image, pixel = (first + row) // pixels.size, (first + row) % pixels.size
        start = np.int64(images.ctypes.data) + FLOAT_BYTES * (
            image * images.shape[1] + pixels[pixel]
        )
        for run in range(runs.size):
            target = floats(start + FLOAT_BYTES * runs[run], length)
            source = floats(patches + FLOAT_BYTES * (row * stride + run * length), length)
            for index in range(length):
                target[index] += source[index]


@calling(product)
def forward(
    images: np.ndarray,
    pixels: np.ndarray,
    runs: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    patch_array: np.ndarray,
    workspace: np.ndarray,
) -> None:
    """``out`` [images, pixels * channels] = relu(patches @ ``weight`` [depth, channels] + bias)."""
    (depth, channels), total = weight.shape, len(images) * pixels.size
    patches = (aligned(patch_array), depth + ALIGNMENT)
    right, other = (np.int64(weight.ctypes.data), channels), (np.int64(bias.ctypes.data), 0)
    for first in range(0, total, BLOCK):
        rows = min(BLOCK, total - first)
        _unfold(images, pixels, runs, depth // runs.size, first, rows, patches[0])
        result = (np.int64(out.ctypes.data) + FLOAT_BYTES * first * channels, channels)
        shape = (rows, channels, depth)
        product((False, False), shape, patches, right, result, ADD_RELU, other, aligned(workspace))


@calling(product)
def backward(
    images: np.ndarray,
    pixels: np.ndarray,
    runs: np.ndarray,
    weight_t: np.ndarray,
    grad: np.ndarray,
    weight_grad: np.ndarray,
    bias_grad: np.ndarray,
    image_grad: np.ndarray,
    patch_array: np.ndarray,
    workspace: np.ndarray,
) -> None:
    """Accumulates the weight and bias gradients. ``grad`` is with respect to the pre-activation.

    Unless it is empty, ``image_grad`` is set to the gradient of the previous layer's
    pre-activation, whose ReLU gave ``images``. ``weight_t`` is [channels, depth].
    """
    (channels, depth), total = weight_t.shape, len(images) * pixels.size
    length, patches = depth // runs.size, (aligned(patch_array), depth + ALIGNMENT)
    sums, right = (
        (np.int64(weight_grad.ctypes.data), channels),
        (np.int64(weight_t.ctypes.data), depth),
    )
    space = aligned(workspace)
    below = floats(np.int64(image_grad.ctypes.data), image_grad.size)
    for index in range(below.size):
        below[index] = ZERO
    for first in range(0, total, BLOCK):
        rows = min(BLOCK, total - first)
        block = (np.int64(grad.ctypes.data) + FLOAT_BYTES * first * channels, channels)
        _unfold(images, pixels, runs, length, first, rows, patches[0])
        product((True, False), (depth, channels, rows), patches, block, sums, ADD, sums, space)
        for row in range(rows):
            values = floats(block[0] + FLOAT_BYTES * row * channels, channels)
            for channel in range(channels):
                bias_grad[channel] += values[channel]
        if below.size:
            shape = (rows, depth, channels)
            product((False, False), shape, block, right, patches, STORE, patches, space)
            _fold(image_grad, pixels, runs, length, first, rows, patches[0])
    inputs = floats(np.int64(images.ctypes.data), below.size)
    for index in range(below.size):
        below[index] = below[index] if inputs[index] > ZERO else ZERO
