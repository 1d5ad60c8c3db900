"""Finds the players and the pools within a joint policy, and saves and restores their state."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from oarlock.sampling.player import Act, Player, Wrapped
from oarlock.sampling.pool import Pool, load_without_networks, without_networks


def _parts_of(act: Act) -> Iterator[Act]:
    yield act
    for inner in act.inner if isinstance(act, Wrapped) else ():
        yield from _parts_of(inner)


def players_in(act: Act) -> list[Player]:
    return [each for each in _parts_of(act) if isinstance(each, Player)]


def _pools_in(act: Act) -> list[Pool]:
    return [each for each in _parts_of(act) if isinstance(each, Pool)]


def hear_results(act: Act, ended: np.ndarray, returns: np.ndarray, learners: np.ndarray) -> None:
    for pool in _pools_in(act):
        pool.hear_results(ended, returns, learners)


def players_state(act: Act) -> list[dict[str, Any]]:
    """Each player's hidden state and, if it samples, its generators; then each pool's state."""
    players = [
        {"memory": x.hidden_state} | ({"agent": without_networks(x.agent)} if x.explores else {})
        for x in players_in(act)
    ]
    return players + [pool.state_dict() for pool in _pools_in(act)]


def load_players(act: Act, state: Sequence[Mapping[str, Any]]) -> None:
    players = players_in(act)
    for pool, saved in zip(_pools_in(act), state[len(players) :], strict=True):
        pool.load_state_dict(saved)
    for player, saved in zip(players, state, strict=False):
        player.hidden_state = copy(saved["memory"])
        if "agent" in saved:
            load_without_networks(player.agent, saved["agent"])
