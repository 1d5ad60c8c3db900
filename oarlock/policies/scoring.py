"""Playing a stored run again: what ``oarlock.evaluate``, ``eval`` and ``video`` share."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from oarlock.backend import device as devices
from oarlock.config import Config
from oarlock.config.building_envs import env_code
from oarlock.config.fixed import is_self_play
from oarlock.config.sections import NO_ENV
from oarlock.data.layout import Layout
from oarlock.data.log import listed, words
from oarlock.envs import EnvBatch, Observation
from oarlock.envs.codec import Codec
from oarlock.envs.sides import matching
from oarlock.errors import InputError
from oarlock.policies.cross_play import Choice, joint_policy
from oarlock.policies.other_env import with_env_kwargs
from oarlock.policies.policy import choose_device
from oarlock.runs import trust as trusting
from oarlock.runs.opponents import unstacked_codec
from oarlock.runs.run import Run, code_folders, read_codec, require_same_team
from oarlock.runs.scoring import contest_sides, score_of, scored_sides, scoring_envs, trained_agents
from oarlock.runs.stored_config import read_config
from oarlock.runs.stored_policy import read_policy
from oarlock.sampling import evaluation
from oarlock.sampling.contest import adds_to_a_constant, contest_score, is_zero_sum, versus
from oarlock.sampling.joint_policy import at_random
from oarlock.sampling.player import Act, Wrapped
from oarlock.training.given_env import with_env_of


class Match(NamedTuple):
    config: Config
    act: Act
    envs: EnvBatch
    seed: int
    sampled: bool
    guests: np.ndarray | None = None  # [agents] bool: those that `--with` hands to other players

    def score(self) -> dict[str, Any]:
        """A zero-sum game is scored against random play, unless other players have joined."""
        config, envs, episodes = self.config, self.envs, self.play()
        if self.guests is not None:
            own = trained_agents(config, envs.team) & ~self.guests
            theirs = episodes.score(own, {}, self.sampled) if own.any() else {}
            added = {f"own_{key}": theirs[key] for key in ("return", "standard_error") if theirs}
            return score_of(episodes, config, self.sampled) | added
        may_be_contest = is_self_play(config.fixed) and adds_to_a_constant(episodes.returns)
        limits = config.eval.episodes, self.seed, config.eval.max_steps
        if not (may_be_contest and is_zero_sum(envs, *limits[1:])):
            return score_of(episodes, config, self.sampled)
        names, taken = envs.team.names, trained_agents(config, envs.team)
        sides, random = contest_sides(config, names), at_random(envs.team, self.seed)
        results = versus(self.act, random, envs, sides, taken, limits)
        return contest_score(results, taken, scored_sides(config, names), self.sampled)

    def play(self) -> evaluation.Episodes:
        keys = self.config.eval
        return evaluation.play(self.act, self.envs, keys.episodes, self.seed, keys.max_steps)


def evaluate(
    run: str | os.PathLike[str],
    episodes: int | None = None,
    *,
    seed: int = 0,
    best: bool = False,
    sample: bool | None = None,
    device: str = "auto",
    trust: bool = False,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Scores a run's policy, and returns what ``oarlock eval --json`` prints.

    ``episodes`` defaults to the run's ``eval.episodes``, and ``seed`` decides the episodes played.
    ``best``, ``sample`` and ``trust`` are as for ``load``. ``env`` is as for ``train``, and a run
    that was trained with it needs it again in another process. ``env_kwargs`` go over the run's
    ``env.kwargs``: a shared actor can so play in a team of another size.
    """
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
    stored = Run(run)
    config = with_env_of(stored, read_config(stored, trust, needs_env=False), env)
    trusting.require(stored, env_code(config, also_given=False), trust)
    config = with_eval_keys(config, episodes=episodes, sample=sample)
    choice = Choice(best, None if sample is None else config.eval.sample)
    read = partial(read_config, trusted=trust, needs_env=False)
    with (
        with_env_kwargs(stored, config, env_kwargs) as (stored, config),
        open_match(stored, config, int(seed), choice, device, read) as match,
    ):
        return match.score()


def with_eval_keys(config: Config, **given: Any) -> Config:
    """The config with its ``eval`` keys overridden and validated. None values are skipped."""
    keys = config.eval.model_dump() | {k: v for k, v in given.items() if v is not None}
    try:
        return config.model_copy(update={"eval": type(config.eval).model_validate(keys)})
    except ValidationError as error:
        fault = error.errors()[0]
        problem = fault["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
        raise InputError(f"{fault['loc'][0]}={fault['input']!r}: {problem}.") from None


@contextmanager
def open_match(
    run: Run,
    config: Config,
    seed: int,
    choice: Choice,
    device: str,
    read: Callable[[Run], Config],
    guests: Sequence[str] = (),
    render: bool = False,
) -> Iterator[Match]:
    """The run's players in envs of their own. ``joint_policy`` explains the other arguments."""
    with open_envs(run, config, seed, device, render) as envs:
        act = joint_policy(run, config, guests, read, choice, seed, unstacked_codec(envs))
        if config.env.id == NO_ENV:  # its actions were scaled by the data's bounds
            act = _for_other_actions(act, read_codec(run), envs.codec)
        sampled = read_policy(run.path, config, choice.sample, choice.best).sample
        taken = matching(envs.team.names, [each.partition("=")[0] for each in guests], "--with")
        yield Match(config, act, envs, seed, sampled, taken if guests else None)


@contextmanager
def open_envs(
    run: Run, config: Config, seed: int, device: str, render: bool = False
) -> Iterator[EnvBatch]:
    """The run's envs, with Paddle set up to play in them."""
    chosen = choose_device(run, config, device)
    with devices.configured(chosen, 1, config.kernels, config.compile), devices.seeded(seed):
        envs = scoring_envs(config, config.eval.episodes, code_folders(run), render)
        with closing(envs):
            team = envs.team
            if config.env.id == NO_ENV and len(trained := read_codec(run).team) == len(team):
                team = replace(team, names=trained.names, actions=trained.actions)
                _require_same_order(run, unstacked_codec(envs))
            require_same_team(run, config, team)
            yield envs


def _require_same_order(run: Run, codec: Codec) -> None:
    """For a run with no env, whose log's columns may have the names of this env's parts."""
    layouts = {"observations": Layout.of_observations(codec), "actions": Layout.of_actions(codec)}
    for field, parts in run._about.get("data", {}).get("columns", {}).items():
        logged, wanted = [*map(tuple, parts or ())], [*map(words, layouts[field].names)]
        if logged != wanted and sorted(logged) == sorted(wanted):
            raise InputError(
                f"The run's log has its {field} in another order than this env, which has "
                f"{listed(layouts[field].names)}. Train with env.id, or list the columns in that "
                f"order as data.{field}."
            )


def _for_other_actions(act: Act, trained: Codec, given: Codec) -> Act:
    """The same actions in the env's own units, as rows for its spaces."""
    theirs, ours = Layout.of_actions(trained), Layout.of_actions(given)
    if len(theirs.names) != len(ours.names):
        raise InputError(f"The run has {len(theirs.names)} actions, and the env {len(ours.names)}.")

    def converted(obs: Observation) -> np.ndarray:
        if obs.mask is not None and trained.team.actions != given.team.actions:
            raise InputError("The env has action masks, and other choices than the run's data.")
        return ours.rows(ours.nearest(theirs.values(act(obs))))

    return Wrapped(converted, act)
