"""What cannot be compiled runs as written, after one warning that names the line."""

import random
import time

import numpy as np
import paddle
import pytest
from compiler_tools import assert_close, eagerly, warnings_heard
from own_algorithm import Base, compare, outcome, plain

import oarlock


def hides_the_break(self, x, rate):
    try:
        x = x if x.mean() > 0 else -x
    except:  # noqa: E722
        x = x * 0
    return plain(self, x, rate)


def catches_what_a_proxy_raises(self, x, rate):
    try:
        scale = min(np.sqrt(rate), 0.0)
    except TypeError:
        scale = 0.0
    return plain(self, x + scale, rate)


def keeps_its_argument(self, x, rate):
    self.mean = x[0]


def hooks_a_gradient(self, x, rate):
    y = self.model(x)
    y.register_hook(lambda grad: -grad)
    return self.step(y.square().mean())


def uses_an_old_view(self, x, rate):
    row = (y := x * 1)[0]
    y.scale_(2)
    return plain(self, x + row, rate)


def resets_a_layer(self, x, rate):
    paddle.nn.initializer.Constant(0.3)(self.model.layers[0].weight)
    return plain(self, x, rate)


def changes_an_array(self, x, rate):
    self.weights += 1
    return plain(self, x, rate)


def scaled(factor):
    return lambda self, x, rate: self.step(self.loss(x * factor(self, x, rate)))


# Each has the function that holds the line to blame, and the words of its warning.
HAZARDS = [
    (hides_the_break, "branches on a tensor's value"),
    (catches_what_a_proxy_raises, "catches a TypeError"),
    (keeps_its_argument, "a tensor that it was given"),
    (hooks_a_gradient, "registers a hook"),
    (uses_an_old_view, "uses a view of it"),
    (resets_a_layer, "initializer"),
    (changes_an_array, "changes a NumPy array in place"),
]
FACTORS = [
    (lambda self, x, rate: 1 if x.mean() > 0 else -1, "branches on a tensor's value"),
    (lambda self, x, rate: x * float(x.numpy().max()), ".numpy()"),
    (lambda self, x, rate: x * x.max().item(), ".item()"),
    (lambda self, x, rate: paddle.i0(x), "the operator i0"),
    (lambda self, x, rate: (x.astype("float64") * 2).astype("float32"), "float64"),
    (lambda self, x, rate: np.random.rand(), "numpy.random.rand"),  # noqa: NPY002
    (lambda self, x, rate: random.random(), "random.random"),
    (lambda self, x, rate: paddle.seed(3) and paddle.randn([3]), "seed()"),
    (lambda self, x, rate: self.rng.random(), "other than a new array"),
    (lambda self, x, rate: paddle.to_tensor(self.rng.integers(2**31, size=3)) % 7 / 7, "whole"),
    (lambda self, x, rate: time.time() > 0, "time.time"),
    (lambda self, x, rate: print(end="") or 1, "print()"),
    (lambda self, x, rate: self.history.append(rate) or 1, "adds to the list 'history'"),
    (lambda self, x, rate: self.recent.append(rate) or 1, "deque 'recent'"),
    (lambda self, x, rate: next(self.counter), "itertools.count 'counter'"),
    (lambda self, x, rate: round(rate, 3), "exact value"),
]


@pytest.mark.parametrize(
    ("body", "culprit", "cause"),
    [
        *(pytest.param(body, body, cause, id=cause) for body, cause in HAZARDS),
        *(pytest.param(scaled(factor), factor, cause, id=cause) for factor, cause in FACTORS),
    ],
)
def test_what_cannot_be_compiled_runs_as_written_after_one_warning(body, culprit, cause):
    (warning,), _ = compare(body, calls=20 if cause == "exact value" else 3)
    assert cause in warning
    assert any(f"{__file__}, line {line})" in warning for *_, line in culprit.__code__.co_lines())


def test_a_hook_that_is_put_on_a_parameter_later_is_obeyed():
    def between(algorithm, call):
        if call == 2:
            algorithm.model.layers[0].weight.register_hook(lambda grad: -grad)

    (warning,), _ = compare(plain, between)
    assert "a hook on its gradient" in warning


def test_a_fault_in_the_method_is_its_own_error_and_no_warning():
    with warnings_heard() as heard, pytest.raises(AttributeError, match="absent"):
        outcome(lambda self, x, rate: self.step(self.loss(x) * self.absent), lambda *_: None, 1)
    assert not heard


def test_a_result_that_carries_gradients_still_does():
    def gradient():
        paddle.seed(0)
        algorithm = type("Own", (Base,), {"value": oarlock.compile(Base.loss)})()
        algorithm.value(paddle.ones([2, 3])).backward()
        return algorithm.model.layers[0].weight.grad

    with eagerly():
        paddles = gradient()
    assert paddles.abs().sum() > 0
    assert_close(gradient(), paddles)


def test_a_gradient_through_a_result_that_is_out_of_date_raises():
    algorithm = type("Own", (Base,), {"value": oarlock.compile(Base.loss)})()
    loss = algorithm.value(paddle.ones([2, 3]))
    algorithm.model.layers[0].bias.set_value(paddle.ones([16]))
    with pytest.raises(OSError, match="have changed since"):  # Paddle wraps it
        loss.backward()


def test_whole_numbers_too_large_for_float32_are_never_rounded():
    algorithm = type("Own", (Base,), {"grow": oarlock.compile(lambda self, n: n * 4097 + 1)})()
    assert algorithm.grow(paddle.to_tensor([3])).item() == 12292
    with warnings_heard() as heard:
        assert algorithm.grow(paddle.to_tensor([2**24 + 1])).item() == (2**24 + 1) * 4097 + 1
    assert len(heard) == 1
    assert algorithm.grow(paddle.to_tensor([4097])).item() == 4097 * 4097 + 1


def test_a_large_whole_argument_is_never_rounded():
    phase = oarlock.compile(lambda self, step: paddle.full([1], step, "int64") % 10)
    algorithm = type("Own", (Base,), {"phase": phase})()
    assert [algorithm.phase(2**24 + i).item() for i in range(3)] == [6, 7, 8]
