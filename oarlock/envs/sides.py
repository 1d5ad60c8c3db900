"""Parts of a team: the agents that patterns name, the sides of a contest, and their columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from oarlock.envs.steps import Observation
from oarlock.envs.team import Team
from oarlock.errors import InputError, suggest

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
    size = sum(map(len, columns_in_state(whole, fixed)))
    return replace(subteam(whole, ~fixed), state_size=whole.state_size + size, fixed_size=size)


def subteam(whole: Team, chosen: np.ndarray) -> Team:
    """Those of its agents that are ``chosen``, [agents] bool."""
    place = {agent: index for index, agent in enumerate(np.flatnonzero(chosen).tolist())}
    own: dict[str, Any] = {
        name: tuple(each for agent, each in enumerate(getattr(whole, name)) if agent in place)
        for name in ("names", "obs_sizes", "actions", "action_bounds")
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
    return chosen.repeat([action.size for action in team.actions])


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
