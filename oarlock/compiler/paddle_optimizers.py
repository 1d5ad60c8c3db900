"""Paddle's own optimisers as fused steps, which work in the tensors that the optimiser keeps.

So ``state_dict`` is as ever, and eager steps may come between compiled ones.
"""

from collections.abc import Callable, Iterator
from typing import Any

import paddle
from paddle import nn, optimizer, regularizer

from oarlock.backend import optimizers as backend
from oarlock.backend.ir import Value
from oarlock.compiler import operations as ops
from oarlock.compiler.copies import Copier
from oarlock.compiler.gradients import Gradient, Gradients, global_norm
from oarlock.compiler.graph import Code, View
from oarlock.compiler.graph_break import GraphBreak
from oarlock.compiler.rules.layers import store
from oarlock.compiler.trace import Trace, paused
from oarlock.kernels import loop

#: Gives a setting by its name: the parameter group's, or else the optimiser's.
Settings = Callable[[str], Any]
#: The names of the accumulators, the numbers, and `rule(parameter, grad, rate, *both of those)`.
Update = tuple[tuple[str, ...], list[Any], Callable[..., None]]


def _adam(setting: Settings, decay: Any = None) -> Update:
    def rule(weight: View, grad: View, rate: View, *rest: View) -> None:
        mean, square, power1, power2, beta1, beta2, epsilon, shrinkage = rest
        if decay is not None:
            store(weight, weight * (1 - rate * shrinkage))
        root = (1 - power2).sqrt()
        parts = (rate * root / (1 - power1), epsilon * root, 1 - beta1, 1 - beta2)
        constants = ops.concat([ops.reshape(x, [1]) for x in parts], 0)
        tensors = [weight, ops.contiguous(grad), mean, square, constants]
        ops.effect(weight.graph, Code([[loop.adam_of_one, weight.size, *tensors]]))
        store(power1, power1 * beta1)
        store(power2, power2 * beta2)

    numbers = [*map(setting, ("beta1", "beta2", "epsilon")), 0 if decay is None else decay]
    return ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"), numbers, rule


def _rmsprop(setting: Settings) -> Update:
    is_centred = setting("centered")

    def rule(weight: View, grad: View, rate: View, *rest: View) -> None:
        velocity, square, mean, rho, epsilon, momentum = rest
        variance = new_square = rho * square + (1 - rho) * grad * grad
        if is_centred:
            new_mean = rho * mean + (1 - rho) * grad
            variance = new_square - new_mean * new_mean
            store(mean, new_mean)
        new_velocity = momentum * velocity + rate * grad / (variance + epsilon).sqrt()
        store(square, new_square)
        store(velocity, new_velocity)
        store(weight, weight - new_velocity)

    numbers = [*map(setting, ("rho", "epsilon", "momentum"))]
    return ("momentum", "mean_square", "mean_grad"), numbers, rule


def _momentum(setting: Settings, decay: Any) -> Update:
    is_nesterov = setting("use_nesterov")

    def rule(weight: View, grad: View, rate: View, *rest: View) -> None:
        velocity, momentum, shrinkage = rest
        grad = grad if decay is None else grad + shrinkage * weight
        new = momentum * velocity + grad
        store(velocity, new)
        store(weight, weight - rate * (grad + momentum * new if is_nesterov else new))

    return ("velocity",), [setting("momentum"), 0 if decay is None else decay], rule


def _sgd(weight: View, grad: View, rate: View) -> None:
    store(weight, weight - rate * grad)


_KINDS = (optimizer.Adam, optimizer.AdamW, optimizer.RMSProp, optimizer.SGD, optimizer.Momentum)
# Options that only Paddle's own step has, each with the value at which it is off.
_OFF = {"amsgrad": False, "use_multi_tensor": False, "lr_ratio": None, "rescale_grad": 1.0}


def proxy(copier: Copier, trace: Trace, gradients: Gradients, real: Any) -> Any:
    if type(real) not in _KINDS:
        names = ", ".join(kind.__name__ for kind in _KINDS)
        raise GraphBreak(f"it uses {type(real).__name__}, and the compiler has only {names}")

    def traced(name: str) -> Callable[..., Any]:
        def method(copy: Any, *args: Any, **named: Any) -> Any:
            steps = _Steps(trace, gradients, copier.original(copy), copy)
            return getattr(steps, name)(*args, **named)

        return method

    methods = {name: traced(name) for name in ("step", "clear_grad", "set_lr", "minimize")}
    return copier.objects.copy(real, None, {**methods, "clear_gradients": methods["clear_grad"]})


class _Steps:
    """An optimiser's methods. They read its settings from ``copy``, so that the guard has them."""

    def __init__(self, trace: Trace, gradients: Gradients, real: Any, copy: Any) -> None:
        self._trace, self._gradients, self._real, self._copy = trace, gradients, real, copy

    def clear_grad(self, set_to_zero: bool = True) -> None:
        for _, parameters in self._groups():
            for parameter in parameters:
                self._gradients.of(parameter).clear(set_to_zero)

    def set_lr(self, value: Any) -> None:
        if not isinstance(self._copy._learning_rate, float) or not isinstance(value, int | float):
            raise GraphBreak("it calls set_lr() with a scheduler in place, or not with a number")
        self._trace.store(self._rate_tensor(), self._trace.numbers(value))
        self._copy._learning_rate = value * 1.0

    def minimize(self, loss: Value) -> None:
        """In eager mode this takes a step on the gradients that are there, and computes none."""
        self.step()

    def step(self) -> None:
        rate = self._rate_tensor()
        if not isinstance(self._copy._learning_rate, float):
            self._trace.store(rate, self._trace.numbers(self._copy._learning_rate()))
        for index, (setting, parameters) in enumerate(self._groups()):
            for option, off in _OFF.items():
                if f"_{option}" in vars(self._real) and (setting(option) or off) != off:
                    raise GraphBreak(f"its optimiser has the option {option}")
            learning = [x for x in parameters if self._gradients.of(x).value() is not None]
            with paused():
                backend.create_state(self._real, index, [*map(self._trace.tensor_of, learning)])
            with paddle.no_grad():
                grads = _clipped(setting("grad_clip"), learning, self._gradients.of)
                for parameter, grad in zip(learning, grads, strict=True):
                    self._update(setting, parameter, grad, rate)

    def _groups(self) -> Iterator[tuple[Settings, list[Value]]]:
        copy, groups = self._copy, self._copy._param_groups
        has_groups = isinstance(groups[0], dict)
        for group in groups if has_groups else [{"params": groups}]:

            def setting(name: str, group: Any = group) -> Any:
                if name in group:
                    return group[name]
                # With groups, the attributes are whatever the last eager step left in them.
                if has_groups and name in copy._default_dict:
                    return copy._default_dict[name]
                return getattr(copy, f"_{name}")

            yield setting, [x for x in group["params"] if not x.stop_gradient]

    def _rate_tensor(self) -> Value:
        with paused():
            tensor = backend.rate_tensor(self._real)
        return self._trace.held(tensor)

    def _update(self, setting: Settings, parameter: Value, grad: Value, rate: Value) -> None:
        copy, kind = self._copy, type(self._real)
        own = getattr(parameter, "regularizer", None)
        penalty = copy.regularization if own is None else own
        if isinstance(penalty, regularizer.L1Decay | regularizer.L2Decay):
            slope = parameter.sign() if isinstance(penalty, regularizer.L1Decay) else parameter
            grad = grad + slope * penalty._coeff
        elif penalty is not None:
            raise GraphBreak(f"its optimiser has a {type(penalty).__name__} for weight decay")

        update: Update = ((), [], _sgd)
        if kind is optimizer.Adam:
            update = _adam(setting)
        elif kind is optimizer.AdamW:
            decays = copy._apply_decay_param_fun
            has_decay = decays is None or decays(parameter.name)
            update = _adam(setting, setting("weight_decay") if has_decay else None)
        elif kind is optimizer.RMSProp:
            update = _rmsprop(setting)
        elif kind is optimizer.Momentum:
            has_decay = own is None and setting("regularization_method") == "l2_decay"
            update = _momentum(setting, setting("regularization_coeff") if has_decay else None)
        names, numbers, rule = update
        accumulators = [copy._get_accumulator(name, parameter) for name in names]
        share = (getattr(parameter, "optimize_attr", None) or {}).get("learning_rate", 1.0)

        def lowered(weight: View, grad: View, rate: View, numbers: View, *held: View) -> None:
            each = [ops.reshape(numbers.slice(0, i, i + 1), []) for i in range(numbers.size)]
            rule(weight, grad, rate * each[0], *held, *each[1:])

        numbers = self._trace.numbers([share, *numbers])
        self._trace.step(lowered, [parameter, grad, rate, numbers, *accumulators])


def _clipped(clip: Any, parameters: list[Value], of: Callable[[Value], Gradient]) -> list[Value]:
    grads = [of(parameter).value() for parameter in parameters]
    chosen = [] if clip is None else [i for i, x in enumerate(parameters) if _needs_clip(x)]
    if not chosen:
        return grads
    if clip.__class__ is nn.ClipGradByValue:
        return [x.clip(clip.min, clip.max) if i in chosen else x for i, x in enumerate(grads)]  # type: ignore[union-attr]
    if clip.__class__ is nn.ClipGradByNorm:
        for i in chosen:
            grads[i] = grads[i] * _shrinkage([grads[i]], clip.clip_norm)
    elif clip.__class__ is nn.ClipGradByGlobalNorm:
        shrinkage = _shrinkage([grads[i] for i in chosen], clip.clip_norm)
        for i in chosen:
            grads[i] = grads[i] * shrinkage
            if parameters[i].shape:  # Paddle scales those in place
                of(parameters[i]).set(grads[i])
    else:
        raise GraphBreak(f"its optimiser clips with a {type(clip).__name__}")
    return grads


def _needs_clip(parameter: Value) -> bool:
    return getattr(parameter, "need_clip", True) is not False


def _shrinkage(grads: list[Value], limit: float) -> Value:
    return limit / global_norm(grads).clip(min=limit)
