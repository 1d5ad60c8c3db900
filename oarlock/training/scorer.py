"""Scores an agent during training, beside random play on the same episodes."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.agents import Agent
from oarlock.backend import device
from oarlock.config import Config
from oarlock.config.fixed import has_past, is_self_play
from oarlock.envs import EnvBatch, Observation
from oarlock.envs.sides import fixed_agents
from oarlock.errors import was_raised_in_env
from oarlock.runs.opponents import Opponents
from oarlock.runs.scoring import (
    contest_sides,
    learning_sides,
    sampling_is_better,
    sampling_policy,
    score_of,
    scored_sides,
    spare_agent,
    trained_agents,
)
from oarlock.sampling.contest import Results, adds_to_a_constant, contest_score, is_zero_sum, versus
from oarlock.sampling.evaluation import Episodes, play, standard_error
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.joint_policy import at_random, in_whole_team, stand_in, together
from oarlock.sampling.player import Act, Player, Wrapped
from oarlock.sampling.pool import Past, SelfPlay
from oarlock.sampling.random_rewards import cancel, differ
from oarlock.training.champion import Champion
from oarlock.training.streams import EVALUATION, OPPONENTS, RANDOM_PLAY, SAMPLING, seed_of, stream


@dataclass
class Scorer:
    agent: Agent
    envs: EnvBatch
    opponents: Opponents
    config: Config
    search: Sequence[Path]
    check_stop: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self._team = self.config.agent_team(self.envs.team)
        self._limits = (
            self.config.eval.episodes,
            seed_of(self.config, EVALUATION),
            self.config.eval.max_steps,
        )
        self._is_contest: bool | None = None  # not known until the first evaluation
        self._champion = Champion(self._spare_agent, partial(self._as_anyone, explore=True))

    def state_dict(self) -> dict[str, Any]:
        return {"champion": self._champion.state_dict()} if self._is_contest else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "champion" in state:
            self._is_contest = True
            self._champion.load_state_dict(state["champion"])

    def __call__(self, step: int) -> dict[str, Any]:
        """By default a stochastic policy also samples, and that counts if it is clearly better."""
        config, names = self.config, self.envs.team.names
        sample = bool(config.eval.sample)
        if self._is_contest:
            return self._in_contest(step)
        episodes = self._played(sample)
        if self._is_contest is None:
            may_be = is_self_play(config.fixed) and adds_to_a_constant(episodes.returns)
            self._is_contest = may_be and is_zero_sum(self.envs, *self._limits[1:])
            if self._is_contest:
                return self._in_contest(step)
        if config.eval.sample is None and config.stochastic:
            sampled = self._played(True)
            sample = sampling_is_better(config, sampled, episodes)
            episodes = sampled if sample else episodes
        score = score_of(episodes, config, sample)
        # Agents that learn against each other take from each other, so their mean says nothing.
        # Roles with different names may still be one team, which equal returns show.
        learners = ~fixed_agents(names, config.fixed)
        has_one_side = len(learning_sides(config, names)) < 2
        may_be_a_team = has_one_side or not differ(episodes.returns[:, learners]).any()
        if may_be_a_team and self._random is not None:
            own, random = (each.returns[:, learners] for each in (episodes, self._random))
            is_a_team = has_one_side or not differ(random).any()  # rivals may tie as well
            if is_a_team and not cancel(np.concatenate([own, random]), share=1e-9):
                score["random_return"] = float(random.mean())
                score["gain_standard_error"] = standard_error((own - random).mean(axis=1))
        return score

    def _in_contest(self, step: int) -> dict[str, Any]:
        """A stochastic policy samples by default, since a player that never varies is exploited."""
        config, whole, weights = self.config, self.envs.team, self.agent.get_weights()
        sample = config.stochastic if config.eval.sample is None else config.eval.sample
        sides, taken = contest_sides(config, whole.names), trained_agents(config, whole)

        def meet(own: Act, other: Act) -> Results:
            return versus(own, other, self.envs, sides, taken, self._limits, self._stoppable)

        def random(key: int) -> Act:
            return at_random(whole, seed_of(config, RANDOM_PLAY, key))

        with self._seeded():
            own = in_whole_team(whole, self._team, self._player(sample))
            results, chance = meet(own, random(0)), meet(random(1), random(0))
            everyone = np.ones(len(whole), bool)
            past = self._champion.challenge(weights, own, step, results, meet, everyone)
        score = contest_score(results, taken, scored_sides(config, whole.names), sample) | past
        score["random_return"] = float(chance.episodes.returns[:, taken].mean())
        return score | {"gain_standard_error": standard_error(results.returns - chance.returns)}

    def _spare_agent(self, number: int) -> Any:
        return spare_agent(
            self.config, self._team, stream(self.config, OPPONENTS, number), self.search
        )

    def _as_anyone(self, agent: Any, explore: bool) -> Act:
        return stand_in(
            self.envs.team, self._team, np.ones(len(self.envs.team), bool), agent, explore
        )

    @cached_property
    def _random(self) -> Episodes | None:
        """None if the env refuses a random action, which is no reason to stop training."""
        whole, seed = self.envs.team, seed_of(self.config, RANDOM_PLAY)
        team = whole if whole.seats else self._team
        try:
            with self._seeded() if self.config.fixed else nullcontext():
                return self._play(in_whole_team(whole, team, at_random(team, seed)), None)
        except Exception as error:
            if not was_raised_in_env(error):
                raise
            logging.getLogger("oarlock").warning("Random play cannot be scored: %r", error)
            return None

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        with device.seeded(seed := seed_of(self.config, EVALUATION)), global_seed(seed):
            yield

    def _player(self, sample: bool) -> Player:
        if not sample:
            return Player(self.agent)
        weights, seed = self.agent.get_weights(), stream(self.config, SAMPLING)
        return sampling_policy(self.config, self._team, weights, seed, self.search)

    def _played(self, sample: bool) -> Episodes:
        """Here the policy itself plays for ``past``."""
        config, own = self.config, None
        with self._seeded() if sample or config.fixed else nullcontext():
            if has_past(config.fixed):
                own = SelfPlay(self._team, Past(self._spare_agent, 1, 1), sample)
                own.past.add(self.agent.get_weights(), 0)
            return self._play(in_whole_team(self.envs.team, self._team, self._player(sample)), own)

    def _play(self, learners: Act, own: SelfPlay | None) -> Episodes:
        whole, rng = self.envs.team, np.random.default_rng(stream(self.config, OPPONENTS))
        parts = [(np.ones(len(whole), bool), learners), *self.opponents.parts(rng, own)]
        return play(self._stoppable(together(whole, parts)), self.envs, *self._limits)

    def _stoppable(self, everyone: Act) -> Act:
        def act(obs: Observation) -> np.ndarray:
            self.check_stop()
            return everyone(obs)

        return Wrapped(act, everyone)
