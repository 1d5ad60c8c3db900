"""Runs the same Python compiled and on eager Paddle, which is the oracle."""

import logging
from contextlib import contextmanager
from unittest import mock

import numpy as np
import paddle

import oarlock
from oarlock.backend import device
from oarlock.compiler import method


@contextmanager
def warnings_heard():
    heard, logger = [], logging.getLogger("oarlock")

    def hear(record):
        heard.append(record.getMessage())

    logger.addFilter(hear)
    try:
        yield heard
    finally:
        logger.removeFilter(hear)


def eagerly():
    return device.configured("cpu", 1, "tuned", compile=False)


def assert_close(ours, paddles, tolerance=2e-5):
    if isinstance(paddles, dict):
        assert ours.keys() == paddles.keys()
        ours, paddles = [*ours.values()], [*paddles.values()]
    if isinstance(paddles, list | tuple):
        for one, other in zip(ours, paddles, strict=True):
            assert_close(one, other, tolerance)
    elif isinstance(paddles, paddle.Tensor):
        assert (ours.shape, ours.dtype) == (paddles.shape, paddles.dtype)
        assert_close(ours.numpy(), paddles.numpy(), tolerance)
    elif paddles is None or isinstance(paddles, str):
        assert ours == paddles
    else:
        assert type(ours) is type(paddles)
        ours, paddles = np.asarray(ours, float), np.asarray(paddles, float)
        scale = max(1, np.abs(paddles[np.isfinite(paddles)]).max(initial=0))
        np.testing.assert_allclose(ours, paddles, rtol=0, atol=tolerance * scale)


class Differentiated:
    """The results of a function of parameters, and the gradient of a mixture of those results."""

    def __init__(self, function, arrays, layers=()):
        self.function, self.layers = function, [*layers]
        self.inputs = [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in arrays]

    @oarlock.compile
    def run(self):
        results = self.function(*self.inputs, *self.layers)
        results = [*results] if isinstance(results, list | tuple) else [results]
        weights = [p for layer in self.layers for p in layer.parameters()]
        sources = [x for x in (*self.inputs, *weights) if not x.stop_gradient]
        loss = sum(
            (x * oarlock.tensor(np.cos(np.arange(x.size))).reshape(x.shape)).sum()
            for x in results
            if x.dtype == paddle.float32
        )
        has_gradient = paddle.is_tensor(loss) and not loss.stop_gradient
        grads = paddle.grad(loss, sources, allow_unused=True) if has_gradient else []
        grads = [
            paddle.zeros_like(x) if g is None else g for x, g in zip(sources, grads, strict=False)
        ]
        grads = grads or [paddle.zeros_like(x) for x in sources]
        return [x.detach().clone() for x in (*results, *grads)]


def assert_compiles_alike(function, arrays, make_layers=list, tolerance=2e-5):
    outcomes = []
    for is_eager in (True, False):
        paddle.seed(1)
        case = Differentiated(function, arrays, make_layers())
        with (
            warnings_heard() as heard,
            eagerly() if is_eager else device.configured("cpu", 1, "tuned"),
        ):
            results = [case.run(), case.run()]
        assert not heard, heard
        outcomes.append([results, [[*layer.state_dict().values()] for layer in case.layers]])
    assert_close(outcomes[1], outcomes[0], tolerance)


def only_compiled():
    """Fails where an agent runs a method as written, unless that is a loop marked `eager`."""
    on_arrays = method._on_arrays

    def refuse(function, *arguments):
        update = getattr(getattr(function, "__self__", None), "update", None)
        is_a_loop = getattr(update, "compile_mark", None) is method.Mark.NEVER
        assert is_a_loop and function.__name__ == "learn", f"{function} ran eagerly"
        return on_arrays(function, *arguments)

    return mock.patch.object(method, "_on_arrays", refuse)
