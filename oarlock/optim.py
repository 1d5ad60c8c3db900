"""Adam, RMSProp and Muon with gradient clipping, and soft target updates, for any Paddle model."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import paddle

from oarlock.backend import threads
from oarlock.backend.private import buffers_of
from oarlock.compiler import fused, trace
from oarlock.errors import InputError
from oarlock.kernels import update_cpu
from oarlock.kernels.native import addresses, can_take
from oarlock.state import Names, Stateful

__all__ = ["Adam", "Muon", "RMSProp", "TargetUpdate", "frozen"]


class Adam(Stateful):
    """Adam (Kingma and Ba, 2015), after clipping the gradient's norm to ``max_grad_norm``.

    With ``stacked``, the first axis of every parameter runs over separate networks, and each is
    clipped by its own norm. The moments are one flat buffer, in the order of the parameters. A
    parameter that the loss does not reach stays where it is, and so does a network of a stack.
    """

    saved_fields: Names = ("steps", "moments")
    setting_fields: Names = ("learning_rate", "max_grad_norm", "betas", "epsilon")
    not_saved: Names = ("parameters", "_sizes")
    changing_fields: Names = ("learning_rate", "steps")  # spares the compiler a second trace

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
        firsts = {tuple(p.shape[:1]) for p in self.parameters}
        if stacked and len(firsts) > 1 and max_grad_norm is not None:
            raise InputError(
                "max_grad_norm clips each agent apart, but not every parameter has a row for each "
                "agent. Set `stacked = False` on the model to clip them all together."
            )
        networks = math.prod(firsts.pop()) if stacked and len(firsts) == 1 else 1
        self.learning_rate = learning_rate
        self.max_grad_norm = max_grad_norm
        self.betas = betas
        self.epsilon = epsilon
        self.steps = 0
        self._sizes = tuple(math.prod(p.shape) // networks for p in self.parameters)
        self.moments = paddle.zeros([2, networks, sum(self._sizes)], "float32")

    def minimise(self, loss: paddle.Tensor) -> None:
        """Takes one step down the gradient of ``loss``."""
        limit = math.inf if self.max_grad_norm is None else self.max_grad_norm
        if tracer := trace.current.get():
            grads, constants = tracer.gradients(loss, self.parameters), [*self._advance(), limit]
            fused.adam(tracer, self.parameters, grads, self.moments, self._sizes, constants)
            return
        grads = _gradients(loss, self.parameters)
        if can_take((self.moments, *self.parameters, *(x for x in grads if x is not None))):
            update_cpu.adam(
                addresses(self.parameters),
                np.array([0 if grad is None else grad.data_ptr() for grad in grads], np.int64),
                np.array(self._sizes, np.int64),
                *(self.moments.data_ptr(), self.moments.shape[1], float(np.float32(limit))),
                np.array(self._advance(), np.float32),
                update_cpu.WHOLE,
            )
        else:
            self._stock_step(grads, *self._advance())

    def _advance(self) -> tuple[float, float, float, float]:
        """Counts a step, and gives its rate, epsilon, 1 - beta1 and 1 - beta2."""
        self.steps += 1
        beta1, beta2 = self.betas
        correction = self._correction()
        rate = self.learning_rate * correction / (1 - beta1**self.steps)
        return rate, self.epsilon * correction, 1 - beta1, 1 - beta2

    def _correction(self) -> float:
        """Makes up for the mean square having started at zero."""
        return (1 - self.betas[1] ** self.steps) ** 0.5

    @paddle.no_grad()
    def _stock_step(
        self,
        grads: list[paddle.Tensor | None],
        rate: float,
        epsilon: float,
        forget1: float,
        forget2: float,
    ) -> None:
        networks = self.moments.shape[1]
        parts = [
            paddle.zeros([networks, size]) if x is None else x.reshape([networks, -1])
            for x, size in zip(grads, self._sizes, strict=True)
        ]
        grad = paddle.concat([part.astype("float32") for part in parts], axis=1)
        moves = paddle.to_tensor(np.repeat([x is not None for x in grads], self._sizes), "float32")
        if networks > 1:
            moves = moves * (grad.abs().sum(axis=1, keepdim=True) != 0).astype("float32")
        if self.max_grad_norm is not None:
            norm = grad.square().sum(axis=1, keepdim=True).sqrt()
            grad = grad * (self.max_grad_norm / norm.clip(min=self.max_grad_norm))
        mean, square = self.moments.unbind()
        mean = mean + forget1 * moves * (grad - mean)
        square = square + forget2 * moves * (grad * grad - square)
        self.moments = paddle.stack([mean, square])
        steps = (rate * moves * mean / (square.sqrt() + epsilon)).split([*self._sizes], axis=1)
        for parameter, step in zip(self.parameters, steps, strict=True):
            parameter.subtract_(step.reshape(parameter.shape).astype(parameter.dtype))


def _gradients(loss: paddle.Tensor, parameters: list[paddle.Tensor]) -> list[paddle.Tensor | None]:
    """Unlike ``backward``, it leaves every ``.grad`` alone, as a compiled step does."""
    trainable = [] if loss.stop_gradient else [x for x in parameters if not x.stop_gradient]
    grads = paddle.grad(loss, trainable, allow_unused=True) if trainable else []
    found = {id(x): grad for x, grad in zip(trainable, grads, strict=True) if grad is not None}
    return [found[id(x)].contiguous() if id(x) in found else None for x in parameters]


class RMSProp(Adam):
    """RMSProp with epsilon outside the root: Adam without momentum or bias correction."""

    def __init__(
        self,
        parameters: Iterable[paddle.Tensor],
        learning_rate: float,
        *,
        max_grad_norm: float | None = None,
        stacked: bool = False,
        decay: float = 0.99,
        epsilon: float = 1e-5,
    ) -> None:
        super().__init__(
            parameters,
            learning_rate,
            max_grad_norm=max_grad_norm,
            stacked=stacked,
            betas=(0.0, decay),
            epsilon=epsilon,
        )

    def _correction(self) -> float:
        return 1.0


class Muon(Adam):
    """Adam, but a weight matrix moves along its momentum with all singular values made equal.

    Jordan et al. 2024. A few directions dominate a ReLU network's gradients, and this keeps them
    from drowning the rest. Biases, and layers with under 16 inputs or outputs, take Adam's step.
    """

    LEAST_SIDE = 16
    STEP_SIZE = 0.2  # the root mean square of a step over the rate: Adam's, on a noisy gradient

    def minimise(self, loss: paddle.Tensor) -> None:
        networks, before = self.moments.shape[1], {}
        for index, parameter in enumerate(self.parameters):
            if min(_as_matrix(parameter.shape[networks > 1 :])) >= self.LEAST_SIDE:
                before[index] = parameter.detach().clone()
        super().minimise(loss)  # clips, and keeps the momentum
        with paddle.no_grad():
            means = self.moments[0].split([*self._sizes], axis=1)
            for index, old in before.items():
                parameter, shape = self.parameters[index], _as_matrix(old.shape[networks > 1 :])
                # Where Adam left a network alone, it is not learning.
                moved = (parameter - old).reshape([networks, -1]).abs().sum(axis=1, keepdim=True)
                mean = (means[index] * (moved != 0).astype("float32")).reshape([networks, *shape])
                step = trace.through_numpy(_orthogonalised, mean).reshape(old.shape)
                rate = self.learning_rate * self.STEP_SIZE * math.sqrt(max(shape))
                paddle.assign(old - step.astype(old.dtype) * rate, parameter)


def _as_matrix(shape: Sequence[int]) -> list[int]:
    """The first axis that is longer than 1, against all the others."""
    rows = next((side for side in shape if side > 1), 1)
    return [rows, math.prod(shape) // rows]


def _orthogonalised(matrices: np.ndarray) -> np.ndarray:
    """U V^T of each one's singular value decomposition; directions lost in rounding stay small."""
    tall = matrices.shape[1] > matrices.shape[2]
    with threads.serial_blas():
        gram = matrices.swapaxes(1, 2) @ matrices if tall else matrices @ matrices.swapaxes(1, 2)
        if not np.isfinite(gram).all():
            return matrices  # the learner reports it
        squares, basis = np.linalg.eigh(gram)
        sizes = np.sqrt(squares.clip(0) + 1e-5 * squares[:, -1:] + 1e-30)
        root = basis / sizes[:, None] @ basis.swapaxes(1, 2)
        return matrices @ root if tall else root @ matrices


@contextmanager
def frozen(parameters: list[paddle.Tensor]) -> Iterator[None]:
    """Gradients flow through these parameters, but none is computed for them.

    The backward pass belongs inside the block too: Paddle reads the flags again then.
    """
    trainable = [parameter for parameter in parameters if not parameter.stop_gradient]
    for parameter in trainable:
        parameter.stop_gradient = True
    try:
        yield
    finally:
        for parameter in trainable:
            parameter.stop_gradient = False


class TargetUpdate:
    """Moves a target model towards its source: weights, buffers and BatchNorm statistics."""

    def __init__(self, source: paddle.nn.Layer, target: paddle.nn.Layer) -> None:
        self._pairs = list(zip(source.parameters(), target.parameters(), strict=True))
        if any(new.shape != old.shape for new, old in self._pairs):
            raise ValueError("A target must have the shapes of its source.")
        self._sizes = tuple(math.prod(new.shape) for new, _ in self._pairs)
        # Buffers are looked up at each call, since a model may assign new tensors to them.
        layers = (model.sublayers(include_self=True) for model in (source, target))
        self._buffers = [
            (buffers_of(new), buffers_of(old))
            for new, old in zip(*layers, strict=True)
            if buffers_of(new)
        ]

    def __call__(self, tau: float) -> None:
        """``target = (1 - tau) * target + tau * source`` for parameters; buffers are copied.

        Paddle keeps BatchNorm's statistics among the parameters, so they lag as the weights do.
        """
        sources, targets = zip(*self._pairs, strict=True)
        if tracer := trace.current.get():
            fused.blend(tracer, targets, sources, tau)
        elif tau < 1 and can_take(sources + targets):
            sizes = np.array(self._sizes, np.int64)
            update_cpu.blend(
                addresses(targets), addresses(sources), sizes, float(tau), update_cpu.WHOLE
            )
        else:
            with paddle.no_grad():
                for new, old in self._pairs:
                    blends = tau < 1 and new.is_floating_point()
                    paddle.assign((1 - tau) * old + tau * new if blends else new, old)
        for new, old in self._buffers:
            old.update({name: x if x is None else x.detach().clone() for name, x in new.items()})
