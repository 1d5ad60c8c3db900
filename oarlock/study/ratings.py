"""Wins, draws and losses in a round robin of a zero-sum game, and the ratings that they imply."""

import math
from typing import NamedTuple

import choix
import numpy as np

from oarlock.sampling.contest import outcomes_of
from oarlock.study.table import as_csv, as_markdown
from oarlock.study.tournament import Results

HEADER = ("player", "wins", "draws", "losses", "rating", "95% low", "95% high")
ELO = 400 / math.log(10)  # points for each unit of a Bradley-Terry strength
PRIOR_GAMES = 1.0  # drawn games added to each pairing, so that no rating is infinite
RESAMPLES = 200


class Standing(NamedTuple):
    player: str
    wins: int
    draws: int
    losses: int
    rating: int
    low: int
    high: int


def standings(results: Results) -> list[Standing]:
    """The best come first. Ratings are Elo's, with a mean of 0, and intervals are by bootstrap."""
    first, second = results.sides
    labels = list(dict.fromkeys([*first.labels, *second.labels]))
    sides = first.agents, second.agents
    outcomes = np.array([outcomes_of(game.returns, first.agents, sides) for game in results.games])
    pairs = np.array([[*map(labels.index, (a, b))] for a in first.labels for b in second.labels])
    is_contest = pairs[:, 0] != pairs[:, 1]  # a player's games against itself say nothing
    outcomes, pairs = outcomes[is_contest], pairs[is_contest]
    if not len(pairs):
        return []

    counts = np.zeros((len(labels), 3), int)
    for column, outcome in enumerate((1, 0, -1)):
        for seat, sign in enumerate((1, -1)):
            np.add.at(counts[:, column], pairs[:, seat], (outcomes == sign * outcome).sum(axis=1))
    # Every pairing played the same episodes, so those are what is drawn again.
    draws = np.random.default_rng(0).integers(outcomes.shape[1], size=(RESAMPLES, len(outcomes.T)))
    others = [_ratings(len(labels), pairs, outcomes[:, drawn]) for drawn in draws]
    ratings = [_ratings(len(labels), pairs, outcomes), *np.percentile(others, [2.5, 97.5], axis=0)]
    numbers = np.column_stack([counts, *np.rint(ratings)]).astype(int).tolist()
    rows = [Standing(label, *own) for label, own in zip(labels, numbers, strict=True)]
    return sorted(rows, key=lambda row: -row.rating)


def _ratings(players: int, pairs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """A draw is half a win for each."""
    won = (outcomes + 1).sum(axis=1) / 2 + PRIOR_GAMES / 2
    wins = np.zeros((players, players))
    np.add.at(wins, (pairs[:, 0], pairs[:, 1]), won)
    np.add.at(wins, (pairs[:, 1], pairs[:, 0]), outcomes.shape[1] + PRIOR_GAMES - won)
    return ELO * choix.ilsr_pairwise_dense(wins, max_iter=10_000, tol=1e-5)


def as_table(rows: list[Standing]) -> str:
    title = "Games against the others, in both seats, and Elo ratings with a mean of 0:"
    return f"{title}\n\n{as_markdown(rows, HEADER, aligned=True)}"


def as_file(rows: list[Standing]) -> bytes:
    return as_csv(rows, HEADER).encode()
