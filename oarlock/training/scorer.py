"""Scores an agent during training, beside random play on the same episodes."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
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
from oarlock.errors import was_raised_in_env
from oarlock.runs.opponents import Opponents
from oarlock.runs.scoring import learning_sides, sampling_is_better, sampling_policy, score_of
from oarlock.sampling.evaluation import Episodes, play, standard_error
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.joint_policy import at_random, together, within
from oarlock.sampling.player import Act, Player, Wrapped
from oarlock.sampling.random_rewards import cancel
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
        # Agents that learn against each other take from each other, so their mean says nothing.
        if len(learning_sides(config, names)) < 2 and self._random is not None:
            learners = ~fixed_agents(names, config.fixed)
            own, random = (each.returns[:, learners] for each in (episodes, self._random))
            if not cancel(np.concatenate([own, random]), share=1e-9):
                score["random_return"] = float(random.mean())
                score["gain_standard_error"] = standard_error((own - random).mean(axis=1))
        return score

    @cached_property
    def _random(self) -> Episodes | None:
        """None if the env refuses a random action, which is no reason to stop training."""
        team = learning_team(self.envs.team, self.config.fixed)
        try:
            with self._seeded() if self.config.fixed else nullcontext():
                return self._play(at_random(team, seed_of(self.config, RANDOM_PLAY)))
        except Exception as error:
            if not was_raised_in_env(error):
                raise
            logging.getLogger("oarlock").warning("Random play cannot be scored: %r", error)
            return None

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        with device.seeded(seed := seed_of(self.config, EVALUATION)), global_seed(seed):
            yield

    def _played(self, sample: bool) -> Episodes:
        config, policy = self.config, Player(self.agent)
        with self._seeded() if sample or config.fixed else nullcontext():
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
