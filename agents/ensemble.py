"""Policy ensembles: section 4.3 of Lowe et al. 2017."""

from typing import Any

import numpy as np

from oarlock.agents.ddpg import MADDPGAgent
from oarlock.envs import Observation

UNDRAWN = -1


class EnsembleAgent(MADDPGAgent):
    """Drives a model with an ``ensemble``: in each episode, each side draws one sub-policy.

    A row of the replay notes which were playing, and trains only those, so that each has a replay
    of its own. ``predict`` draws nothing, and plays the first.
    """

    _declared_state = "playing"
    replayed_notes = ("sub_policy",)

    def __init__(self, algorithm: Any, **options: Any) -> None:
        super().__init__(algorithm, **options)
        self.playing = np.zeros((0, 0), np.int64)  # [copies, sides]
        self._is_sampling = False

    def sample(self, obs: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        model = self.alg.model
        shape = (len(np.atleast_2d(obs)), len(model.side_columns))
        if self.playing.shape != shape:
            self.playing = np.full(shape, UNDRAWN)
        new = self.playing == UNDRAWN
        self.playing[new] = self.rng.integers(model.ensemble, size=np.count_nonzero(new))
        self._is_sampling = True
        try:
            return super().sample(obs, mask)
        finally:
            self._is_sampling = False

    def explore(self, obs: Observation) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return self.sample(obs.values, obs.mask), {"sub_policy": self.playing.copy()}

    def end_episodes(self, ended: np.ndarray | None = None) -> None:
        super().end_episodes(ended)
        if self.playing.size:
            self.playing[slice(None) if ended is None else np.asarray(ended, bool)] = UNDRAWN

    def _inputs(
        self, obs: np.ndarray, present: np.ndarray | None = None, state: np.ndarray | None = None
    ) -> np.ndarray:
        rows = super()._inputs(obs, present, state)
        return self._marked(rows, self.playing) if self._is_sampling else rows

    def _prepared(
        self, obs: np.ndarray, next_obs: np.ndarray, optional: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
        obs, next_obs, given = super()._prepared(obs, next_obs, optional)
        played = given.pop("sub_policy")
        return self._marked(obs, played), self._marked(next_obs, played), given

    def _marked(self, rows: np.ndarray, played: np.ndarray) -> np.ndarray:
        """``rows``, followed by a flag for each sub-policy and side."""
        flags = played[:, None] == np.arange(self.alg.model.ensemble)[:, None]
        return np.hstack([rows, flags.reshape(len(rows), -1)], dtype=np.float32)
