"""Acting and learning from NumPy, for IMPALA."""

from typing import Any, NamedTuple

import numpy as np

from oarlock.agents.a2c import A2CAgent, Rows, _of_sequences
from oarlock.backend import device
from oarlock.models.distributions import Distribution


class IMPALALosses(NamedTuple):
    total_loss: float
    policy_loss: float
    value_loss: float
    entropy: float
    kl: float


class IMPALAAgent(A2CAgent):
    """Drives an IMPALA. ``explore`` notes the ``log_probs`` that ``learn`` needs.

    The options are A2CAgent's.
    """

    _declared_state = ""
    _losses = IMPALALosses

    def learn(  # type: ignore[override]
        self, obs: np.ndarray, *, rewards: np.ndarray, **others: np.ndarray
    ) -> IMPALALosses:
        """Learns from a rollout, given by the names and in the shapes of ``IMPALA.learn``.

        With ``memory`` [sequences, size], the rows are one whole sequence after another, and so
        are ``rewards``.
        """
        rows = {
            name: np.asarray(x) for name, x in {"obs": obs, "rewards": rewards, **others}.items()
        }
        losses: Any = self._learn(rows)
        self._observe(obs, self._present(others.get("alive")), others.get("state"))
        return losses

    def _notes(self, policy: Distribution, actions: Any) -> dict[str, Any]:
        return {"actions": actions, "log_probs": policy.log_prob(device.tensor(actions))}

    def _learn(self, rows: Rows) -> Any:
        if "memory" in rows:
            count = len(rows["memory"])
            rows = _of_sequences(rows, np.arange(count))
            rows["rewards"] = rows["rewards"].reshape(len(rows["obs"]) // count, count, -1)
        return self._update(rows)
