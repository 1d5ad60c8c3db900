"""Learning from a replay, while inferring the agents' policies from its latest rows."""

from typing import Any

import numpy as np

from oarlock.learners.replay import ReplayLearner


class InferringLearner(ReplayLearner):
    """Before each update, the algorithm's ``infer`` takes one step on the latest batch of rows."""

    _declared_state = ""

    def _learn(self) -> dict[str, float]:
        agent: Any = self.agent
        replay = self.replay
        ages = np.arange(self.batch_size) % len(replay)  # repeats keep the batch's shape
        rows = replay._rows((replay.added - 1 - ages) % replay.capacity)
        mask = rows.get("mask")
        obs = agent._inputs(rows["obs"], agent._present(mask))
        loss = agent.call(agent.alg.infer, obs, rows["action"], mask)
        return super()._learn() | {"inference_loss": loss.item()}
