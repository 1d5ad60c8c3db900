"""Combines several policies into one for a team. Each takes the whole team's observations."""

from collections.abc import Iterator, Sequence

import numpy as np

from oarlock.envs import EnvBatch, Observation, Step, Team
from oarlock.envs.sides import SharedAgents, action_columns, stand_ins
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.player import Act, Actor, Player, Wrapped
from oarlock.sampling.seats import Seats

Part = tuple[np.ndarray, Act]  # ([agents] bool, the policy that plays those agents)


def together(team: Team, parts: Sequence[Part]) -> Act:
    """One policy from several. Later parts take precedence; unassigned agents get zero actions."""
    playing, free = [], np.ones(len(team), bool)
    for chosen, act in reversed(parts):
        if (chosen & free).any():
            playing.append((action_columns(team, chosen & free), chosen & free, act))
        free = free & ~chosen
    if len(playing) == 1 and not free.any():
        return playing[0][2]

    def joint(obs: Observation) -> np.ndarray:
        action = np.zeros((len(obs.values), team.action_size), np.float32)
        for columns, own, act in playing:
            has_turns = team.seats and obs.alive is not None  # then the others need no action
            seen = obs._replace(alive=obs.alive & own) if has_turns else obs
            np.copyto(action, act(seen), where=columns)
        return action

    return Wrapped(joint, *(act for *_, act in playing))


def in_whole_team(whole: Team, team: Team, player: Act) -> Act:
    """Adapts a ``player`` built for ``team`` to the observations and actions of ``whole``."""
    if whole.seats and isinstance(player, Player):
        return Seats(whole, team, player.agent, player.explores)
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


def stand_in(whole: Team, team: Team, chosen: np.ndarray, agent: Actor, explore: bool) -> Act:
    """An agent that was built for ``team`` plays the ``chosen`` agents, which may be others."""
    parts = stand_ins(team, whole, chosen)
    if whole.seats and len(parts) == 1:  # one network for every seat may be moved to another
        return in_whole_team(whole, parts[0][1], Player(agent, explore))
    return together(
        whole, [(x, in_whole_team(whole, as_x, Player(agent, explore))) for x, as_x in parts]
    )


def at_random(team: Team, seed: int | np.random.Generator) -> Act:
    rng, discrete = np.random.default_rng(seed), team.choice_columns

    def act(obs: Observation) -> np.ndarray:
        scores = rng.uniform(-1, 1, (len(obs.values), team.action_size)).astype(np.float32)
        return scores if obs.mask is None else np.where(obs.mask | ~discrete, scores, -2)

    return act


def random_steps(envs: EnvBatch, seed: int) -> Iterator[tuple[Observation, Step]]:
    """Resets the envs, and plays at random for ever. Gives each observation and its step."""
    act, obs = at_random(envs.team, seed), envs.reset(seed)
    while True:
        step = envs.step(act(mask_absent(envs.team, obs)))
        yield obs, step
        obs = step.obs
