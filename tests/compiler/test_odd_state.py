"""State that is reached or changed in an odd way is seen, whether or not the method compiles."""

import collections
import dataclasses
import functools
import sys
import types
import weakref

import numpy as np
import paddle
import pytest
from compiler_tools import assert_close, eagerly, warnings_heard
from paddle import nn

import oarlock
from oarlock.optim import Adam


class Reader(oarlock.Algorithm):
    def __init__(self, read):
        super().__init__(nn.Linear(1, 1))
        self.read = read

    @oarlock.compile
    def value(self, one):
        return one * self.read()


@dataclasses.dataclass
class Settings:
    gamma: float = 0.0


class Slotted:
    __slots__ = ("gamma",)


class Forwarding:
    def __init__(self):
        self.inner = Settings()

    def __getattr__(self, name):
        return getattr(self.inner, name)


def imported():
    from own_settings import gamma

    return gamma


def attribute(holder, read):
    return lambda: read(holder), lambda x: setattr(holder, "gamma", x)


def item(holder):
    return lambda: holder["gamma"], lambda x: holder.update(gamma=x)


def weakly(settings):
    reference = weakref.ref(settings)
    return lambda: reference().gamma, lambda x: setattr(settings, "gamma", x)


def through_a_partial(settings):
    return functools.partial(getattr, settings, "gamma"), lambda x: setattr(settings, "gamma", x)


def forwarded(outer):
    return lambda: outer.gamma, lambda x: setattr(outer.inner, "gamma", x)


# Each gives a function that reads a number, and one that changes it.
WAYS = {
    "an import": lambda: attribute(sys.modules["own_settings"], lambda _: imported()),
    "UserDict": lambda: item(collections.UserDict()),
    "ChainMap": lambda: item(collections.ChainMap({}, {"gamma": 0.0})),
    "asdict": lambda: attribute(Settings(), lambda x: sum(dataclasses.asdict(x).values())),
    "vars": lambda: attribute(Settings(), lambda x: vars(x)["gamma"]),
    "slots": lambda: attribute(Slotted(), lambda x: x.gamma),
    "a function's attribute": lambda: attribute(lambda: None, lambda x: x.gamma),
    "a weak reference": lambda: weakly(Settings()),
    "a partial": lambda: through_a_partial(Settings()),
    "__getattr__": lambda: forwarded(Forwarding()),
}


@pytest.mark.parametrize("name", WAYS)
def test_each_call_reads_the_present_value(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "own_settings", types.ModuleType("own_settings"))
    read, write = WAYS[name]()
    reader = Reader(read)
    for value in (1.0, 2.0, 3.0):
        write(value)
        assert reader.value(paddle.ones([])).item() == value


def test_a_generators_bound_method_draws_afresh():
    normal = np.random.default_rng(0).normal
    reader = Reader(lambda: paddle.to_tensor(normal(size=1).astype("float32")))
    found = [reader.value(paddle.ones([])).item() for _ in range(3)]
    np.testing.assert_allclose(found, np.random.default_rng(0).normal(size=3), 1e-6)


@pytest.mark.parametrize(
    ("change", "expected"),
    [(lambda x: x.transpose_([1, 0]), [1, 5]), (lambda x: paddle.assign(paddle.ones([3]), x), 3)],
)
def test_a_tensor_that_changes_shape_in_place_is_seen(change, expected):
    table = paddle.to_tensor([[0.0, 1.0], [2.0, 3.0]])
    reader = Reader(lambda: table.sum(0))
    assert reader.value(paddle.ones([])).tolist() == [2, 4]
    change(table)
    assert reader.value(paddle.ones([])).tolist() == expected


class Keeps(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 3), nn.Linear(3, 1)
        self.hidden = paddle.zeros([6, 3])

    def forward(self, x):
        self.hidden = self.body(x).tanh()
        return self.head(self.hidden)


class Lags(Keeps):
    def forward(self, x):
        previous, self.hidden = self.hidden, self.body(x).detach()
        return self.head(previous)


class Learner(oarlock.Algorithm):
    def __init__(self, model):
        super().__init__(model)
        self.optimizer = Adam(model.parameters(), 0.05)

    @oarlock.compile
    def learn(self, x):
        self.optimizer.minimise(loss := (self.model(x) - 1).square().mean())
        return loss


@pytest.mark.parametrize(
    "make",
    [
        Keeps,
        Lags,
        lambda: nn.utils.weight_norm(nn.Linear(4, 3)),
        lambda: nn.utils.spectral_norm(nn.Linear(4, 3)),
    ],
    ids=["keeps", "lags", "weight_norm", "spectral_norm"],
)
def test_a_layer_that_assigns_a_tensor_to_itself_compiles(make):
    def trained():
        paddle.seed(0)
        learner, x = Learner(make()), paddle.randn([6, 4])
        return [learner.learn(x) for _ in range(5)], [*learner.model.state_dict().values()]

    with eagerly():
        paddles = trained()
    with warnings_heard() as heard:
        assert_close(trained(), paddles, 2e-4)
    assert not heard
