"""An algorithm with every kind of Python state, and its comparison with its eager self."""

import copy
import itertools
import random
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
from oarlock.optim import Adam, TargetUpdate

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


def compare(body, between=lambda algorithm, call: None, calls=6):
    """Holds a method to its eager self, and gives its warnings and how often it was traced."""
    traces, trace_method = [], tracing.trace_method
    with warnings_heard() as heard, pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracing, "trace_method", lambda *x: traces.append(1) or trace_method(*x))
        ours = outcome(body, between, calls)
    with eagerly():
        assert_close(ours, outcome(body, between, calls), tolerance=2e-4)
    return heard, len(traces)


def plain(self, x, rate):
    return self.step(self.loss(x))
