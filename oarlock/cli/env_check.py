"""``oarlock check``: plays an env at random, and reports what training would meet."""

import logging
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, redirect_stdout
from itertools import groupby
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oarlock.config import Config, files
from oarlock.config.building_envs import build_envs
from oarlock.config.checking import ALGORITHMS, check, config_class
from oarlock.config.composing import Source, overridden
from oarlock.config.rules import usual_algorithm
from oarlock.config.sections import ClusterSection, WandbSection
from oarlock.envs import EnvBatch, Team
from oarlock.envs.adapter import Adapter
from oarlock.envs.gymnasium_team import agent_spaces
from oarlock.envs.sides import subteam
from oarlock.errors import InputError, readable
from oarlock.runs.sources import read_source, require_trust
from oarlock.runs.trust import Trust
from oarlock.sampling.evaluation import standard_error
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.joint_policy import at_random
from oarlock.training.defaults import with_algorithm_and_length
from oarlock.training.validating import validated

REPEATED_STEPS = 200
ENOUGH_EPISODES, ENOUGH_STEPS = 100, 1024  # of each copy
FEW = 8  # agents, up to which a team is tried whole
SLOW = 1000  # steps a second, below which the env costs more than learning does


class Episode(NamedTuple):
    returns: np.ndarray  # [agents]
    length: int
    terminated: bool


def report(env: str, overrides: Mapping[str, Any], seconds: float, trusted: Trust) -> None:
    """What could not be trained on raises, as it would in training."""
    config, search = _read(env, overrides, trusted)
    copies = 1 if config.env.single_instance else 2  # two, to find what they share

    @contextmanager
    def fresh(global_generators: int) -> Iterator[EnvBatch]:
        with (
            redirect_stdout(sys.stderr),  # an env's own printing
            global_seed(global_generators),
            closing(build_envs(config, copies, search)) as envs,
        ):
            yield envs

    _say("Env", config.env.id)
    with _gathered_warnings() as warnings:
        with fresh(config.seed) as envs:
            episodes, steps, rate = _play(envs, config.seed, seconds)
        _say("Agents", *_agents(envs))
        shareable = isinstance(getattr(envs, "unwrapped", envs), Adapter) and copies > 1
        advice = " env.processes would share its copies among cores." * (rate < SLOW and shareable)
        _say("Speed", f"{rate:,.0f} steps a second, with env.copies={copies}.{advice}")
        _say("Random play", _score(episodes, steps, envs.team))
        _say("Repeats", _repeats(fresh, config.seed, min(-(-steps // 4), REPEATED_STEPS)))
    problems = dict.fromkeys(record.getMessage() for record in warnings.buffer)
    _say(
        "Problems",
        *([*problems, *_hidden_time_limit([] if envs.team.seats else episodes)] or ["none found"]),
    )
    _say("Algorithms", *_algorithms(config, envs.team))


def _read(env: str, overrides: Mapping[str, Any], trusted: Trust) -> tuple[Config, Sequence[Path]]:
    if env in files.shipped() or Path(env).suffix.lower() in (".yaml", ".yml", ".json"):
        source = read_source(env, trusted=trusted)
        for note in source.notes:
            logging.getLogger("oarlock").warning("%s", note)
    else:  # any algorithm will do, as only the env's keys are read
        keys = {"algorithm": "ddpg", "env": {"id": env}, "total_steps": 1}
        source = Source(keys, {}, [Path.cwd()])
    config = validated(with_algorithm_and_length(overridden(source, overrides)), None)
    require_trust(
        source,
        config.model_copy(update={"cluster": ClusterSection(), "wandb": WandbSection()}),
        trusted,
    )
    return config, source.search


def _say(label: str, *paragraphs: str) -> None:
    lines = [
        line for each in paragraphs for line in textwrap.wrap(each, 86, subsequent_indent="  ")
    ]
    print(f"{label:<13}" + f"\n{'':<13}".join(lines), flush=True)


@contextmanager
def _gathered_warnings() -> Iterator[BufferingHandler]:
    logger, heard = logging.getLogger("oarlock"), BufferingHandler(sys.maxsize)
    heard.setLevel(logging.WARNING)
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [heard], False
    try:
        yield heard
    except Exception as error:  # a warning may explain it
        for record in heard.buffer:
            error.add_note(f"Warning: {record.getMessage()}")
        raise
    finally:
        logger.handlers, logger.propagate = before


def _agents(envs: EnvBatch) -> Iterator[str]:
    """Neighbours with the same spaces share a line."""
    agents = zip(envs.team.names, envs.codec.spaces.values(), strict=True)
    for (observation, action), group in groupby(agents, lambda agent: agent[1]):
        names = [name for name, _ in group]
        who = ", ".join(names) if len(names) < 5 else f"{names[0]} to {names[-1]} ({len(names)})"
        yield f"{who}: observation {_described(observation)}, action {_described(action)}"
    if not envs.codec.by_name and agent_spaces(*envs.codec.spaces[envs.codec.keys[0]]):
        yield "each part is an agent under a team's algorithm, or with env.team=true"
    if envs.team.seats:
        yield "they take turns"
    if envs.team.state_size:
        yield f"central critics see a state of {envs.team.state_size} values"


def _described(space: Any) -> str:
    """Gymnasium would print each bound of a Box."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return f"Dict({', '.join(f'{key}: {_described(part)}' for key, part in parts.items())})"
    if parts is not None:
        return f"Tuple({', '.join(map(_described, parts))})"
    if hasattr(space, "low") and space.low.size:
        return f"Box({space.low.min():.4g}, {space.high.max():.4g}, {space.shape}, {space.dtype})"
    return textwrap.shorten(repr(space), 60)


def _play(envs: EnvBatch, seed: int, seconds: float) -> tuple[list[Episode], int, float]:
    """The episodes that ended, the steps of each copy, and the env's own steps a second."""
    act, obs, episodes = at_random(envs.team, seed), envs.reset(seed), list[Episode]()
    returns, lengths = np.zeros((envs.copies, len(envs.team))), np.zeros(envs.copies, int)
    steps, busy, deadline = 0, 0.0, time.perf_counter() + seconds
    while steps < 2 or time.perf_counter() < deadline:
        action, began = act(mask_absent(envs.team, obs)), time.perf_counter()
        try:
            step = envs.step(action)
        except InputError as error:
            raise InputError(f"At step {steps + 1:,}. {error}") from None
        if steps:
            busy += time.perf_counter() - began
        else:  # the first step may compile the env, so it is not timed
            deadline += time.perf_counter() - began
        obs, returns, lengths, steps = step.obs, returns + step.points, lengths + 1, steps + 1
        for copy in np.flatnonzero(step.ended):
            terminated = bool(step.terminated[copy].all())
            episodes.append(Episode(returns[copy].copy(), int(lengths[copy]), terminated))
            returns[copy], lengths[copy] = 0, 0
        if steps >= ENOUGH_STEPS and len(episodes) >= ENOUGH_EPISODES * envs.copies:
            break
    return episodes, steps, (steps - 1) * envs.copies / busy


def _repeats(
    fresh: Callable[[int], AbstractContextManager[EnvBatch]], seed: int, steps: int
) -> str:
    """``fresh`` makes new envs, under a seed for the global generators."""

    def trace(envs: EnvBatch) -> list[bytes]:
        act, obs = at_random(envs.team, seed), envs.reset(seed)
        seen = [obs.values.tobytes()]
        for _ in range(steps):
            step = envs.step(act(mask_absent(envs.team, obs)))
            obs = step.obs
            seen.append(obs.values.tobytes() + step.reward.tobytes() + step.ended.tobytes())
        return seen

    with fresh(0) as envs:
        first, again = trace(envs), trace(envs)
    with fresh(1) as envs:
        ignores_globals = trace(envs) == first
    if ignores_globals and again == first:
        return f"yes, from its seed, over {steps} steps"
    if ignores_globals:
        return "yes, but an episode depends on those before it, so resuming may not be exact"
    with fresh(0) as envs:
        pairs = enumerate(zip(first, trace(envs), strict=True))
    differs = next((step for step, (one, other) in pairs if one != other), None)
    if differs is None:
        return (
            "only with `random` and `np.random` seeded, as they are in training. To resume "
            "exactly, draw from a generator that reset() seeds, such as self.np_random"
        )
    where = f"step {differs}" if differs else "reset()"
    return (
        f"no: the same seed and actions differ at {where}. It can be trained, but no two runs will "
        "be the same, and a resumed run starts new episodes"
    )


def _score(episodes: Sequence[Episode], steps: int, team: Team) -> str:
    if not episodes:
        return (
            f"no episode ended in {steps:,} steps. Give it more --seconds, or if they never end, "
            "set env.time_limit."
        )
    means = np.mean([episode.returns for episode in episodes], axis=1)
    text = readable(means.mean())
    if len(means) > 1:
        text += f" +/- {readable(standard_error(means) or 0)}"
    if len(team) > 1:
        text += f" an agent ({readable(means.mean() * len(team))} for the team)"
    length = np.mean([episode.length for episode in episodes])
    return f"{text}, over {len(episodes)} episodes of {length:,.0f} steps on average"


def _hidden_time_limit(episodes: Sequence[Episode]) -> Iterator[str]:
    longest = max((episode.length for episode in episodes), default=0)
    at_limit = [episode.terminated for episode in episodes if episode.length == longest]
    if longest > 1 and len(at_limit) >= max(3, len(episodes) / 4) and all(at_limit):
        yield (
            f"{len(at_limit)} of {len(episodes)} episodes terminate at step {longest}, and none "
            f"lasts longer. If that is a time limit, and not the task's end, set "
            f"env.time_limit={longest}."
        )


def _algorithms(config: Config, team: Team) -> Iterator[str]:
    """Builds each one's agent, so the verdicts are those that training would give.

    A large team's networks would fill the memory, so a few of its agents stand for the rest.
    """
    from oarlock.backend import device
    from oarlock.models.sizes import require_room_for_more_agents

    able, refused, few = [], dict[str, list[str]](), _few_of(team)
    for name in (name for name in ALGORITHMS if not config_class(name).needs_data()):
        keys = {"algorithm": name, "env": config.env.model_dump(), "total_steps": 1}
        try:
            with device.configured("cpu", 1, "stock"), _gathered_warnings():
                built = check(keys)
                own = built.agent_team(few) if team.seats else few
                agent = built.new_agent(own, np.random.SeedSequence(0))
                require_room_for_more_agents(agent.alg.model, len(team) / len(few))
        except InputError as error:
            reason = str(error).removeprefix(f"{name} ").partition(". Use ")[0].rstrip(".")
            if few != team:
                reason = reason.replace(f"{len(few)} ({', '.join(few.names)})", str(len(team)))
            reason = reason.replace(f"which {name} cannot", "which they cannot")
            refused.setdefault(reason, []).append(name)
        else:
            able.append(name)
    best = usual_algorithm(team)[0]
    yield ", ".join(able or ["none"]) + f". Start with {best}." * (best in able)
    for reason, names in refused.items():
        yield f"not {', '.join(names)} ({reason})"


def _few_of(team: Team) -> Team:
    """The first few agents, and one with each other pair of spaces."""
    first: dict[Any, int] = {}
    for index, spaces in enumerate(zip(team.obs_sizes, team.actions, strict=True)):
        first.setdefault(spaces, index)
    chosen = np.arange(len(team)) < FEW
    chosen[list(first.values())] = True
    return subteam(team, chosen)
