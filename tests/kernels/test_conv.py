"""The tuned convolution path against stock Paddle's operators."""

import numpy as np
import paddle
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from oarlock import InputError
from oarlock.backend import device
from oarlock.kernels.native import values_of
from oarlock.models import ConvNet
from oarlock.models.conv import NATURE, SMALL, convolve

layers = st.tuples(st.sampled_from([1, 3, 8, 16, 33]), st.integers(1, 4), st.integers(1, 2))
shapes = st.tuples(st.integers(1, 4), st.integers(22, 30), st.integers(22, 30))


def build(shape, convolutions, features):
    network, rng = (
        ConvNet(shape, convolutions, features, frame_scale=64, seed=0),
        np.random.default_rng(1),
    )
    network.centre_on(rng.uniform(0, 255, shape))
    for bias in network.parameters()[1::2]:
        bias.set_value(rng.uniform(0, 0.2, bias.shape).astype("float32"))
    return network


def output_and_gradients(network, frames, kernels, threads=1):
    with device.configured("cpu", threads, kernels):
        output = network(paddle.to_tensor(frames))
        direction = device.tensor(np.random.default_rng(2).normal(size=tuple(output.shape)))
        grads = paddle.grad((output * direction).sum(), network.parameters())
    return [tensor.numpy() for tensor in (output, *grads)]


@settings(max_examples=30)
@given(
    shapes,
    st.lists(layers, min_size=1, max_size=3),
    st.sampled_from([1, 7, 48]),
    st.sampled_from([1, 2, 9]),
    st.integers(1, 3),
    st.sampled_from(["uint8", "float32"]),
)
@example((4, 84, 84), NATURE, 512, 11, 2, "uint8")
@example((4, 42, 42), SMALL, 256, 200, 1, "uint8")
@example((40, 36, 3), NATURE, 20, 3, 2, "uint8")
@example((12, 10), SMALL, 20, 3, 1, "float64")
def test_outputs_and_gradients_match_stock_paddle(
    shape, convolutions, features, batch, threads, dtype
):
    network = build(shape, convolutions, features)
    frames = np.random.default_rng(0).integers(0, 256, (batch, *shape)).astype(dtype)
    tuned = output_and_gradients(network, frames, "tuned", threads)
    for ours, stock in zip(tuned, output_and_gradients(network, frames, "stock"), strict=True):
        # In norm: a unit within rounding of zero may fall on either side of its ReLU.
        assert np.linalg.norm(ours - stock) <= 2e-3 * np.linalg.norm(stock) + 1e-6


def test_the_gradient_does_not_read_the_callers_mean_again():
    """A caller may pass a temporary tensor, whose memory is used for something else by then."""
    network = build((1, 14, 14), SMALL, 8)
    frames = np.random.default_rng(0).integers(0, 256, (2, 1, 14, 14), np.uint8)
    weights, mean = network.parameters(), network.mean_frame.clone()
    expected = paddle.grad(network(device.frames(frames)).sum(), weights)[0]
    output = convolve(network.geometry, weights, device.frames(frames), mean, 1 / 64)
    values_of(mean).fill(np.nan)
    np.testing.assert_array_equal(paddle.grad(output.sum(), weights)[0], expected)


def test_channels_last_frames_are_the_same_picture():
    first, last = ConvNet((3, 12, 14), seed=0), ConvNet((12, 14, 3), seed=0)
    frames = np.random.default_rng(0).integers(0, 256, (2, 3, 12, 14), np.uint8)
    turned = np.ascontiguousarray(frames.transpose(0, 2, 3, 1)).reshape(2, -1)
    np.testing.assert_array_equal(
        first(device.frames(frames)).numpy(), last(device.frames(turned)).numpy()
    )


def test_frames_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="convolution 3 has a kernel of 3, but gets 2x2"):
        ConvNet((4, 30, 30), NATURE)
    with pytest.raises(ValueError, match=r"takes frames shaped \[4, 12, 12\], not \[4, 12, 13\]"):
        ConvNet((4, 12, 12))(paddle.zeros([1, 4, 12, 13]))


@pytest.mark.parametrize("threads", [2, 3])
def test_the_count_of_threads_changes_no_bit(threads):
    network = build((4, 42, 42), SMALL, 200)
    frames = np.random.default_rng(0).integers(0, 256, (37, 4, 42, 42), np.uint8)
    one, many = (output_and_gradients(network, frames, "tuned", n) for n in (1, threads))
    for alone, shared in zip(one, many, strict=True):
        np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("shape", [(1, 32, 42), (1, 34, 45), (1, 96, 84)])
def test_every_row_and_column_has_a_gradient(shape):
    network, frames = ConvNet(shape, features=8, seed=0), paddle.rand([8, *shape]) * 255
    frames.stop_gradient = False
    network(frames).sum().backward()
    rows, columns = np.nonzero(np.abs(frames.grad.numpy()).sum(axis=(0, 1)))
    assert (len({*rows}), len({*columns})) == shape[1:]
