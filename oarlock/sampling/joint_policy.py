"""Combines several policies into one for a team. Each takes the whole team's observations."""

from collections.abc import Iterator, Sequence

import numpy as np

from oarlock.envs import Observation, Team
from oarlock.envs.sides import SharedAgents, action_columns
from oarlock.sampling.player import Act, Player, Wrapped

Part = tuple[np.ndarray, Act]  # ([agents] bool, the policy that plays those agents)


def together(team: Team, parts: Sequence[Part]) -> Act:
    """One policy from several. Later parts take precedence; unassigned agents get zero actions."""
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
    """Adapts a ``player`` built for ``team`` to the observations and actions of ``whole``."""
    if team == whole:
        return player
    shared, known = SharedAgents(team, whole), team.state_size - team.fixed_size

    def act(obs: Observation) -> np.ndarray:
        # Only critics read the state, so its unknown parts can be zeros.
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
    rng, discrete = np.random.default_rng(seed), team.choice_columns

    def act(obs: Observation) -> np.ndarray:
        scores = rng.uniform(-1, 1, (len(obs.values), team.action_size)).astype(np.float32)
        return scores if obs.mask is None else np.where(obs.mask | ~discrete, scores, -2)

    return act
