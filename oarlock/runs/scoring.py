"""Scoring as a run's config asks: its envs, its sides, and whether its policy samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.backend.threads import core_count
from oarlock.config import Config, files
from oarlock.config.building_envs import build_envs
from oarlock.config.fixed import is_self_play
from oarlock.envs import EnvBatch, Team
from oarlock.envs.sides import are_alike, disjoint, fixed_agents, sides_of
from oarlock.sampling.contest import rivals
from oarlock.sampling.evaluation import Episodes, standard_error
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.player import Player

COPIES = 10
PAST_ALL_SCHEDULES = 10**15  # steps


def scoring_envs(
    config: Config, episodes: int, search: Sequence[Path], render: bool = False
) -> EnvBatch:
    """Separate envs for evaluation. Particle and grid tasks use their original package."""
    copies = 1 if render or config.env.single_instance else min(episodes, COPIES)
    threads = min(config.threads or 1, core_count())
    if config.eval.kwargs:
        kwargs = files.merge(config.model_dump(), {"env.kwargs": config.eval.kwargs})["env"]
        env = config.env.model_copy(update={"kwargs": kwargs["kwargs"]})
        config = config.model_copy(update={"env": env})
    with global_seed(config.seed):  # making them must not advance the global RNGs
        envs = build_envs(config, copies, search, threads=threads, reference=True, render=render)
    end_curriculum(config, envs)
    return envs


def end_curriculum(config: Config, envs: EnvBatch) -> None:
    """A score is of the task that ``env.schedule`` ends with, unless ``eval.kwargs`` says else."""
    if curriculum := config.curriculum():
        last = curriculum.at(PAST_ALL_SCHEDULES)
        envs.set_attributes({k: v for k, v in last.items() if k not in config.eval.kwargs})


def spare_agent(
    config: Config, team: Team, seed: np.random.SeedSequence, search: Sequence[Path]
) -> Any:
    """A new agent, which explores as training does at its end. It moves no global generator."""
    from oarlock.backend import device

    with device.seeded(0), global_seed(0):
        agent = config.new_agent(team, seed, search)
    agent.steps = PAST_ALL_SCHEDULES
    return agent


def sampling_policy(
    config: Config,
    team: Team,
    weights: Mapping[str, Any],
    seed: np.random.SeedSequence,
    search: Sequence[Path],
) -> Player:
    """A player with its own generators. It may use Paddle's too: run it in ``device.seeded``."""
    agent = spare_agent(config, team, seed, search)
    agent.set_weights(weights)
    return Player(agent, explore=True)


def trained_agents(config: Config, whole: Team) -> np.ndarray:
    """[agents] bool. One network that plays against its own past has learned every seat."""
    learners = ~fixed_agents(whole.names, config.fixed)
    swaps = whole.seats and config.turns == "shared" and is_self_play(config.fixed)
    return learners | bool(swaps and are_alike(whole))


def contest_sides(config: Config, names: Sequence[str]) -> list[np.ndarray]:
    return rivals(scored_sides(config, names), len(names))


def scored_sides(config: Config, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Each side's agents, [agents] bool."""
    given = config.eval.sides
    if not given:
        return sides_of(names)
    return dict(zip(given, disjoint(names, given.values(), "eval.sides"), strict=True))


def learning_sides(config: Config, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Each side that has a learning agent, as [learners] bool. Empty if there is only one side."""
    learns, sides = ~fixed_agents(names, config.fixed), scored_sides(config, names)
    return {k: own[learns] for k, own in sides.items() if len(sides) > 1 and own[learns].any()}


def score_of(episodes: Episodes, config: Config, sampled: bool = False) -> dict[str, Any]:
    """Scores the episodes per side, and over the learning agents."""
    learners = ~fixed_agents(episodes.names, config.fixed)
    return episodes.score(learners, scored_sides(config, episodes.names), sampled)


def sampling_is_better(config: Config, sampled: Episodes, greedy: Episodes) -> bool:
    """Whether sampling beats greedy play by over a paired standard error, for any learning side."""
    gains = (sampled.returns - greedy.returns)[:, ~fixed_agents(greedy.names, config.fixed)]
    sides = learning_sides(config, greedy.names).values() or [np.ones(gains.shape[1], bool)]
    by_side = (gains[:, own].mean(axis=1) for own in sides)
    return any(gain.mean() > (standard_error(gain) or 0) for gain in by_side)
