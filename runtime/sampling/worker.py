"""Steps a batch of envs with an exploring agent."""

from typing import TYPE_CHECKING

import numpy as np

from oarlock.envs import EnvBatch
from oarlock.experience import Experience, mask_absent

if TYPE_CHECKING:
    from oarlock.agents import Agent


class Worker:
    def __init__(self, envs: EnvBatch, agent: "Agent", seed: int) -> None:
        self.envs, self.agent, self.copies = envs, agent, envs.copies
        self.obs = mask_absent(envs.team, envs.reset(seed))
        self.returns = np.zeros((envs.copies, len(envs.team)))  # of the episodes under way

    def collect(self, steps: int) -> tuple[list[Experience], list[np.ndarray]]:
        """``steps`` steps of every copy, and the returns [agents] of each episode that ended."""
        rollout, finished, team = [], [], self.envs.team
        for _ in range(steps):
            action, notes = self.agent.explore(self.obs)
            step = self.envs.step(action)
            if step.obs.alive is not None or step.final.alive is not None:
                obs, final = mask_absent(team, step.obs), mask_absent(team, step.final)
                step = step._replace(obs=obs, final=final)
            rollout.append(Experience(self.obs, action, step, notes))
            self.obs = step.obs
            self.returns += step.points
            if step.ended.any():
                finished.extend(self.returns[step.ended])
                self.returns[step.ended] = 0
                self.agent.end_episodes(step.ended)
        return rollout, finished
