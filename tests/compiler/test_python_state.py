"""A compiled method does what it would as written, or warns once and runs as written."""

import copy
import itertools
import math
import random
import time
from collections import deque

import numpy as np
import paddle
import pytest
from compiler_tools import assert_close, eagerly, warnings_heard
from paddle import nn

import oarlock
from oarlock.algorithms import Algorithm
from oarlock.compiler import tracing
from oarlock.models import Model
from oarlock.optim import Adam, Muon, TargetUpdate, frozen

SETTINGS = {"scale": 1.0}
SCALE = 1.0


class Net(Model):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(3, 16), nn.Tanh(), nn.Dropout(0.25), nn.Linear(16, 16)
        )
        self.register_buffer("shift", paddle.zeros([16]))
        self.gain = 1.0

    def forward(self, x):
        return self.layers(x) * self.gain + self.shift


class Base(Algorithm):
    bonus = 0.0

    def __init__(self):
        super().__init__(Net())
        self.target = copy.deepcopy(self.model)
        self.update_target = TargetUpdate(self.model, self.target)
        self.optimizer = Adam(self.model.parameters(), 0.01)
        self.rng = np.random.default_rng(0)
        self.count, self.rate, self.mean = 0, 0.5, paddle.zeros([])
        self.weights, self.options = np.ones(16, np.float32), {"power": [2]}
        self.history, self.recent, self.counter = [], deque(maxlen=3), itertools.count(1)

    def loss(self, x):
        errors = (self.model(x) - 1) ** self.options["power"][0] * oarlock.tensor(self.weights)
        return errors.mean() * (self.rate + self.bonus) * SCALE * SETTINGS["scale"]

    def step(self, loss):
        self.optimizer.minimise(loss)
        return loss


def outcome(body, between, calls):
    paddle.seed(0), random.seed(0), np.random.seed(0)  # noqa: NPY002
    algorithm = type("Own", (Base,), {"learn": oarlock.compile(body)})()
    results = []
    for call in range(calls):
        between(algorithm, call)
        x = oarlock.tensor(np.random.default_rng(call).normal(size=(5, 3)))
        results.append(algorithm.learn(x, 0.1 + call / 100))
    models = [[*each.state_dict().values()] for each in (algorithm.model, algorithm.target)]
    state = [
        algorithm.count,
        algorithm.mean,
        algorithm.history,
        [*algorithm.recent],
        algorithm.weights,
    ]
    return [results, models, state, algorithm.optimizer.steps, algorithm.rng.random()]


@pytest.fixture
def compare(monkeypatch):
    """Holds a method to its eager self, and gives its warnings and how often it was traced."""

    def compare(body, between=lambda algorithm, call: None, calls=6):
        traces, trace_method = [], tracing.trace_method
        monkeypatch.setattr(
            tracing, "trace_method", lambda *x: traces.append(1) or trace_method(*x)
        )
        with warnings_heard() as heard:
            ours = outcome(body, between, calls)
        with eagerly():
            assert_close(ours, outcome(body, between, calls), tolerance=2e-4)
        return heard, len(traces)

    return compare


def plain(self, x, rate):
    return self.step(self.loss(x))


def counts(self, x, rate):
    self.count += 1
    loss = self.step(self.loss(x) / self.count)
    if self.count % 3 == 0:
        self.update_target(0.5)
    return {"loss": loss, "count": self.count, "due": self.count > 2}


def schedules(self, x, rate):
    self.optimizer.learning_rate = max(rate / 10, 0.012)
    return self.step(self.loss(x.clip(-rate, 9 * rate)) * (1 - rate) + rate), None


def keeps_statistics(self, x, rate):
    self.mean = 0.9 * self.mean + 0.1 * x.mean()
    self.model.shift.add_(paddle.full([16], 0.1))
    before = self.model.layers[0].bias * 1
    self.last = self.step(self.loss(x - self.mean))
    return before, self.last.item(), self.model.layers[0].bias.numpy()


def draws(self, x, rate):
    noise = paddle.to_tensor(self.rng.normal(0, 2, (5, 3)).astype(np.float32))
    return self.step(self.loss(x + noise + paddle.randn([3])))


def freezes(self, x, rate):
    with frozen(self.model.layers[0].parameters()):
        loss = self.loss(x)
    self.step(loss + self.target(x).mean())
    self.model.sync_weights_to(self.target, decay=0.5)
    return loss


def uses_paddles_optimiser(self, x, rate):
    loss = self.loss(x)
    loss.backward()
    self.stock.step()
    self.schedule.step()
    self.stock.clear_grad()
    return loss


def uses_muon(self, x, rate):
    self.muon.minimise(loss := self.loss(x))
    return loss


def add_optimisers(algorithm, call):
    if call == 0:
        algorithm.schedule = paddle.optimizer.lr.ExponentialDecay(0.05, 0.5)
        clip, parameters = nn.ClipGradByGlobalNorm(0.1), algorithm.model.parameters()
        algorithm.stock = paddle.optimizer.AdamW(
            algorithm.schedule, parameters=parameters, grad_clip=clip
        )
        algorithm.muon = Muon(parameters, 0.01)


@pytest.mark.parametrize(
    ("body", "most_traces"),
    [
        (plain, 1),
        (counts, 5),
        (schedules, 2),
        (keeps_statistics, 3),
        (draws, 1),
        (freezes, 1),
        (uses_paddles_optimiser, 1),
        (uses_muon, 1),
    ],
)
def test_what_ordinary_methods_do_is_compiled(compare, body, most_traces):
    heard, traces = compare(body, add_optimisers, calls=12)
    assert not heard
    assert 1 <= traces <= most_traces


def move_weights(algorithm, call):
    for parameter in algorithm.model.parameters():
        (0.9 * parameter.detach())._share_buffer_to(parameter)


CHANGES = {
    "a rate": lambda a, call: setattr(a, "rate", 1 / (1 + call)),
    "the optimiser's rate": lambda a, call: setattr(a.optimizer, "learning_rate", 0.01 * call),
    "the optimiser's limit": lambda a, call: setattr(
        a.optimizer, "max_grad_norm", call * 1e-9 or None
    ),
    "the model's attribute": lambda a, call: setattr(a.model, "gain", 1.0 + call),
    "a class attribute": lambda a, call: setattr(type(a), "bonus", call / 2),
    "one that shadows it": lambda a, call: call == 2 and setattr(a, "bonus", 3.0),
    "a global": lambda a, call: globals().update(SCALE=1.0 + call),
    "a global's item": lambda a, call: SETTINGS.update(scale=1.0 + call),
    "a nested item": lambda a, call: a.options["power"].__setitem__(0, 2 + 2 * (call % 2)),
    "an array in place": lambda a, call: a.weights.put(call, 5),
    "the mode": lambda a, call: a.model.eval() if call % 2 else a.model.train(),
    "a layer's setting": lambda a, call: setattr(a.model.layers[2], "p", 0.5 if call > 2 else 0.25),
    "loaded weights": lambda a, call: a.set_weights({k: v / 2 for k, v in a.get_weights().items()}),
    "a set value": lambda a, call: a.model.layers[0].bias.set_value(np.full(16, call, "float32")),
    "moved weights": move_weights,
    "a new parameter": lambda a, call: setattr(
        a.model.layers[0], "bias", nn.Linear(1, 16, bias_attr=nn.initializer.Constant(call)).bias
    ),
    "a new buffer": lambda a, call: setattr(a.model, "shift", paddle.full([16], float(call))),
    "a new layer": lambda a, call: call == 3 and a.model.layers.add_sublayer("last", nn.ReLU()),
    "a frozen weight": lambda a, call: setattr(
        a.model.layers[0].weight, "stop_gradient", call in (2, 3)
    ),
    "a hook": lambda a, call: (
        call == 2 and a.model.register_forward_post_hook(lambda _, x, y: 2 * y)
    ),
    "a new method": lambda a, call: call == 2 and setattr(a, "loss", lambda x: Base.loss(a, 2 * x)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_calls_is_seen(compare, name):
    heard, _ = compare(plain, CHANGES[name])
    globals().update(SCALE=1.0), SETTINGS.update(scale=1.0)
    assert not heard


def test_a_closure_that_changes_is_seen(compare):
    factor = 1.0

    def between(algorithm, call):
        nonlocal factor
        factor = call + 1.0

    assert compare(lambda self, x, rate: self.step(self.loss(x) * factor), between) == ([], 2)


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
def test_what_cannot_be_compiled_runs_as_written_after_one_warning(compare, cause):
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


def test_a_copy_learns_on_its_own_weights():
    algorithm = type("Own", (Base,), {"learn": oarlock.compile(plain)})()
    algorithm.learn(paddle.ones([2, 3]), 0.0)
    before, twin = algorithm.get_weights(), copy.deepcopy(algorithm)
    twin.learn(paddle.ones([2, 3]), 0.0)
    np.testing.assert_equal(algorithm.get_weights(), before)
    assert not np.array_equal(twin.get_weights()["layers.0.bias"], before["layers.0.bias"])


def test_whole_numbers_too_large_for_float32_are_never_rounded():
    algorithm = type("Own", (Base,), {"grow": oarlock.compile(lambda self, n: n * 4097 + 1)})()
    assert algorithm.grow(paddle.to_tensor([3])).item() == 12292
    with warnings_heard() as heard:
        assert algorithm.grow(paddle.to_tensor([2**24 + 1])).item() == (2**24 + 1) * 4097 + 1
    assert len(heard) == 1
    with pytest.raises(ValueError, match="whole numbers below"):
        algorithm.grow(paddle.to_tensor([4097]))


def test_tracing_leaves_paddle_as_it_was():
    names = [nn.Linear(1, 1).weight.name]
    before = [dict(vars(kind)) for kind in (paddle.Tensor, paddle.pir.Value, nn.Layer)]
    outcome(plain, lambda *_: None, 1)
    assert [dict(vars(kind)) for kind in (paddle.Tensor, paddle.pir.Value, nn.Layer)] == before
    assert paddle.in_dynamic_mode()
    assert nn.Linear(1, 1).weight.name not in names
