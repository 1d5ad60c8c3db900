"""Who plays: a run's policy, with some agents taken from other runs or left to chance."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import numpy as np

from oarlock.config import Config
from oarlock.envs import Observation, Team
from oarlock.errors import InputError, suggest
from oarlock.policies.policy import build_policy
from oarlock.runs import storage
from oarlock.runs.changes import env_difference
from oarlock.runs.run import Run, code_folders, policy_file, read_codec, team_difference
from oarlock.sampling.evaluation import sampling_policy
from oarlock.sampling.player import Act, Player, Wrapped

RANDOM = "random"


def lineup(
    run: Run,
    config: Config,
    guests: Sequence[str],
    read: Callable[[Run], Config],
    best: bool,
    seed: int,
) -> Act:
    """Each guest is ``AGENTS=RUN``. ``read`` gives a run's config, asking for trust if it must."""
    team = read_codec(run).team

    def player(source: Run, keys: Config, place: int) -> Act:
        if not config.eval.sample:
            return Player(build_policy(source, keys, best).agent)
        weights = storage.read_arrays(policy_file(source, best))
        stream = np.random.SeedSequence([seed, place])  # or two runs would draw alike
        return sampling_policy(keys, team, weights, stream, code_folders(source))

    hosts = player(run, config, 0)
    visitors: list[tuple[np.ndarray, Act]] = []
    taken = np.zeros(len(team), bool)
    for place, guest in enumerate(guests, 1):
        patterns, _, source = guest.partition("=")
        if not (patterns and source):
            raise InputError(f"--with takes AGENTS=RUN, such as 'agent_*=runs/b', not {guest!r}.")
        chosen = _matching(team, patterns.split(","))
        for index in np.flatnonzero(chosen & taken):
            raise InputError(f"--with names {team.names[index]} twice.")
        taken |= chosen
        act = at_random(team, seed)
        if source != RANDOM:
            other = Run(source)
            theirs = read(other)
            difference = env_difference(config.env.model_dump(), theirs.env.model_dump())
            if difference := difference or team_difference(team, read_codec(other).team):
                raise InputError(f"{run.path} and {source} cannot play together: {difference}.")
            act = player(other, theirs, place)
        visitors.append((chosen.repeat([action.size for action in team.actions]), act))

    def together(obs: Observation) -> np.ndarray:
        action = hosts(obs)
        for columns, act in visitors:
            action = np.where(columns, act(obs), action)
        return action

    return Wrapped(together, hosts, *(act for _, act in visitors))


def _matching(team: Team, patterns: list[str]) -> np.ndarray:
    chosen = np.zeros(len(team), bool)
    for pattern in patterns:
        found = [name == pattern or fnmatchcase(name, pattern) for name in team.names]
        if not any(found):
            raise InputError(f"--with: no agent is {pattern!r}. {suggest(pattern, team.names)}")
        chosen |= found
    return chosen


def at_random(team: Team, seed: int) -> Act:
    rng = np.random.default_rng(seed)
    discrete = np.concatenate([np.arange(a.size) >= a.continuous for a in team.actions])

    def act(obs: Observation) -> np.ndarray:
        scores = rng.uniform(-1, 1, (len(obs.values), team.action_size)).astype(np.float32)
        return scores if obs.mask is None else np.where(obs.mask | ~discrete, scores, -2)

    return act
