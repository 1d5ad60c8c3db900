"""Scores a policy over whole episodes."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oarlock.backend.threads import core_count
from oarlock.config.schema import Config
from oarlock.envs import EnvBatch, Team
from oarlock.envs.sides import disjoint, fixed_agents, sides_of
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.making import build_envs
from oarlock.sampling.player import Act, Player, start_episodes

if TYPE_CHECKING:
    from oarlock.agents import Agent

COPIES = 10
MAX_EPISODE_STEPS = 10_000  # unless the env declares a longer limit
PAST_ALL_SCHEDULES = 10**15  # steps


def scoring_envs(
    config: Config, episodes: int, search: Sequence[Path], render: bool = False
) -> EnvBatch:
    """Envs of their own for evaluation; for a particle task, mpe2 itself."""
    copies = 1 if render or config.env.single_instance else min(episodes, COPIES)
    threads = min(config.threads or 1, core_count())
    with global_seed(config.seed):  # making them must not move the run's generators
        return build_envs(config, copies, search, threads=threads, reference=True, render=render)


def sampling_policy(
    config: Config,
    team: Team,
    weights: Mapping[str, Any],
    seed: np.random.SeedSequence,
    search: Sequence[Path],
) -> Player:
    """Draws actions as training does at its end, by a new agent with generators of its own.

    An agent may also draw from Paddle's: build and play it within ``device.seeded``.
    """
    agent: Agent = config.new_agent(team, seed, search)
    agent.set_weights(weights)
    agent.steps = PAST_ALL_SCHEDULES
    return Player(agent, explore=True)


def scored_sides(config: Config, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Each side's agents, [agents] bool."""
    given = config.eval.sides
    if not given:
        return sides_of(names)
    return dict(zip(given, disjoint(names, given.values(), "eval.sides"), strict=True))


def learning_sides(config: Config, names: Sequence[str]) -> dict[str, np.ndarray]:
    """In a contest, each side on which somebody learns, among those that do: [learners] bool."""
    learns, sides = ~fixed_agents(names, config.fixed), scored_sides(config, names)
    return {k: own[learns] for k, own in sides.items() if len(sides) > 1 and own[learns].any()}


def per_side(sides: Mapping[str, np.ndarray], returns: np.ndarray) -> dict[str, float]:
    """The mean of ``returns`` [..., agents] for each side."""
    return {side: float(returns[..., own].mean()) for side, own in sides.items()}


def standard_error(samples: np.ndarray) -> float | None:
    return float(samples.std(ddof=1) / len(samples) ** 0.5) if len(samples) > 1 else None


class Episodes(NamedTuple):
    names: Sequence[str]
    returns: np.ndarray  # [episodes, agents], in the same order whoever plays
    lengths: list[int]
    measures: dict[str, float]  # means over episodes

    def score(self, config: Config | None = None, sampled: bool = False) -> dict[str, Any]:
        """What ``evaluate`` gives; for a run, by its sides and over the agents that learn."""
        names, returns = self.names, self.returns
        counted = returns[:, ~fixed_agents(names, config.fixed if config else ())]
        by_episode = counted.mean(axis=1)
        sides = scored_sides(config, names) if config else sides_of(names)
        return {
            "return": float(by_episode.mean()),
            "team_return": float(counted.sum(axis=1).mean()),
            "standard_error": standard_error(by_episode),
            "per_agent": dict(zip(names, returns.mean(axis=0).tolist(), strict=True)),
            "per_side": per_side(sides, returns) if len(sides) > 1 else {},
            "episodes": len(returns),
            "episode_length": float(np.mean(self.lengths)),
            "measures": self.measures,
            "sampled": sampled,
        }


def sampling_is_better(config: Config, sampled: Episodes, greedy: Episodes) -> bool:
    """Whether a side that learns gains more than a standard error by it, on the same episodes."""
    gains = (sampled.returns - greedy.returns)[:, ~fixed_agents(greedy.names, config.fixed)]
    sides = learning_sides(config, greedy.names).values() or [np.ones(gains.shape[1], bool)]
    by_side = (gains[:, own].mean(axis=1) for own in sides)
    return any(gain.mean() > (standard_error(gain) or 0) for gain in by_side)


def evaluate(
    act: "Act | Agent",
    envs: EnvBatch,
    episodes: int,
    seed: int,
    max_steps: int | None = None,
) -> dict[str, Any]:
    """The mean return over agents and episodes, its standard error, and each agent's mean.

    ``team_return`` is the sum of those means. ``act`` is a function of observations, or an Agent,
    which takes its best actions and starts each episode with an empty memory.

    Each copy owes a fixed number of episodes: taking the first to finish would favour short ones.
    An episode that reaches ``max_steps`` counts as it stands. By default that is 10,000, or the
    env's own time limit if that is longer.
    """
    return play(act if callable(act) else Player(act), envs, episodes, seed, max_steps).score()


def play(act: Act, envs: EnvBatch, episodes: int, seed: int, max_steps: int | None) -> Episodes:
    max_steps = max_steps or max(envs.episode_limit or 0, MAX_EPISODE_STEPS)
    with global_seed(seed):
        returns, lengths, sums, any_cut = _play(act, envs, episodes, seed, max_steps)
    if any_cut:
        logging.getLogger("oarlock").warning(
            "An evaluation episode was cut at eval.max_steps=%d.", max_steps
        )
    measures = {name: float(x / episodes) for name, x in sums.items() if np.isfinite(x)}
    return Episodes(envs.team.names, np.array(returns), lengths, measures)


def _play(
    act: Act,
    envs: EnvBatch,
    episodes: int,
    seed: int,
    max_steps: int,
) -> tuple[list[np.ndarray], list[int], dict[str, float], bool]:
    owed = np.bincount(np.arange(episodes) % envs.copies, minlength=envs.copies)
    returns: list[list[np.ndarray]] = [[] for _ in owed]  # of each copy
    lengths: list[int] = []
    measures: dict[str, float] = {}  # summed over all episodes
    restarts, any_cut = 0, False
    while owed.any():
        obs = envs.reset(seed + restarts)
        start_episodes(act)
        total, length = np.zeros((envs.copies, len(envs.team))), np.zeros(envs.copies, int)
        playing = owed > 0
        while playing.any():
            step = envs.step(act(mask_absent(envs.team, obs)))
            if step.ended.any():
                start_episodes(act, step.ended)
            obs, total, length = step.obs, total + step.points, length + 1
            for name, values in (step.measures or {}).items():
                measures[name] = measures.get(name, 0) + values[playing].sum()
            cut = playing & ~step.ended & (length >= max_steps)
            done = playing & step.ended | cut
            for copy in np.flatnonzero(done).tolist():
                returns[copy].append(total[copy].copy())
            lengths.extend(length[done])
            total[done], length[done] = 0, 0
            owed -= done
            any_cut |= bool(cut.any())
            playing &= (owed > 0) & ~cut  # a cut copy waits for the batch to be reset
        restarts += 1
    return [each for own in returns for each in own], lengths, measures, any_cut
