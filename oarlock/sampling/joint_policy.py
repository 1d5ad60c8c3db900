"""A team that several policies play. Each is a function of the whole team's rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from oarlock.envs import Observation, Team
from oarlock.envs.sides import SharedAgents, action_columns
from oarlock.sampling.player import Act, Player, Wrapped

Part = tuple[np.ndarray, Act]  # [agents] bool, and what plays them


def together(team: Team, parts: Sequence[Part]) -> Act:
    """Of two parts that have an agent, the later plays it. One that none has gets zeros."""
    playing, free = [], np.ones(len(team), bool)
    for chosen, act in reversed(parts):
        if (chosen & free).any():
            playing.append((action_columns(team, chosen & free), act))
        free = free & ~chosen
    if len(playing) == 1 and not free.any():
        return playing[0][1]

    def joint(obs: Observation) -> np.ndarray:
        action = np.zeros((len(obs.values), team.action_size), np.float32)
        for columns, act in playing:
            np.copyto(action, act(obs), where=columns)
        return action

    return Wrapped(joint, *(act for _, act in playing))


def within(whole: Team, team: Team, player: Act) -> Act:
    """A ``player`` that was built for ``team``, on the rows of ``whole``."""
    if team == whole:
        return player
    shared, known = SharedAgents(team, whole), team.state_size - team.fixed_size

    def act(obs: Observation) -> np.ndarray:
        # Only critics read a state, so what is unknown of it may be zeros.
        state = np.zeros((len(obs.values), team.state_size), np.float32)
        if obs.state is not None and known == whole.state_size:
            state[:, :known] = obs.state
        return shared.action(player(shared.observation(obs, state if state.size else None)))

    return Wrapped(act, player)


def players_in(act: Act) -> Iterator[Player]:
    if isinstance(act, Player):
        yield act
    for inner in act.inner if isinstance(act, Wrapped) else ():
        yield from players_in(inner)


def at_random(team: Team, seed: int | np.random.Generator) -> Act:
    rng = np.random.default_rng(seed)
    discrete = np.concatenate([np.arange(a.size) >= a.continuous for a in team.actions])

    def act(obs: Observation) -> np.ndarray:
        scores = rng.uniform(-1, 1, (len(obs.values), team.action_size)).astype(np.float32)
        return scores if obs.mask is None else np.where(obs.mask | ~discrete, scores, -2)

    return act
