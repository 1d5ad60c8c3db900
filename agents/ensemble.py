"""Policy ensembles: section 4.3 of Lowe et al. 2017."""

from typing import Any

import numpy as np

from oarlock.agents.ddpg import MADDPGAgent
from oarlock.algorithms import MADDPG
from oarlock.envs import Observation
from oarlock.sampling.player import Notes
from oarlock.state import Names

UNDRAWN = -1


class EnsembleAgent(MADDPGAgent):
    """Drives a model with an ``ensemble``: in each episode, each side draws one sub-policy.

    A row of the replay notes which were playing, and trains only those, so that each has a replay
    of its own. ``predict`` draws nothing, and plays the first.
    """

    saved_fields: Names = ("playing",)
    replayed_notes = ("sub_policy",)

    def __init__(self, algorithm: MADDPG, **options: Any) -> None:
        super().__init__(algorithm, **options)
        self.playing = np.zeros((0, 0), np.int64)  # [copies, sides]

    def acting_inputs(self, obs: Observation, explore: bool) -> np.ndarray:
        inputs, model = super().acting_inputs(obs, explore), self.alg.model
        if not explore:
            return inputs
        if self.playing.shape != (shape := (len(inputs), len(model.side_columns))):
            self.playing = np.full(shape, UNDRAWN)
        new = self.playing == UNDRAWN
        self.playing[new] = self.rng.integers(model.ensemble, size=np.count_nonzero(new))
        return self._marked(inputs, self.playing)

    def explore(self, obs: Observation) -> tuple[np.ndarray, Notes]:
        return self.sample(obs.values, obs.mask), {"sub_policy": self.playing.copy()}

    def end_episodes(self, ended: np.ndarray | None = None) -> None:
        super().end_episodes(ended)
        if self.playing.size:
            self.playing[slice(None) if ended is None else np.asarray(ended, bool)] = UNDRAWN

    def model_batch(self, rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        rows = super().model_batch(rows)
        played = rows.pop("sub_policy")
        return rows | {name: self._marked(rows[name], played) for name in ("obs", "next_obs")}

    def _marked(self, rows: np.ndarray, played: np.ndarray) -> np.ndarray:
        """``rows``, followed by a flag for each sub-policy and side."""
        flags = played[:, None] == np.arange(self.alg.model.ensemble)[:, None]
        return np.hstack([rows, flags.reshape(len(rows), -1)], dtype=np.float32)
