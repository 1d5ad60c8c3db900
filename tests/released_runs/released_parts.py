"""What 0.1.0's manual promises an algorithm of your own, beyond what SAC uses. Never edit it."""

from collections import deque

import numpy as np
import paddle

import oarlock
from oarlock.agents import Agent, Learner, ReplayLearner
from oarlock.algorithms import Algorithm
from oarlock.config import Config, ScheduleSpec
from oarlock.models import Model
from oarlock.replay import PrioritisedReplayBuffer
from oarlock.state import Stateful


class Net(Model):
    def __init__(self, team):
        super().__init__()
        self.layer = paddle.nn.Linear(team.obs_size, team.action_size)


class Shrink(Algorithm):
    def __init__(self, model):
        super().__init__(model)
        self.optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())

    def predict(self, obs):
        return self.model.layer(obs).tanh()

    def learn(self, obs):
        self.predict(obs).square().mean().backward()
        self.optimizer.step()
        self.optimizer.clear_grad()


class Noting(Agent):
    def sample(self, obs, mask=None):
        return self.predict(obs, mask)

    def explore(self, obs):
        return self.sample(obs.values, obs.mask), {"steps": np.full(len(obs.values), self.steps)}

    def learn(self, **rows):
        self.alg.learn(oarlock.tensor(rows["obs"]))
        return {"weighted": float("weight" in rows), "td_error": np.ones(len(rows["obs"]))}


class Tally(Stateful):
    def __init__(self, seed):
        self.seen, self.name, self.rng = 0, "tally", np.random.default_rng(seed)
        self.kept = {"recent": deque(maxlen=2), "pair": (np.zeros(2), [paddle.zeros([1])])}


class Counting(Learner):
    not_saved = ("rate",)

    def __init__(self, agent, rate, seed):
        super().__init__(agent, rollout_steps=3)
        self.rate, self.tally = rate, Tally(seed)

    def update(self, rollout):
        assert len(rollout) == self.rollout_steps
        for obs, action, step, _ in rollout:
            assert len(obs.values) == len(action) == len(step.reward)
            self.tally.seen += len(action)
        self.agent.alg.learn(self.agent.obs_tensor(rollout[0].obs.values))
        self.updates += 1
        noted, rate = rollout[0].notes["steps"][0], self.rate(self.agent.steps)
        return [{"noted": float(noted), "rate": rate, "seen": self.tally.seen}]


class Keys(Config):
    may_change = ("rate",)

    rate: ScheduleSpec = 1.0
    prioritised: bool = False

    def build_agent(self, team, seed, search=()):
        return Noting(Shrink(Net(team)))

    def build_learner(self, agent, team, seed):
        if self.prioritised:
            replay = PrioritisedReplayBuffer(16, seed=seed)
            return ReplayLearner(agent, replay, batch_size=4, warmup_steps=8)
        return Counting(agent, self.schedule(self.rate), seed)
