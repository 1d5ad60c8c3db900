"""A compiled method does what it would as written, whatever changes around it."""

import copy
import math

import numpy as np
import own_algorithm
import paddle
import pytest
from compiler_tools import warnings_heard
from own_algorithm import SETTINGS, Base, compare, outcome, plain
from paddle import nn

import oarlock
from oarlock.optim import Muon, frozen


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
    before = self.model.layers[0].bias.detach() * 1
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


def assigns_parts(self, x, rate):
    y = x * 1
    y[0] = 0.0
    y[1:, 1:] = x[:4, :2] * rate
    y.tanh_()
    return self.step(self.loss(y))


def asks_about_types(self, x, rate):
    if isinstance(self.schedule, paddle.optimizer.lr.LRScheduler):
        self.schedule.step()
    is_eager = isinstance(x, paddle.Tensor) and paddle.in_dynamic_mode()
    return self.step(self.loss(x * is_eager) * math.exp(rate) * self.schedule.get_lr())


def asks_about_parameters(self, x, rate):
    self.model.clear_gradients()
    self.model.layers[3].weight.trainable = False
    weights = [p for p in self.model.parameters() if p.trainable and ".w_" in p.name]
    (loss := self.loss(x) + sum(p.square().sum() for p in weights)).backward()
    self.stock.step()
    self.model.layers[3].weight.trainable = True
    return loss, len(weights)


def asks_for_exact_types(self, x, rate):
    type(self).bonus = rate
    kinds = type(rate) is float, type(x) is paddle.Tensor, isinstance(Base, type)
    return x * self.__class__.bonus, kinds, getattr(self.count, "real", None)


def divides_by_zero(self, x, rate):
    return 1 / (x * (rate * -0.0))


def counts_in_a_tensor(self, x, rate):
    self.count += 1
    return paddle.to_tensor(self.count), (x > 0) + (x > 1), self.model(x).argmax(1)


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
        (assigns_parts, 1),
        (asks_about_types, 1),
        (asks_about_parameters, 2),
        (counts_in_a_tensor, 2),
        (divides_by_zero, 1),
        (asks_for_exact_types, 2),
    ],
)
def test_what_ordinary_methods_do_is_compiled(body, most_traces):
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
    "a global": lambda a, call: vars(own_algorithm).update(SCALE=1.0 + call),
    "a global's item": lambda a, call: SETTINGS.update(scale=1.0 + call),
    "a nested item": lambda a, call: a.options["power"].__setitem__(0, 2 + 2 * (call % 2)),
    "an item that leaves and returns": lambda a, call: a.options.update(
        power=[a.options.pop("power")[0] + 2 * (call == 3)], other=call
    ),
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
def test_a_change_between_calls_is_seen(name):
    heard, _ = compare(plain, CHANGES[name])
    vars(own_algorithm).update(SCALE=1.0), SETTINGS.update(scale=1.0)
    assert not heard


def test_a_closure_that_changes_is_seen():
    factor = 1.0

    def between(algorithm, call):
        nonlocal factor
        factor = call + 1.0

    assert compare(lambda self, x, rate: self.step(self.loss(x) * factor), between) == ([], 2)


def test_a_copy_learns_on_its_own_weights():
    algorithm = type("Own", (Base,), {"learn": oarlock.compile(plain)})()
    algorithm.learn(paddle.ones([2, 3]), 0.0)
    before, twin = algorithm.get_weights(), copy.deepcopy(algorithm)
    twin.learn(paddle.ones([2, 3]), 0.0)
    np.testing.assert_equal(algorithm.get_weights(), before)
    assert not np.array_equal(twin.get_weights()["layers.0.bias"], before["layers.0.bias"])


def test_tracing_leaves_paddle_as_it_was():
    names = [nn.Linear(1, 1).weight.name]
    before = [dict(vars(kind)) for kind in (paddle.Tensor, paddle.pir.Value, nn.Layer)]
    outcome(plain, lambda *_: None, 1)
    assert [dict(vars(kind)) for kind in (paddle.Tensor, paddle.pir.Value, nn.Layer)] == before
    assert paddle.in_dynamic_mode()
    assert nn.Linear(1, 1).weight.name not in names


class Doubled(tuple):
    def __new__(cls, x, note):
        self = super().__new__(cls, (2 * x,))
        self.note = note
        return self


def test_a_result_of_a_class_of_its_own_is_made_once():
    algorithm = type("Own", (Base,), {"f": oarlock.compile(lambda self, x: Doubled(x, x + 1))})()
    with warnings_heard() as heard:
        results = [algorithm.f(paddle.to_tensor(x)) for x in (3.0, 5.0)]
    assert [(type(x), x[0].item(), x.note.item()) for x in results] == [
        (Doubled, 6, 4),
        (Doubled, 10, 6),
    ]
    assert not heard
