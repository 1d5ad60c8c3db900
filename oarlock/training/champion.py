"""Measures a run in a zero-sum game against its own past, and keeps track of its best policy."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from oarlock.sampling.contest import Results
from oarlock.sampling.evaluation import standard_error
from oarlock.sampling.player import Act
from oarlock.sampling.pool import Past, Pool, Weighted

KEPT = 8  # earlier policies
STANDARD_ERRORS = 2  # by which a result is clear


class Champion:
    """The newest policy is the best, unless it is clearly worse than the best so far.

    That is so if it loses to that one; or if, where a game is only won, drawn or lost, it loses to
    random play more often. ``new_agent`` makes an agent from a number that decides its draws.
    ``of_agent`` makes it a player that explores, or else all games of a pairing could be the same.
    """

    def __init__(
        self, new_agent: Callable[[int], Weighted], of_agent: Callable[[Any], Act]
    ) -> None:
        self._past = Past(new_agent, KEPT, 1)
        self._best = Past(lambda _: new_agent(KEPT), 1, 1)
        self._newest = Past(lambda _: new_agent(KEPT + 1), 1, 1)
        self._of_agent, self._losses = of_agent, 1.0

    def challenge(
        self,
        weights: Mapping[str, np.ndarray],
        as_scored: Act,
        step: int,
        against_random: Results,
        meet: Callable[[Act, Act], Results],
        everyone: np.ndarray,
    ) -> dict[str, Any]:
        """Entries for the score. ``as_scored`` is the policy that has these ``weights``."""
        self._newest.add(weights, step)
        newest = self._newest.agents[0]
        score, is_best = {}, True
        lost = against_random.outcomes < 0
        if self._past.steps:
            pool = Pool(everyone, [], np.random.default_rng(step), self._past, self._of_agent)
            score["against_past"] = meet(as_scored, pool).counts()
            # A seat may be worth more than another, so the best also plays itself.
            best = partial(self._of_agent, self._best.agents[0])
            gain = meet(self._of_agent(newest), best()).returns - meet(best(), best()).returns
            is_best = gain.mean() >= -STANDARD_ERRORS * (standard_error(gain) or 0)
            if len(np.unique(against_random.returns)) <= 3:
                pooled = (lost.mean() + self._losses) / 2
                error = np.sqrt(2 * pooled * (1 - pooled) / len(lost))
                is_best &= lost.mean() <= self._losses + STANDARD_ERRORS * error
        if is_best:
            self._best.add(weights, step)
            self._losses = float(lost.mean())
        self._past.add(weights, step)
        return score | {"best_step": self._best.steps[0]}

    def state_dict(self) -> dict[str, Any]:
        kept = [each.state_dict() for each in (self._past, self._best, self._newest)]
        return {"policies": kept, "losses": self._losses}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for each, saved in zip(
            (self._past, self._best, self._newest), state["policies"], strict=True
        ):
            each.load_state_dict(saved)
        self._losses = state["losses"]
