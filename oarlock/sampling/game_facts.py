"""What a short spell of random play shows of a turn-based game."""

from typing import NamedTuple

import numpy as np

from oarlock.envs import EnvBatch
from oarlock.sampling.joint_policy import at_random

MOVES = 4000
SHORT = 200  # moves in a game


class GameFacts(NamedTuple):
    #: Whether chance or a hidden move decides what a player sees. Such a game may need mixing.
    is_uncertain: bool
    #: Whether every game terminated within SHORT moves, so that it needs no discount.
    is_short: bool


def game_facts(envs: EnvBatch, most_moves: int = MOVES) -> GameFacts:
    """In a game of perfect information, a position and a move fix the next position, one to one."""
    act, obs = at_random(envs.team, 0), envs.reset(0)
    after: dict[tuple[int, int], int] = {}
    before: dict[tuple[int, int], int] = {}
    is_uncertain = has_repeated = was_cut = False
    lengths, longest = np.zeros(envs.copies, int), 0
    starts = {*_positions(obs.values, obs.alive)}
    for _ in range(-(-min(most_moves, MOVES) // envs.copies)):
        step = envs.step(action := act(obs))
        moves = _moves(envs, action, obs.alive)
        positions = _positions(obs.values, obs.alive), _positions(step.obs.values, step.obs.alive)
        for here, there, move, ended in zip(*positions, moves, step.ended, strict=True):
            if ended:
                starts.add(there)
                continue
            has_repeated |= (here, move) in after
            is_uncertain |= after.setdefault((here, move), there) != there
            is_uncertain |= before.setdefault((here, there), move) != move
        was_cut |= step.final.alive is not None and bool(step.final.alive.any())
        longest = max(longest, int(lengths.max()) + 1)
        lengths, obs = (lengths + 1) * ~step.ended, step.obs
    is_short = longest <= SHORT and not was_cut and lengths.max() < longest
    is_uncertain |= len(starts) > 1 and not has_repeated
    told = envs.hides_information
    return GameFacts(is_uncertain if told is None else told, bool(is_short))


def _positions(values: np.ndarray, movers: np.ndarray | None) -> list[int]:
    rows = values if movers is None else np.hstack([values, movers])
    return [hash(row.tobytes()) for row in rows]


def _moves(envs: EnvBatch, action: np.ndarray, movers: np.ndarray | None) -> list[int]:
    sizes = envs.team.action_sizes
    own = action if movers is None else action * movers.repeat(sizes, axis=1)
    return _positions(envs.codec.pack(own), None)
