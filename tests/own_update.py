"""An algorithm of a user's own, whose update is compiled."""

import oarlock
from oarlock.algorithms import DQN
from oarlock.recipes.dqn import DQNConfig


class CountingDQN(DQN):
    @oarlock.compile
    def update(self, batch):
        self.optimizer.learning_rate = 0.01 / (1 + self.optimizer.steps)
        return super().update(batch) | {"reward": batch.reward.mean()}


class Config(DQNConfig):
    def build_algorithm(self, model, team, seed):
        return CountingDQN(model, **self.algorithm_options())
