"""From an actor's outputs to a team's actions: tanh if continuous, one-hot if discrete."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import paddle
from paddle import Tensor
from paddle.nn import functional

from oarlock.backend import device
from oarlock.backend.compiled import compiled
from oarlock.backend.opaque import Opaque
from oarlock.envs import ActionShape
from oarlock.envs.team import FORBIDDEN


@compiled
def _keep_largest(scores: np.ndarray, groups: np.ndarray) -> None:
    for row in range(len(scores)):
        for group in range(len(groups)):
            best, top = groups[group, 0], -np.inf
            for column in range(groups[group, 0], groups[group, 1]):
                if scores[row, column] > top:
                    best, top = column, scores[row, column]
                scores[row, column] = 0
            scores[row, best] = 1


class Span(NamedTuple):
    """Adjacent action columns of the same kind, which one tensor op can process together."""

    length: int  # the number of one-hot groups, or of continuous columns
    choices: int  # in each group; 0 for continuous columns

    @property
    def size(self) -> int:
        return self.length * (self.choices or 1)


def gumbel(rng: np.random.Generator, shape: Sequence[int]) -> Tensor:
    """Gumbel noise: the argmax of logits plus this noise is a sample from their softmax."""
    return -(-device.tensor(rng.random((*shape,), np.float32)).clip(min=1e-20).log()).log()


def _one_hot_of_largest(groups: Tensor) -> Tensor:
    return functional.one_hot(groups.argmax(2), groups.shape[2])


def split(x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    return x.split([*sizes], axis=1) if len(sizes) > 1 else [x]


def joined(parts: Sequence[Tensor]) -> Tensor:
    return paddle.concat([*parts], axis=1) if len(parts) > 1 else parts[0]


class ActionHead(Opaque):
    """Knows which columns of a joint action are continuous, and which form one-hot groups.

    A policy's output holds continuous actions in [-1, 1] and, for each group, logits. A mask is
    [batch, size]: a forbidden choice is never taken, and a forbidden column comes out as zero.
    """

    def __init__(self, actions: Sequence[ActionShape]) -> None:
        self.sizes = tuple(action.size for action in actions)
        self.size = sum(self.sizes)
        counts = [n for action in actions for n in (*[0] * action.continuous, *action.choices)]
        self.spans = tuple(Span(len([*run]), n) for n, run in groupby(counts))
        widths = np.maximum(counts, 1)
        self.owner = np.repeat(np.arange(len(actions)), self.sizes)  # [size] each column's agent
        self.discrete = np.repeat(np.array(counts, bool), widths)
        ends = np.column_stack([widths.cumsum() - widths, widths.cumsum()]).astype(np.int64)
        self.groups = ends[np.array(counts, bool)]  # [groups, 2] each group's start and stop
        self.any_discrete, self.all_discrete = any(counts), all(counts)
        for table in (self.owner, self.discrete):
            table.flags.writeable = False

    def __deepcopy__(self, memo: object) -> "ActionHead":
        """It is immutable, so copies share it."""
        return self

    def by_span(
        self,
        x: Tensor,
        groups: Callable[[Tensor], Tensor] = lambda x: x,
        continuous: Callable[[Tensor], Tensor] = lambda x: x,
    ) -> Tensor:
        """Applies one function to the groups, as [batch, groups, choices], and one to the rest."""
        parts = zip(self.spans, split(x, [span.size for span in self.spans]), strict=True)
        return joined(
            [
                groups(part.reshape([-1, *span])).flatten(1) if span.choices else continuous(part)
                for span, part in parts
            ]
        )

    def by_agent(self, x: Tensor) -> Tensor:
        """[batch, agents]: the sum of each agent's columns."""
        runs = [(len([*run]), size) for size, run in groupby(self.sizes)]
        parts = zip(runs, split(x, [count * size for count, size in runs]), strict=True)
        return joined([part.reshape([-1, *run]).sum(axis=2) for run, part in parts])

    def to_columns(self, x: Tensor) -> Tensor:
        """[batch, size]: each agent's value of ``x`` [batch, agents] in all of its columns."""
        runs = [(len([*run]), size) for size, run in groupby(self.sizes)]
        parts = zip(runs, split(x, [count for count, _ in runs]), strict=True)
        return joined([part.unsqueeze(2).expand([-1, *run]).flatten(1) for run, part in parts])

    def squash(self, logits: Tensor) -> Tensor:
        """Turns the last layer's output into the policy's, by tanh on the continuous columns."""
        return logits if self.all_discrete else self.by_span(logits, continuous=paddle.tanh)

    def masked(self, output: Tensor, mask: Tensor | None) -> Tensor:
        """Lowers the logits of masked choices so that they are never taken."""
        if mask is None or not self.any_discrete:
            return output
        return output + (1 - mask) * device.tensor(FORBIDDEN * self.discrete)

    def choose(self, output: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """The action that takes the largest allowed logit of each group."""
        action = output
        if self.any_discrete:
            action = np.array(output, np.float32, order="C")
            if mask is not None:
                action[np.logical_not(mask) & self.discrete] = -np.inf
            _keep_largest(action, self.groups)
        return action if mask is None else action * mask

    def best(self, output: Tensor, mask: Tensor | None = None) -> Tensor:
        """The tensor version of ``choose``. The discrete choices have no gradient."""
        action = self.by_span(self.masked(output, mask), _one_hot_of_largest)
        return action if mask is None else action * mask

    def sample(self, output: Tensor, mask: Tensor | None, rng: np.random.Generator) -> Tensor:
        """Samples a one-hot choice from each group's softmax. The choices have no gradient."""
        return self._with_gumbel_noise(output, mask, rng, _one_hot_of_largest)

    def relax(self, output: Tensor, mask: Tensor | None, rng: np.random.Generator) -> Tensor:
        """The differentiable form of ``sample``: Gumbel-softmax (Jang et al., 2017).

        Not straight-through: a critic's slope at a one-hot corner says little about the other
        corners, and on speaker_listener it often left the speaker with a single message.
        """
        return self._with_gumbel_noise(output, mask, rng, functional.softmax)

    def _with_gumbel_noise(
        self,
        output: Tensor,
        mask: Tensor | None,
        rng: np.random.Generator,
        pick: Callable[[Tensor], Tensor],
    ) -> Tensor:
        if self.any_discrete:
            output = self.by_span(
                self.masked(output, mask), lambda x: pick(x + gumbel(rng, x.shape))
            )
        return output if mask is None else output * mask
