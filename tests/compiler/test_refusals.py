"""What cannot be compiled runs as written, after one warning that names the line."""

import math
import random
import time

import numpy as np
import paddle
import pytest
from compiler_tools import warnings_heard
from own_algorithm import Base, compare, outcome, plain

import oarlock


def assigns_a_part(self, x, rate):
    y = x * 1
    y[0] = 0.0
    return self.step(self.loss(y))


def changes_in_place(self, x, rate):
    y = x * 1
    y.exp_()
    return self.step(self.loss(y))


def changes_an_array(self, x, rate):
    self.weights += 1
    return plain(self, x, rate)


HAZARDS = {
    "branches on": lambda self, x, rate: self.step(self.loss(x if x.mean() > 0 else -x)),
    r"\.numpy\(\)": lambda self, x, rate: self.step(self.loss(x) * float(x.numpy().max())),
    r"\.item\(\)": lambda self, x, rate: self.step(self.loss(x) * x.max().item()),
    "value into Python": lambda self, x, rate: self.step(self.loss(x) * float(x.max())),
    "no rule for the operator argsort": lambda self, x, rate: self.step(self.loss(x.sort())),
    "float64": lambda self, x, rate: self.step(
        self.loss((x.astype("float64") * 2).astype("float32"))
    ),
    "global generator": lambda self, x, rate: self.step(self.loss(x * np.random.rand())),  # noqa: NPY002
    r"random\(\)": lambda self, x, rate: self.step(self.loss(x * random.random())),
    "Python value with random": lambda self, x, rate: self.step(self.loss(x * self.rng.random())),
    r"time\(\)": lambda self, x, rate: self.step(self.loss(x * (time.time() > 0))),
    r"print\(\)": lambda self, x, rate: print(end="") or plain(self, x, rate),
    "length of a list": lambda self, x, rate: self.history.append(plain(self, x, rate)),
    "deque in place": lambda self, x, rate: self.recent.append(rate) or plain(self, x, rate),
    "ndarray in place": changes_an_array,
    "not an iterator": lambda self, x, rate: self.step(self.loss(x * next(self.counter))),
    "isinstance": lambda self, x, rate: plain(self, x * isinstance(x, paddle.Tensor), rate),
    "part of a tensor": assigns_a_part,
    "inplace": changes_in_place,
    "carries gradients": lambda self, x, rate: self.model(x),
    "exact value": lambda self, x, rate: self.step(self.loss(x) * math.exp(rate)),
}


@pytest.mark.parametrize("cause", HAZARDS)
def test_what_cannot_be_compiled_runs_as_written_after_one_warning(cause):
    (warning,), _ = compare(HAZARDS[cause], calls=20 if cause == "exact value" else 3)
    first = HAZARDS[cause].__code__.co_firstlineno
    assert cause.replace("\\", "") in warning
    assert any(f"{__file__}, line {line})" in warning for line in range(first, first + 3))


def test_a_fault_in_the_method_is_its_own_error_and_no_warning():
    with warnings_heard() as heard, pytest.raises(AttributeError, match="absent"):
        outcome(lambda self, x, rate: self.step(self.loss(x) * self.absent), lambda *_: None, 1)
    assert not heard


def test_a_result_that_carries_gradients_still_does():
    algorithm = type("Own", (Base,), {"value": oarlock.compile(Base.loss)})()
    with warnings_heard():
        algorithm.value(paddle.ones([2, 3])).backward()
    assert algorithm.model.layers[0].weight.grad.abs().sum() > 0


def test_whole_numbers_too_large_for_float32_are_never_rounded():
    algorithm = type("Own", (Base,), {"grow": oarlock.compile(lambda self, n: n * 4097 + 1)})()
    assert algorithm.grow(paddle.to_tensor([3])).item() == 12292
    with warnings_heard() as heard:
        assert algorithm.grow(paddle.to_tensor([2**24 + 1])).item() == (2**24 + 1) * 4097 + 1
    assert len(heard) == 1
    with pytest.raises(ValueError, match="whole numbers below"):
        algorithm.grow(paddle.to_tensor([4097]))
