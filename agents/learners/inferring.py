"""Learning from a replay, while inferring the agents' policies from its latest rows."""

import numpy as np

from oarlock.agents.exploring import ExploringAgent
from oarlock.agents.learners.replay import ReplayLearner


class InferringLearner(ReplayLearner):
    """Before each update, the algorithm's ``infer`` takes one step on the latest batch of rows."""

    agent: ExploringAgent

    def learn_once(self) -> dict[str, float]:
        agent, replay = self.agent, self.replay
        ages = np.arange(self.batch_size) % len(replay)  # repeats keep the batch's shape
        rows = replay.rows_at((replay.added - 1 - ages) % replay.capacity)
        mask = rows.get("mask")
        obs = agent.inputs(rows["obs"], agent.alive_in(mask))
        loss = agent.call(agent.alg.infer, obs, rows["action"], mask)
        return super().learn_once() | {"inference_loss": loss.item()}
