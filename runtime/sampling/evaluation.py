"""Scores a policy over whole episodes."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oarlock.backend.threads import core_count
from oarlock.config.schema import MAX_EPISODE_STEPS, Config
from oarlock.envs import EnvBatch, Team
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.making import build_envs
from oarlock.sampling.player import Act, Player, start_episodes

if TYPE_CHECKING:
    from oarlock.agents import Agent

COPIES = 10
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
    agent: Agent = config.build_agent(team, seed, search)
    agent.set_weights(weights)
    agent.steps = PAST_ALL_SCHEDULES
    return Player(agent, explore=True)


def evaluate(
    act: "Act | Agent",
    envs: EnvBatch,
    episodes: int,
    seed: int,
    max_steps: int = MAX_EPISODE_STEPS,
) -> dict[str, Any]:
    """The mean return over agents and episodes, its standard error, and each agent's mean.

    ``team_return`` is the sum of those means. ``act`` is a function of observations, or an Agent,
    which takes its best actions and starts each episode with an empty memory.

    Each copy owes a fixed number of episodes: taking the first to finish would favour short ones.
    An episode that reaches ``max_steps`` counts as it stands.
    """
    act = act if callable(act) else Player(act)
    with global_seed(seed):
        returns, lengths, measures, any_cut = _play(act, envs, episodes, seed, max_steps)
    if any_cut:
        logging.getLogger("oarlock").warning(
            "An evaluation episode was cut at eval.max_steps=%d.", max_steps
        )

    by_episode = np.mean(returns, axis=1)
    return {
        "return": float(by_episode.mean()),
        "team_return": float(np.sum(returns, axis=1).mean()),
        "standard_error": float(by_episode.std(ddof=1) / episodes**0.5) if episodes > 1 else None,
        "per_agent": dict(zip(envs.team.names, np.mean(returns, axis=0).tolist(), strict=True)),
        "episodes": episodes,
        "episode_length": float(np.mean(lengths)),
        "measures": {name: float(x / episodes) for name, x in measures.items() if np.isfinite(x)},
    }


def _play(
    act: Act,
    envs: EnvBatch,
    episodes: int,
    seed: int,
    max_steps: int,
) -> tuple[list[np.ndarray], list[int], dict[str, float], bool]:
    owed = np.bincount(np.arange(episodes) % envs.copies, minlength=envs.copies)
    returns: list[np.ndarray] = []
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
            returns.extend(total[done])
            lengths.extend(length[done])
            total[done], length[done] = 0, 0
            owed -= done
            any_cut |= bool(cut.any())
            playing &= (owed > 0) & ~cut  # a cut copy waits for the batch to be reset
        restarts += 1
    return returns, lengths, measures, any_cut
