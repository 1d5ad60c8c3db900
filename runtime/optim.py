"""Adam and RMSProp with gradient clipping, and soft target updates, for any Paddle model."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import paddle

from oarlock import device
from oarlock.kernels import update_cpu
from oarlock.kernels.native import addresses, is_plain
from oarlock.state import Stateful


class Adam(Stateful):
    """Adam (Kingma and Ba, 2015), after clipping the gradient's norm to ``max_grad_norm``.

    With ``stacked``, the first axis of every parameter runs over separate networks, and each is
    clipped by its own norm. The moments are one flat buffer, in the order of the parameters.
    """

    not_saved = ("parameters", "_sizes")

    def __init__(
        self,
        parameters: Iterable[paddle.Tensor],
        learning_rate: float,
        *,
        max_grad_norm: float | None = None,
        stacked: bool = False,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
    ) -> None:
        self.parameters = list({id(p): p for p in parameters if not p.stop_gradient}.values())
        if not self.parameters:
            raise ValueError("Adam was given no trainable parameter.")
        networks = self.parameters[0].shape[0] if stacked else 1
        if stacked and any(p.shape[0] != networks for p in self.parameters):
            raise ValueError("Stacked parameters must have the same first axis.")
        self.learning_rate = learning_rate
        self.max_grad_norm = max_grad_norm
        self.betas = betas
        self.epsilon = epsilon
        self.steps = 0
        self._sizes = np.array([math.prod(p.shape) // networks for p in self.parameters], np.int64)
        self.moments = paddle.zeros([2, networks, int(self._sizes.sum())], "float32")

    def minimise(self, loss: paddle.Tensor) -> None:
        """Takes one step down the gradient of ``loss``."""
        for parameter in self.parameters:
            parameter.clear_gradient(False)
        loss.backward()
        grads = [parameter.grad for parameter in self.parameters]
        grads = [
            paddle.zeros_like(parameter) if grad is None else grad
            for parameter, grad in zip(self.parameters, grads, strict=True)
        ]

        self.steps += 1
        beta1, beta2 = self.betas
        correction = self._correction()
        rate = self.learning_rate * correction / (1 - beta1**self.steps)
        constants = (rate, self.epsilon * correction, 1 - beta1, 1 - beta2)
        if device.uses_kernels() and all(map(is_plain, (self.moments, *self.parameters, *grads))):
            update_cpu.adam(
                addresses(self.parameters),
                addresses(grads),
                self._sizes,
                self.moments.data_ptr(),
                self.moments.shape[1],
                math.inf if self.max_grad_norm is None else float(self.max_grad_norm),
                np.array(constants, np.float32),
            )
        else:
            self._stock_step(grads, *constants)

    def _correction(self) -> float:
        """Makes up for the mean square having started at zero."""
        return math.sqrt(1 - self.betas[1] ** self.steps)

    @paddle.no_grad()
    def _stock_step(
        self,
        grads: list[paddle.Tensor],
        rate: float,
        epsilon: float,
        forget1: float,
        forget2: float,
    ) -> None:
        networks = self.moments.shape[1]
        grad = paddle.concat([g.reshape([networks, -1]).astype("float32") for g in grads], axis=1)
        if self.max_grad_norm is not None:
            norm = grad.square().sum(axis=1, keepdim=True).sqrt()
            grad = grad * (self.max_grad_norm / norm.clip(min=self.max_grad_norm))
        mean, square = self.moments.unbind()
        mean, square = mean + forget1 * (grad - mean), square + forget2 * (grad * grad - square)
        self.moments = paddle.stack([mean, square])
        steps = (rate * mean / (square.sqrt() + epsilon)).split(self._sizes.tolist(), axis=1)
        for parameter, step in zip(self.parameters, steps, strict=True):
            parameter.subtract_(step.reshape(parameter.shape).astype(parameter.dtype))


class RMSProp(Adam):
    """RMSProp with epsilon outside the root: Adam without momentum or bias correction."""

    def __init__(
        self,
        parameters: Iterable[paddle.Tensor],
        learning_rate: float,
        *,
        max_grad_norm: float | None = None,
        decay: float = 0.99,
        epsilon: float = 1e-5,
    ) -> None:
        options = {"max_grad_norm": max_grad_norm, "betas": (0.0, decay), "epsilon": epsilon}
        super().__init__(parameters, learning_rate, **options)  # type: ignore[arg-type]

    def _correction(self) -> float:
        return 1.0


@contextmanager
def frozen(parameters: list[paddle.Tensor]) -> Iterator[None]:
    """Gradients flow through these trainable parameters, but none is computed for them.

    The backward pass belongs inside the block too: Paddle reads the flags again then.
    """
    for parameter in parameters:
        parameter.stop_gradient = True
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.stop_gradient = False


class TargetUpdate:
    """Moves a target model towards its source: weights, buffers and BatchNorm statistics."""

    def __init__(self, source: paddle.nn.Layer, target: paddle.nn.Layer) -> None:
        self._blended: list[tuple[paddle.Tensor, paddle.Tensor]] = []
        self._copied: list[tuple[paddle.Tensor, paddle.Tensor]] = []
        for pair in zip(
            [*source.parameters(), *source.buffers()],
            [*target.parameters(), *target.buffers()],
            strict=True,
        ):
            if pair[0].shape != pair[1].shape:
                raise ValueError("A target must have the shapes of its source.")
            (self._blended if pair[0].is_floating_point() else self._copied).append(pair)
        self._sizes = np.array([math.prod(t.shape) for t, _ in self._blended], np.int64)

    def __call__(self, tau: float) -> None:
        """``target = (1 - tau) * target + tau * source``; integer buffers are copied."""
        sources, targets = zip(*self._blended, strict=True)
        if device.uses_kernels() and all(map(is_plain, sources + targets)):
            update_cpu.blend(addresses(targets), addresses(sources), self._sizes, float(tau))
        else:
            with paddle.no_grad():
                for source, target in self._blended:
                    paddle.assign((1 - tau) * target + tau * source, target)
        for source, target in self._copied:
            paddle.assign(source, target)
