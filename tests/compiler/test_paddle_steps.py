"""Paddle's own optimisers, compiled, against their eager steps."""

import paddle
import pytest
from compiler_tools import assert_close, eagerly, warnings_heard
from paddle import nn, optimizer, regularizer
from paddle.optimizer import lr

import oarlock

OPTIMISERS = {
    "Adam": lambda p: optimizer.Adam(0.01, parameters=p),
    "Adam, decayed and clipped by value": lambda p: optimizer.Adam(
        0.01, 0.8, 0.9, 1e-5, p, weight_decay=0.1, grad_clip=nn.ClipGradByValue(0.05)
    ),
    "Adam, in groups": lambda p: optimizer.Adam(
        0.01, parameters=[{"params": p[:2]}, {"params": p[2:], "learning_rate": 0.1, "beta1": 0.5}]
    ),
    "Momentum, in groups": lambda p: optimizer.Momentum(
        0.05,
        parameters=[{"params": p[:2], "weight_decay": 0.5}, {"params": p[2:], "momentum": 0.2}],
    ),
    "SGD, in groups": lambda p: optimizer.SGD(
        0.1, [{"params": p[:2], "grad_clip": nn.ClipGradByNorm(0.01)}, {"params": p[2:]}], 0.1
    ),
    "AdamW, in groups": lambda p: optimizer.AdamW(
        0.05, parameters=[{"params": p[:2]}, {"params": p[2:], "weight_decay": 0.5, "beta2": 0.5}]
    ),
    "AdamW, warmed up": lambda p: optimizer.AdamW(
        lr.LinearWarmup(lr.CosineAnnealingDecay(0.05, 9), 3, 0.0, 0.05),
        parameters=p,
        weight_decay=0.3,
        apply_decay_param_fun=lambda name: ".w_" in name,
    ),
    "RMSProp, clipped by the global norm": lambda p: optimizer.RMSProp(
        0.01, parameters=p, grad_clip=nn.ClipGradByGlobalNorm(0.1)
    ),
    "RMSProp, centred": lambda p: optimizer.RMSProp(0.01, 0.9, 1e-3, 0.5, True, p),
    "SGD, clipped by each norm": lambda p: optimizer.SGD(
        lr.PiecewiseDecay([2, 5], [0.3, 0.1, 0.01]), p, grad_clip=nn.ClipGradByNorm(0.1)
    ),
    "SGD, with L1": lambda p: optimizer.SGD(0.1, p, regularizer.L1Decay(0.1)),
    "Momentum": lambda p: optimizer.Momentum(lr.ExponentialDecay(0.1, 0.8), 0.9, p),
    "Nesterov, decayed": lambda p: optimizer.Momentum(0.05, 0.9, p, True, 0.1),
}


class Learner(oarlock.Algorithm):
    def __init__(self, make):
        super().__init__(nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2)))
        self.optimizer = make(self.model.parameters())

    def step(self, x):
        self.optimizer.clear_grad()
        (loss := (self.model(x) - 1).square().mean()).backward()
        self.optimizer.step()
        if isinstance(self.optimizer._learning_rate, lr.LRScheduler):
            self.optimizer._learning_rate.step()
        return loss

    learn = oarlock.compile(step)


def trained(make):
    """One of the steps is eager, so both kinds must work on the same state."""
    paddle.seed(0)
    learner = Learner(make)
    losses = [(learner.step if i == 4 else learner.learn)(paddle.randn([5, 3])) for i in range(8)]
    state = [x for _, x in sorted(learner.optimizer.state_dict().items()) if paddle.is_tensor(x)]
    weights = [(p.detach(), p.grad) for p in learner.model.parameters()]
    return losses, weights, sorted(float(x.sum()) for x in state), learner.optimizer.get_lr()


@pytest.mark.parametrize("name", OPTIMISERS)
def test_a_fused_step_is_paddles(name):
    with eagerly():
        paddles = trained(OPTIMISERS[name])
    with warnings_heard() as heard:
        assert_close(trained(OPTIMISERS[name]), paddles, 1e-4)
    assert not heard


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda p: optimizer.Adagrad(0.1, parameters=p), "Adagrad"),
        (lambda p: optimizer.Adam(0.1, parameters=p, amsgrad=True), "amsgrad"),
    ],
)
def test_any_other_step_runs_as_written(make, cause):
    with eagerly():
        paddles = trained(make)
    with warnings_heard() as heard:
        assert_close(trained(make), paddles, 0)
    assert cause in heard[0]
