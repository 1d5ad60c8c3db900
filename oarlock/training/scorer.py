"""Scores an agent during training, beside random play on the same episodes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.agents import Agent
from oarlock.backend import device
from oarlock.config import Config
from oarlock.envs import EnvBatch, Observation
from oarlock.envs.sides import fixed_agents, learning_team
from oarlock.runs.opponents import Opponents
from oarlock.runs.scoring import learning_sides, sampling_is_better, sampling_policy, score_of
from oarlock.sampling.evaluation import Episodes, play, standard_error
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.joint_policy import at_random, together, within
from oarlock.sampling.player import Act, Player, Wrapped
from oarlock.training.signals import StopRequest
from oarlock.training.streams import EVALUATION, OPPONENTS, RANDOM_PLAY, SAMPLING, seed_of, stream


@dataclass
class Scorer:
    agent: Agent
    envs: EnvBatch
    opponents: Opponents
    config: Config
    search: Sequence[Path]
    stop: StopRequest

    def __call__(self) -> dict[str, Any]:
        """By default a stochastic policy also samples, and that counts if it is clearly better."""
        config, names = self.config, self.envs.team.names
        sample = bool(config.eval.sample)
        episodes = self._played(sample)
        if config.eval.sample is None and config.stochastic:
            sampled = self._played(True)
            sample = sampling_is_better(config, sampled, episodes)
            episodes = sampled if sample else episodes
        score = score_of(episodes, config, sample)
        if len(learning_sides(config, names)) < 2:  # sides that learn take from each other
            learners = ~fixed_agents(names, config.fixed)
            own, random = (x.returns[:, learners].mean(axis=1) for x in (episodes, self._random))
            score["random_return"] = float(random.mean())
            score["gain_standard_error"] = standard_error(own - random)
        return score

    @cached_property
    def _random(self) -> Episodes:
        team = learning_team(self.envs.team, self.config.fixed)
        with device.seeded(seed := seed_of(self.config, EVALUATION)), global_seed(seed):
            return self._play(at_random(team, seed_of(self.config, RANDOM_PLAY)))

    def _played(self, sample: bool) -> Episodes:
        config, policy = self.config, Player(self.agent)
        with ExitStack() as stack:
            if sample or config.fixed:
                stack.enter_context(device.seeded(seed := seed_of(config, EVALUATION)))
                stack.enter_context(global_seed(seed))
            if sample:
                team, own = learning_team(self.envs.team, config.fixed), stream(config, SAMPLING)
                policy = sampling_policy(config, team, self.agent.get_weights(), own, self.search)
            return self._play(policy)

    def _play(self, policy: Act) -> Episodes:
        config, whole = self.config, self.envs.team
        learners = within(whole, learning_team(whole, config.fixed), policy)
        fixed = self.opponents.parts(np.random.default_rng(stream(config, OPPONENTS)))
        everyone = together(whole, [(np.ones(len(whole), bool), learners), *fixed])

        def act(obs: Observation) -> np.ndarray:
            self.stop.check()
            return everyone(obs)

        limits = config.eval.episodes, seed_of(config, EVALUATION), config.eval.max_steps
        return play(Wrapped(act, everyone), self.envs, *limits)
