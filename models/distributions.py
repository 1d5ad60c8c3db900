"""The distribution of a team's actions, from a policy's output.

An action has one column for each continuous value, and one for each group of choices, which holds
the index of the choice. Paddle's own ``Categorical.log_prob`` is wrong for logits.
"""

import math
from typing import Self

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional

from oarlock.backend import device
from oarlock.models.actions import ActionHead, gumbel, joined, split

_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


class Distribution:
    """A softmax over the allowed choices of each group, and a normal for each continuous value.

    ``output`` [batch, head.size] holds logits and means. ``log_std`` is shaped like it, or like one
    row, and is needed only if there are continuous columns. With ``squashed``, a continuous action
    is the tanh of its normal. Log-probabilities and entropies are [batch, agents].
    """

    def __init__(
        self,
        head: ActionHead,
        output: Tensor,
        log_std: Tensor | None = None,
        mask: Tensor | None = None,
        *,
        squashed: bool = False,
    ) -> None:
        self.head, self.mask, self.squashed = head, mask, squashed
        self.log_std: Tensor = log_std
        self.output = head.masked(output, mask)

    @classmethod
    def of_policy(cls, head: ActionHead, output: Tensor, mask: Tensor | None = None) -> Self:
        """From a ``PolicyValue`` model's output, in which any log standard deviations come last."""
        means, log_std = (output, None) if head.all_discrete else output.split(2, axis=1)
        return cls(head, means, log_std, mask)

    @property
    def log_probs(self) -> Tensor:
        """Each choice's log-prob, [batch, size]. Paddle's log_softmax is quadratic on a CPU."""
        if "_log_probs" not in vars(self):
            self._log_probs = self.head.by_span(self.output, lambda x: x - x.logsumexp(2, True))
        return self._log_probs

    def mode(self) -> Tensor:
        return self.head.by_span(self.output, lambda x: x.argmax(2).astype("float32"), self._bound)

    def sample(self, rng: np.random.Generator) -> Tensor:
        """Continuous values carry gradients, by reparameterisation."""
        output = self.output if self.head.all_discrete else self._perturbed(rng)[0]
        return self.head.by_span(
            output, lambda x: (x + gumbel(rng, x.shape)).argmax(2).astype("float32"), self._bound
        )

    def log_prob(self, actions: Tensor) -> Tensor:
        rows, terms = self.rows(actions), None
        if not self.head.all_discrete:
            normal = rows.clip(-1 + 1e-6, 1 - 1e-6).atanh() if self.squashed else rows
            terms = self._log_densities(normal, (normal - self.output) * (-self.log_std).exp())
        return self._by_agent(self.log_probs * rows if self.head.any_discrete else None, terms)

    def entropy(self) -> Tensor:
        """Ignores the tanh if ``squashed``. ``soft_sample`` estimates the squashed entropy."""
        spreads = None
        if not self.head.all_discrete:
            spreads = (self.log_std + (_LOG_ROOT_TAU + 0.5)).expand(self.output.shape)
        choices = -self.log_probs.exp() * self.log_probs if self.head.any_discrete else None
        return self._by_agent(choices, spreads)

    def log_barrier(self) -> Tensor:
        """Minus the mean log-probability of each group's allowed choices, [batch, agents].

        Unlike the entropy, it pulls hardest on the choices that are least likely.
        """
        allowed = paddle.ones_like(self.output) if self.mask is None else self.mask
        shares = self.head.by_span(
            allowed, lambda x: x / x.sum(2, keepdim=True).clip(min=1), lambda x: 0 * x
        )
        return -self.head.by_agent(shares * self.log_probs)

    def divergence_from(self, other: Self) -> Tensor:
        """KL(self || other), [batch, agents]. Both have the same mask."""
        choices = spreads = None
        if self.head.any_discrete:
            choices = self.log_probs.exp() * (self.log_probs - other.log_probs)
        if not self.head.all_discrete:
            wider, apart = self.log_std - other.log_std, self.output - other.output
            spreads = (
                0.5 * ((2 * wider).exp() + (apart * (-other.log_std).exp()).square() - 1) - wider
            )
        return self._by_agent(choices, spreads)

    def overshoot(self) -> Tensor:
        """The squared distances by which the means lie outside [-1, 1], [batch, agents]."""
        excess = self.head.by_span(self.output, lambda x: 0 * x, lambda x: x - x.clip(-1, 1))
        return self.head.by_agent(excess.square())

    def soft_sample(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Returns soft actions [batch, size] and their log-probability [batch, agents].

        Continuous columns hold a sample, and contribute its log-density. Discrete columns hold each
        choice's probability, and contribute the expected log-probability.
        """
        drawn = densities = shares = expected = None
        if not self.head.all_discrete:
            normal, noise = self._perturbed(rng)
            drawn, densities = self._bound(normal), self._log_densities(normal, noise)
        if self.head.any_discrete:
            shares = self.log_probs.exp()
            expected = shares * self.log_probs
        return self._columns(shares, drawn), self._by_agent(expected, densities)

    def rows(self, actions: Tensor) -> Tensor:
        """[batch, size], with each choice one-hot."""
        spans = self.head.spans
        width = sum(span.length for span in spans)
        if actions.ndim == 2 and actions.shape[1] == self.head.size != width:
            raise ValueError(
                f"A Distribution takes choices as indices, [batch, {width}], and these are one-hot "
                "rows. For those, use head.by_agent(policy.log_probs * rows)."
            )
        actions = actions.reshape([self.output.shape[0], width])
        if paddle.in_dynamic_mode():  # in a compiled method, one_hot checks the range
            _check_choices(self.head, actions.numpy())
        parts = zip(spans, split(actions, [span.length for span in spans]), strict=True)
        return joined(
            [functional.one_hot(x.astype("int64"), n).flatten(1) if n else x for (_, n), x in parts]
        )

    def _bound(self, normal: Tensor) -> Tensor:
        return normal.tanh() if self.squashed else normal

    def _perturbed(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Returns the output with Gaussian samples in place of its means, and the noise used."""
        noise = device.tensor(rng.standard_normal((*self.output.shape,), np.float32))
        if self.head.any_discrete:
            noise = noise * device.tensor(~self.head.discrete)
        return self.output + self.log_std.exp() * noise, noise

    def _log_densities(self, normal: Tensor, noise: Tensor) -> Tensor:
        terms = -0.5 * noise * noise - self.log_std - _LOG_ROOT_TAU
        if self.squashed:  # subtract log(1 - tanh^2), in a form that cannot overflow
            terms = terms - 2 * (math.log(2) - normal - functional.softplus(-2 * normal))
        return terms

    def _columns(self, discrete: Tensor | None, continuous: Tensor | None) -> Tensor:
        if discrete is None or continuous is None:
            columns = continuous if discrete is None else discrete
        else:
            sizes = [span.size for span in self.head.spans]
            pairs = zip(
                self.head.spans, split(discrete, sizes), split(continuous, sizes), strict=True
            )
            columns = joined([one if span.choices else other for span, one, other in pairs])
        return columns if self.mask is None else columns * self.mask

    def _by_agent(self, discrete: Tensor | None, continuous: Tensor | None) -> Tensor:
        return self.head.by_agent(self._columns(discrete, continuous))


def _check_choices(head: ActionHead, actions: np.ndarray) -> None:
    counts = np.array([span.choices for span in head.spans for _ in range(span.length)])
    taken, choices = actions[:, counts > 0], counts[counts > 0]
    if not ((taken >= 0) & (taken < choices) & (taken == taken // 1)).all():
        raise ValueError(f"An action is out of range: there are {choices.tolist()} choices.")
