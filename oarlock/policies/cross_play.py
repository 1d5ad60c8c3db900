"""Cross-play: a run's policy, with some agents played by other runs, by scripts or at random."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oarlock.config import Config
from oarlock.config.changes import env_difference
from oarlock.config.fixed import RANDOM, is_script
from oarlock.envs.codec import Codec
from oarlock.envs.sides import disjoint
from oarlock.errors import InputError
from oarlock.runs.best import BestPolicies
from oarlock.runs.opponents import Opponents, stored_opponents
from oarlock.runs.run import Run, read_codec, team_difference
from oarlock.runs.stored_policy import read_policy, run_of
from oarlock.sampling.joint_policy import Part, together
from oarlock.sampling.player import Act

Read = Callable[[Run], Config]  # gives a run's config, asking for trust if it must


class Choice(NamedTuple):
    """Which of each run's policies plays, and how."""

    best: bool = False
    sample: bool | None = None  # by default, as that run was scored


def joint_policy(
    run: Run,
    config: Config,
    guests: Sequence[str],
    read: Read,
    choice: Choice,
    seed: int,
    unstacked: Codec | None = None,
) -> Act:
    """Each guest is ``AGENTS=PLAYER``. ``unstacked`` is as for ``Opponents``."""
    team = read_codec(run).team
    pairs = [each.partition("=")[::2] for each in guests]
    for each, pair in zip(guests, pairs, strict=True):
        if not all(pair):
            raise InputError(f"--with takes AGENTS=RUN, such as 'agent_*=runs/b', not {each!r}.")
    taken = disjoint(team.names, ([patterns] for patterns, _ in pairs), "--with")
    parts = _run_parts(run.path, config, choice, seed, 0)
    for place, (chosen, (_, player)) in enumerate(zip(taken, pairs, strict=True), 1):
        parts += guest(run, config, chosen, player, read, choice, seed, place, unstacked)
    return together(team, parts)


def guest(
    run: Run,
    config: Config,
    chosen: np.ndarray,
    player: str,
    read: Read,
    choice: Choice,
    seed: int,
    place: int,
    unstacked: Codec | None,
) -> list[Part]:
    """Has ``player`` play the ``chosen`` agents. Each ``place`` gets its own random stream."""
    codec = read_codec(run)
    if player == RANDOM or is_script(player):
        opponents = Opponents({}, {}, codec, unstacked or codec, [])
        return [(chosen, opponents.act(player, chosen, np.random.default_rng([seed, place])))]
    other = run_of(Path(player))
    theirs = read(other)
    difference = env_difference(config.env.model_dump(), theirs.env.model_dump())
    if difference := difference or team_difference(codec.team, read_codec(other).team):
        raise InputError(f"{run.path} and {player} cannot play together: {difference}.")
    parts = _run_parts(Path(player), theirs, choice, seed, place)
    return [(own & chosen, act) for own, act in parts]


def best_sides(
    run: Run, config: Config, sample: bool | None, seed: int, place: int = 0
) -> list[Part]:
    """Best-weight players for the sides whose best step differs from the whole run's."""
    team, parts = read_codec(run).team, []
    for index, (agents, file) in enumerate(BestPolicies(run, config).of_sides(), 1):
        stream = np.random.SeedSequence([seed, place], spawn_key=[index])
        parts.append(
            (np.isin(team.names, agents), read_policy(file, config, sample).player(team, stream))
        )
    return parts


def _run_parts(path: Path, config: Config, choice: Choice, seed: int, place: int) -> list[Part]:
    """All of a run's agents, as it plays them. ``path`` may also be one of its checkpoints."""
    best, sample = choice
    run, policy = run_of(path), read_policy(path, config, sample, best)
    team, stream = policy.codec.team, np.random.SeedSequence([seed, place])
    parts = [(np.ones(len(team), bool), policy.player(team, stream))]
    if best and path == run.path:
        parts += best_sides(run, config, sample, seed, place)
    rng, own = np.random.default_rng([seed, place, 1]), policy.as_past(stream.spawn(1)[0])
    # A network that has learned every seat keeps those that its past, or a pool, had in training.
    is_own = np.isin(team.names, policy.trained)
    return parts + [(x & ~is_own, act) for x, act in stored_opponents(run, config).parts(rng, own)]
