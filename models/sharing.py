"""Which of a team's agents are alike, so that they may share weights."""

from typing import Any

from oarlock.envs import Team
from oarlock.errors import InputError


def traits_of(team: Team) -> list[tuple[Any, ...]]:
    """Each agent's traits, equal for like agents. Names count, as rivals may have equal spaces."""
    bounds = team.action_bounds or [()] * len(team)
    return list(zip(team.roles, team.obs_sizes, team.actions, bounds, strict=True))


def kinds_of(team: Team) -> list[int]:
    """The index of each agent's kind. Kinds are numbered in order of first appearance."""
    numbers: dict[Any, int] = {}
    return [numbers.setdefault(traits, len(numbers)) for traits in traits_of(team)]


def like_agents(team: Team) -> list[int]:
    """``kinds_of`` for ``share_actor``. Raises if a team has no two agents that could share."""
    kinds = kinds_of(team)
    if max(kinds) + 1 == len(team) > 1 and not team.fixed_size:
        raise InputError(
            f"share_actor: no two of {', '.join(team.names)} are alike. Like agents have the same "
            "spaces and bounds, and the same name but for a trailing number."
        )
    return kinds
