"""What a batch of envs gives: observations, and the outcome of a step."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np


class Observation(NamedTuple):
    """What every agent of every copy sees. An absent agent's columns are zero."""

    values: np.ndarray  # [copies, team.obs_size] of team.obs_dtype, agents side by side
    alive: np.ndarray | None = None  # [copies, agents] bool; None: everyone is present
    mask: np.ndarray | None = None  # [copies, team.action_size] bool; None: anything is allowed
    state: np.ndarray | None = None  # [copies, team.state_size]: the global state, for critics


class Step(NamedTuple):
    """The outcome of one step of every copy. A copy whose episode ended is already reset."""

    obs: Observation  # what to act on next: a new episode's first observation where `ended`
    reward: np.ndarray  # [copies, agents] float32: an absent agent may be paid too
    terminated: np.ndarray  # [copies, agents] bool: a terminal state; false at a time limit
    ended: np.ndarray  # [copies] bool: the episode is over for all agents, for whatever reason
    final: Observation  # what the action led to, before any reset: bootstrap from this
    score: np.ndarray | None = None  # [copies, agents] the reward to report, if not `reward`
    measures: dict[str, np.ndarray] | None = None  # each [copies]; evaluation sums per episode

    @property
    def points(self) -> np.ndarray:
        """[copies, agents] what this step adds to the reported return."""
        return self.reward if self.score is None else self.score


def filled_in(parts: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """The parts, with all ones for each None, as ``alive`` and ``mask`` mean it. [] if all are."""
    like = next((x for x in parts if x is not None), None)
    return [] if like is None else [np.ones_like(like) if x is None else x for x in parts]


def concatenated(batches: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """One batch from several. A field that a batch lacks is all ones there, as in a replay."""
    examples = {name: x for rows in batches for name, x in rows.items()}

    def part(rows: Mapping[str, np.ndarray], name: str) -> np.ndarray:
        if name in rows:
            return rows[name]
        return np.ones((len(rows["obs"]), *examples[name].shape[1:]), examples[name].dtype)

    return {name: np.concatenate([part(rows, name) for rows in batches]) for name in examples}
