"""Scores a zero-sum game, where a policy's return against itself says nothing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs import EnvBatch
from oarlock.sampling.evaluation import Episodes, play
from oarlock.sampling.joint_policy import at_random, together
from oarlock.sampling.player import Act

PROBE_EPISODES = 30


class Results(NamedTuple):
    """Of one player, which took each of its sides in turn."""

    episodes: Episodes  # each agent's returns, from the games in which the player had its side
    returns: np.ndarray  # [games] its side's mean
    outcomes: np.ndarray  # [games] 1 for a win, 0 for a draw and -1 for a loss

    def counts(self) -> dict[str, float]:
        """The shares of wins, draws and losses, and the mean return."""
        names = {"wins": 1, "draws": 0, "losses": -1}
        shares = {name: float(np.mean(self.outcomes == x)) for name, x in names.items()}
        return shares | {"return": float(self.returns.mean())}


def adds_to_a_constant(returns: np.ndarray) -> bool:
    """Whether the agents' returns [episodes, agents] may be those of a zero-sum game."""
    sums, tolerance = returns.sum(axis=1), 1e-5 * np.abs(returns).max()
    spread = np.ptp(sums) if len(sums) > 1 else abs(sums[0])
    return returns.shape[1] > 1 and bool(spread <= tolerance)


def is_zero_sum(envs: EnvBatch, seed: int, max_steps: int | None) -> bool:
    """Whether the agents' returns in random play differ, and always add up to the same."""
    returns = play(at_random(envs.team, seed), envs, PROBE_EPISODES, seed, max_steps).returns
    differ = np.ptp(returns, axis=1).max() > 1e-5 * np.abs(returns).max()
    return bool(differ) and adds_to_a_constant(returns)


def rivals(sides: dict[str, np.ndarray], agents: int) -> list[np.ndarray]:
    """The sides of a zero-sum game. If their names make one side, each agent is its own."""
    return list(sides.values()) if len(sides) > 1 else list(np.eye(agents, dtype=bool))


def outcomes_of(returns: np.ndarray, side: np.ndarray, sides: Sequence[np.ndarray]) -> np.ndarray:
    """A side wins a game if its mean return is above every other side's."""
    others = [returns[:, each].mean(axis=1) for each in sides if not (each & side).any()]
    lead = returns[:, side].mean(axis=1) - np.max(others, axis=0)
    return np.sign(lead) * (np.abs(lead) > 1e-6 * np.abs(returns).max(axis=1))


def versus(
    own: Act,
    other: Act,
    envs: EnvBatch,
    sides: Sequence[np.ndarray],
    taken: np.ndarray,
    limits: tuple[int, int, int | None],
    wrap: Callable[[Act], Act] = lambda act: act,
) -> Results:
    """``own`` plays each side that has a ``taken`` agent, and ``other`` the rest.

    ``limits`` are the episodes for each side, their seed, and their most steps.
    """
    by_agent, returns, outcomes, games = np.zeros((limits[0], len(envs.team))), [], [], []
    for side in (each for each in sides if (each & taken).any()):
        games.append(play(wrap(together(envs.team, [(~side, other), (side, own)])), envs, *limits))
        paid = games[-1].returns
        by_agent = np.where(side | (~taken & (len(games) == 1)), paid, by_agent)
        returns.append(paid[:, side].mean(axis=1))
        outcomes.append(outcomes_of(paid, side, sides))
    lengths = [length for game in games for length in game.lengths]
    measures = {k: float(np.mean([x.measures.get(k, 0) for x in games])) for k in games[0].measures}
    episodes = Episodes(envs.team.names, by_agent, lengths, measures)
    return Results(episodes, np.concatenate(returns), np.concatenate(outcomes))


def contest_score(
    results: Results, taken: np.ndarray, sides: dict[str, np.ndarray], sampled: bool
) -> dict[str, Any]:
    """The result of ``evaluate``, from games against random play."""
    return results.episodes.score(taken, sides, sampled) | {"against_random": results.counts()}
