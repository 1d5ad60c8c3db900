"""Parts of a team: the agents that patterns name, the sides of a contest, and their columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, Literal

import numpy as np

from oarlock.envs.steps import Observation
from oarlock.envs.team import Team
from oarlock.errors import InputError, suggest

#: In a game of turns, each player has a network, or one plays every seat. If "marked", that one's
#: observations end with a flag for each seat.
Seating = Literal["apart", "shared", "marked"]
EVERY_SEAT = "every seat"  # the name of that one
MOST_SIDES = 4  # with more roles than this, names are not roles, and all agents are one side
# mpe2 tasks in which agents with different roles are on the same side.
_ALLIES = {
    ("speaker", "listener"): ("team", "team"),
    ("collector", "deposit"): ("team", "team"),
    ("eve", "bob", "alice"): ("eve", "alice_and_bob", "alice_and_bob"),
    ("leadadversary", "adversary", "agent"): ("adversary", "adversary", "agent"),
}


def matching(names: Sequence[str], patterns: Iterable[str], key: str) -> np.ndarray:
    """[agents] bool. Each pattern is a name, or names and globs with commas between them."""
    chosen = np.zeros(len(names), bool)
    for listed in patterns:
        for pattern in [listed] if listed in names else map(str.strip, listed.split(",")):
            fits = str.__eq__ if pattern in names else fnmatchcase  # a name may hold brackets
            found = [fits(name, pattern) for name in names]
            if not any(found):
                raise InputError(f"{key}: no agent is {pattern!r}. {suggest(pattern, names)}")
            chosen |= found
    return chosen


def disjoint(names: Sequence[str], groups: Iterable[Iterable[str]], key: str) -> list[np.ndarray]:
    """What each group of patterns matches. No agent may be in two."""
    chosen = [matching(names, patterns, key) for patterns in groups]
    for index in np.flatnonzero(np.sum(chosen, axis=0) > 1).tolist():
        raise InputError(f"{key} names {names[index]} twice.")
    return chosen


def sides_of(names: Sequence[str]) -> dict[str, np.ndarray]:
    """Maps each side to [agents] bool. A side's names differ only by a trailing number."""
    roles = [re.sub(r"[\W_]*\d*$", "", name) or "team" for name in names]
    distinct = tuple(dict.fromkeys(roles))
    if len(distinct) > MOST_SIDES:
        return {"team": np.ones(len(names), bool)}
    side = dict(zip(distinct, _ALLIES.get(distinct, distinct), strict=True))
    own = np.array([side[role] for role in roles])
    return {name: own == name for name in side.values()}


def fixed_agents(names: Sequence[str], patterns: Iterable[str]) -> np.ndarray:
    """[agents] bool, from the patterns of the key ``fixed``."""
    fixed = sum(disjoint(names, ([each] for each in patterns), "fixed"), np.zeros(len(names), bool))
    if fixed.all():
        raise InputError(f"fixed leaves nobody to learn: it takes all of {', '.join(names)}.")
    return fixed


def learning_team(whole: Team, patterns: Iterable[str]) -> Team:
    """The team without its fixed agents, whose observations and actions extend its state."""
    fixed = fixed_agents(whole.names, patterns)
    if not fixed.any():
        return whole
    if whole.seats:
        return subteam(whole, ~fixed)
    size = sum(map(len, columns_in_state(whole, fixed)))
    return replace(subteam(whole, ~fixed), state_size=whole.state_size + size, fixed_size=size)


def are_alike(team: Team) -> bool:
    """Whether one network can play all of these agents."""
    return len({_spaces_of(team, agent) for agent in range(len(team))}) == 1


def seated_team(team: Team, seating: Seating) -> Team:
    """The team that an agent is built for, from those of a game's players that learn."""
    if seating == "apart":
        return team
    size = team.obs_sizes[0] + len(team.seats) * (seating == "marked")
    first = subteam(team, np.arange(len(team)) == 0)
    return replace(first, names=(EVERY_SEAT,), obs_sizes=(size,))


def members_of(team: Team, whole: Team) -> dict[int, int]:
    """For each seat of a game that ``team`` can play, the agent of ``team`` that does."""
    if team.names != (EVERY_SEAT,):
        return {seat: team.names.index(x) for seat, x in enumerate(whole.names) if x in team.names}
    size, *rest = _spaces_of(team, 0)
    sizes = size, size - len(team.seats)
    each = enumerate(_spaces_of(whole, seat) for seat in range(len(whole)))
    return {seat: 0 for seat, (own, *others) in each if own in sizes and others == rest}


def stand_ins(team: Team, whole: Team, chosen: np.ndarray) -> list[tuple[np.ndarray, Team]]:
    """How ``team`` can play the ``chosen`` agents of ``whole``: some of those, and it renamed.

    Each is played by an agent of ``team`` that has its spaces.
    """
    own = members_of(team, whole)
    parts = [(chosen & np.isin(np.arange(len(whole)), [*own]), team)]
    left = [agent for agent in np.flatnonzero(chosen).tolist() if agent not in own]
    while left:
        names, played = list(team.names), np.zeros(len(whole), bool)
        for member in range(len(team)):
            if like := [x for x in left if _spaces_of(whole, x) == _spaces_of(team, member)]:
                names[member], played[like[0]] = whole.names[like[0]], True
                left.remove(like[0])
        if not played.any():
            raise InputError(f"no agent that learns has the spaces of {whole.names[left[0]]}.")
        parts.append((played, replace(team, names=tuple(names))))
    return [part for part in parts if part[0].any()]


def _spaces_of(team: Team, agent: int) -> tuple[Any, ...]:
    bounds = team.action_bounds[agent] if team.action_bounds else ()
    return team.obs_sizes[agent], team.actions[agent], bounds


def subteam(whole: Team, chosen: np.ndarray) -> Team:
    """Those of its agents that are ``chosen``, [agents] bool."""
    place = {agent: index for index, agent in enumerate(np.flatnonzero(chosen).tolist())}
    own: dict[str, Any] = {
        name: tuple(each for agent, each in enumerate(getattr(whole, name)) if agent in place)
        for name in ("names", "obs_sizes", "actions", "action_bounds", "obs_shapes")
    }
    images = tuple(x._replace(agent=place[x.agent]) for x in whole.images if x.agent in place)
    return replace(whole, **own, images=images)


def columns_in_state(whole: Team, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The observation columns and the action columns of ``fixed`` agents that critics see.

    Images are left out, since a state is never convolved. If the env has its own state, that
    replaces all the observation columns.
    """
    seen = fixed.repeat(whole.obs_sizes) & (not whole.state_size)
    for image in whole.images:
        seen[whole.obs_slices[image.agent]][image.columns] = False
    return np.flatnonzero(seen), np.flatnonzero(action_columns(whole, fixed))


def action_columns(team: Team, chosen: np.ndarray) -> np.ndarray:
    """[action_size] bool, from [agents] bool."""
    return chosen.repeat(team.action_sizes)


class SharedAgents:
    """Where the agents of ``team`` lie in the rows of ``whole``, by their names.

    Each attribute is a pair of indices: among those of ``team``, and among those of ``whole``.
    """

    def __init__(self, team: Team, whole: Team) -> None:
        self.team, self.whole = team, whole
        ours, theirs = (
            list(zip(t.names, t.obs_sizes, t.actions, strict=True)) for t in (team, whole)
        )
        place = {agent: index for index, agent in enumerate(theirs)}
        own = [index for index, agent in enumerate(ours) if agent in place]
        self.agents = own, [place[ours[index]] for index in own]
        both = list(zip((team, whole), self.agents, strict=True))
        self.obs = [np.r_[tuple(t.obs_slices[i] for i in each)] for t, each in both]
        self.actions = [np.r_[tuple(t.action_slices[i] for i in each)] for t, each in both]

    def observation(self, obs: Observation, state: np.ndarray | None) -> Observation:
        """Maps ``whole``'s observation to ``team``'s. Agents missing from ``whole`` get zeros."""
        team, alive, mask = self.team, None, None
        if obs.alive is not None and not obs.alive[:, self.agents[1]].all():
            alive = _moved(obs.alive, self.agents, len(team), True)
        if obs.mask is not None:
            mask = _moved(obs.mask, self.actions, team.action_size, True)
        return Observation(_moved(obs.values, self.obs, team.obs_size), alive, mask, state=state)

    def action(self, action: np.ndarray) -> np.ndarray:
        """From ``team`` to ``whole``, with zeros for the other agents."""
        return _moved(action, self.actions[::-1], self.whole.action_size)


def _moved(rows: np.ndarray, columns: Sequence[Any], width: int, fill: Any = 0) -> np.ndarray:
    to, source = columns
    moved = np.full((len(rows), width), fill, rows.dtype)
    moved[:, to] = rows.take(source, axis=1)
    return moved
