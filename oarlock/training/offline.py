"""What a run that learns from data alone has in place of a worker, and of a score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.agents import Agent
from oarlock.data.dataset import Dataset
from oarlock.models import ActionHead
from oarlock.sampling.experience import Experience

MOST_ROWS = 20_000  # in a held-out error
ROWS_AT_ONCE = 250
NO_SCORE = (
    "With no env, this run has no true score. Its held-out error says only how far its actions are "
    "from the logged ones: 0 is the same, and 1 is as far as the log's usual action is."
)


class NoWorker:
    """Plays no steps."""

    copies = 1
    check_stop: Callable[[], None]

    def collect(self, steps: int) -> tuple[list[Experience], list[np.ndarray]]:
        return [], []

    def pause(self) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        return {}

    def resume(self, state: dict[str, Any], seed: int) -> None:
        pass


def held_out_error(agent: Agent, data: Dataset) -> float:
    """The squared distance from the held-out actions, over that of the best constant action.

    For a choice, that is how often it differs, over how often the commonest choice does.
    """
    head, rows = ActionHead(data.team.actions), data.held_out
    rows = rows[:: -(-len(rows) // MOST_ROWS)]
    parts = np.array_split(rows, -(-len(rows) // ROWS_AT_ONCE))
    logged, error, present = data.actions(rows), 0.0, []
    for at in parts:
        obs = data.observed(at)
        taken = head.choose(agent.exploit(obs), obs.mask)
        error += np.square(taken - data.actions(at), dtype=np.float64).sum()
        present.append(
            np.ones(taken.shape, bool) if obs.alive is None else obs.alive[:, head.owner]
        )
    counted = np.concatenate(present)
    usual = head.choose(logged.sum(axis=0, keepdims=True) / counted.sum(axis=0).clip(1))
    spread = np.square((usual - logged) * counted, dtype=np.float64).sum()
    return float(error / (spread or len(rows)))
