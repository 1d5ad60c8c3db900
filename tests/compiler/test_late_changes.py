"""Differences that would show only after a program's proof has passed."""

import sys
import types

import paddle
from compiler_tools import assert_close, eagerly, warnings_heard
from paddle import nn

import oarlock


def algorithm(body, **attributes):
    kind = type("Own", (oarlock.Algorithm,), {"run": oarlock.compile(body)})
    made = kind(nn.Sequential(nn.Linear(2, 2), nn.Tanh()))
    vars(made).update(attributes)
    return made


def test_a_tensor_with_two_names_stays_one_tensor():
    def body(self, x):
        self.before, self.hidden = self.hidden, (self.hidden + x).tanh()
        return self.hidden

    own = algorithm(body, hidden=paddle.zeros([2]), before=None)
    with warnings_heard() as heard:
        for _ in range(5):
            before = own.hidden
            assert own.run(paddle.ones([2])) is own.hidden
            assert own.before is before
    assert not heard


def test_an_object_that_changes_class_is_seen():
    own, x = algorithm(lambda self, x: self.model[1](x)), paddle.full([2], 3.0)
    own.run(x)
    own.model[1].__class__ = nn.ReLU
    assert_close(own.run(x), x)


def test_an_optimisers_replaced_step_is_called():
    def body(self, x):
        self.optimizer.clear_grad()
        self.model(x).sum().backward()
        self.optimizer.step()

    def trained():
        paddle.seed(0)
        own = algorithm(body)
        own.optimizer = paddle.optimizer.SGD(0.1, own.model.parameters())
        for call in range(4):
            if call == 2:
                own.optimizer.step = lambda: None
            own.run(paddle.ones([1, 2]))
        return [x.detach() for x in own.model.parameters()]

    with eagerly():
        paddles = trained()
    with warnings_heard() as heard:
        assert_close(trained(), paddles)
    assert "step() replaced" in heard[0]


def test_a_modules_functions_see_what_is_assigned_to_it(monkeypatch):
    settings = types.ModuleType("own_settings")
    monkeypatch.setitem(sys.modules, "own_settings", settings)
    exec("RATE = 1.0\ndef rate(): return RATE", vars(settings))

    def body(self, x, rate):
        settings.RATE = rate
        return x * settings.rate()

    own = algorithm(body)
    with warnings_heard() as heard:
        for rate in (1.0, 1.0, 2.0, 3.0):
            assert own.run(paddle.ones([]), rate).item() == settings.RATE == rate
    assert not heard


def test_a_new_default_dtype_is_seen():
    own = algorithm(lambda self: paddle.ones([1]))
    assert own.run().dtype == paddle.float32
    paddle.set_default_dtype("float64")
    try:
        assert own.run().dtype == paddle.float64
    finally:
        paddle.set_default_dtype("float32")
