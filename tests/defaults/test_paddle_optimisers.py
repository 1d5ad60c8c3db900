"""Paddle's own schedulers and optimisers resume with all their state."""

from typing import ClassVar

import numpy as np
import paddle
import pytest

from oarlock.runs import storage
from oarlock.state import Stateful


class Cycles(paddle.optimizer.lr.LRScheduler):
    calls: ClassVar = 0

    def get_lr(self):
        self.calls += 1
        return 0.1 / self.calls


lr = paddle.optimizer.lr
SCHEDULERS = {
    "restarts": lambda: lr.CosineAnnealingWarmRestarts(0.1, T_0=2, T_mult=2),
    "warm-up": lambda: lr.LinearWarmup(lr.CosineAnnealingWarmRestarts(0.1, 3), 2, 0, 0.1),
    "own": Cycles,
}


class Fit(Stateful):
    def __init__(self, optimizer, scheduler):
        paddle.seed(0)
        self.layer, self.rate = (
            paddle.nn.Linear(2, 1),
            SCHEDULERS[scheduler]() if scheduler else 0.1,
        )
        self.optimizer = getattr(paddle.optimizer, optimizer)(
            self.rate, parameters=self.layer.parameters()
        )

    def loss(self):
        self.optimizer.clear_grad()
        loss = (self.layer(paddle.eye(2)) - 3).pow(4).sum()
        loss.backward()
        return loss

    def steps(self, count):
        for _ in range(count):
            if isinstance(self.optimizer, paddle.optimizer.LBFGS):
                self.optimizer.max_iter = 1
                self.optimizer.step(self.loss)
            else:
                self.loss(), self.optimizer.step()
            if not isinstance(self.rate, float):
                self.rate.step()
        return self.layer.weight.numpy()


@pytest.mark.parametrize(
    ("optimizer", "scheduler"),
    [("SGD", name) for name in SCHEDULERS]
    + [(name, None) for name in paddle.optimizer.__all__ if name != "Optimizer"],
)
def test_paddles_schedulers_and_optimisers_resume_whole(optimizer, scheduler, tmp_path):
    first, second = Fit(optimizer, scheduler), Fit(optimizer, scheduler)
    first.steps(5)
    first.optimizer._momentum = first.optimizer._beta1 = 0.5  # as a user's own schedule would
    storage.write_state(tmp_path, first.state_dict())
    second.load_state_dict(storage.read_state(tmp_path))
    np.testing.assert_array_equal(second.steps(6), first.steps(6))
