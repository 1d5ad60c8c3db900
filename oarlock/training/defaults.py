"""Completes a config: the algorithm, the length and the keys that follow from the env."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from oarlock.backend.threads import core_count
from oarlock.config import Config, files
from oarlock.config.building_envs import build_envs
from oarlock.config.checking import ALGORITHMS, check
from oarlock.config.composing import Source, overridden
from oarlock.config.names import flattened, plain
from oarlock.config.rules import Task, keys_by_rule, usual_algorithm
from oarlock.config.stored import absent_keys, check_stored
from oarlock.envs import EnvBatch
from oarlock.envs.adapter import Adapter
from oarlock.envs.atari import is_atari
from oarlock.envs.make import usual_spelling
from oarlock.envs.shaping import ShapedBatch
from oarlock.envs.sides import learning_team
from oarlock.extras import require
from oarlock.runs import claim
from oarlock.runs.run import Run, found_in, read_codec
from oarlock.runs.scoring import scored_sides
from oarlock.runs.stored_config import read_keys
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.global_seed import global_seed
from oarlock.sampling.joint_policy import at_random
from oarlock.training import given_env

_log = logging.getLogger("oarlock")

# The keys that give a stored policy's weights their shapes and their meaning.
_OF_WEIGHTS = (
    *("hidden", "critic_hidden", "convolutions", "dueling", "frame_scale", "normalise_features"),
    *("normalise_rewards", "normalise_values", "reward_scale"),
)


class Setup(NamedTuple):
    config: Config
    envs: EnvBatch  # for training; on a cluster, one copy that shows the spaces
    by_rule: dict[str, Any]  # dotted keys


def prepared(source: Source, overrides: Mapping[str, Any] | None) -> Config:
    """The validated config, with those automatic defaults that need no env."""
    source = overridden(source, overrides)
    config = (check_stored if source.stored else check)(source.keys, source.search, source.places)
    env = config.env.model_copy(update={"id": usual_spelling(config.env.id)})
    config = config.model_copy(update={"env": env})
    files.parse(files.dump(config.model_dump()))  # fail early if it cannot be saved
    if config.wandb.project:
        require("wandb", "wandb", "wandb.project")
    update: dict[str, Any] = {"threads": config.threads or config.default_threads(core_count())}
    # The floors keep a short run from spending most of its time on evaluation.
    seldom = 100_000 if is_atari(config.env.id) else 2000
    for name, times, floor in (("log", 100, 1), ("eval", 10, seldom), ("checkpoint", 10, 2000)):
        section = getattr(config, name)
        if section.every is None:
            every = max(-(-config.total_steps // times), floor)
            update[name] = section.model_copy(update={"every": every})
    return config.model_copy(update=update)


def with_algorithm_and_length(source: Source, env: Any = None) -> tuple[Source, str | None]:
    """Chooses whichever of the two is left out, by making the env. Also says what it chose.

    Nothing is chosen for a config that comes from a run, whose env is not yet trusted.
    """
    written = _written(source)
    if {"algorithm", "total_steps"} <= written or source.stored or source.runs:
        return source, None
    chosen: dict[str, Any] = {}
    keys = source.keys
    if "algorithm" not in written:  # any algorithm will do to make the env
        keys = {k: v for k, v in keys.items() if plain(k) in ("env", "fixed", "seed")}
        keys["algorithm"] = "ppo"
    config = prepared(source._replace(keys=keys), {"total_steps": 1})
    with ExitStack() as stack:
        envs = training_envs(given_env.with_env(config, env), source.search, stack, copies=1)
        task, reason = _task(config, envs), ""
        if "algorithm" not in written:
            chosen["algorithm"], kind = usual_algorithm(task.team)
            reason = f", as the env has {kind}"
        config = prepared(source, chosen | {"total_steps": 1})
        if "total_steps" not in written:
            chosen["total_steps"] = config.usual_steps(task)
    source = _with(source, chosen)
    steps = prepared(source, None).total_steps
    return source, f"Training {config.algorithm} for {steps:,} steps{reason}."


def set_up(source: Source, stack: ExitStack, env: Any = None) -> Setup:
    """A new run's config with every default, and its envs, which ``stack`` closes.

    It makes the env, so check first that the config is trusted.
    """
    config, search = given_env.with_env(prepared(source, None), env), source.search
    if source.stored:
        return Setup(config, training_envs(config, search, stack), {})

    def by_rule(task: Task) -> tuple[Config, dict[str, Any]]:
        chosen = keys_by_rule(config, task, _written(source)) | _as_in_init(config, source)
        return given_env.with_env(prepared(_with(source, chosen), None), env), chosen

    with _not_repeated_later(stack):
        first = stack.enter_context(ExitStack())
        envs = training_envs(config, search, first)
        task = _task(config, envs)
        wanted, chosen = by_rule(task)
        if (wanted.env.model_dump(), wanted.threads) == (config.env.model_dump(), config.threads):
            return Setup(wanted, envs, chosen)
        first.close()
        if wanted.env.copies > config.env.copies:
            try:
                if task.is_batched or not _copies_share_state(config, search):
                    return Setup(wanted, training_envs(wanted, search, stack), chosen)
            except Exception as error:  # one copy was just made, so it is the others that fail
                _log.warning("Training on one copy of the env, as more cannot be made: %s", error)
            task.allows_copies = False
            wanted, chosen = by_rule(task)
        return Setup(wanted, training_envs(wanted, search, stack), chosen)


def with_every_default(source: Source) -> tuple[Config, dict[str, Any]]:
    """The config that ``set_up`` gives, and the keys that it chose."""
    with ExitStack() as stack:
        setup = set_up(source, stack)
    return setup.config, setup.by_rule


def training_envs(
    config: Config, search: Sequence[Path], stack: ExitStack, copies: int | None = None
) -> EnvBatch:
    """Makes the envs, and seeds the global generators until ``stack`` closes."""
    if copies is None:  # workers make their own; one tells us the spaces
        copies = 1 if config.cluster.workers else config.env.copies
    with ExitStack() as own:
        own.enter_context(global_seed(config.seed))
        envs = build_envs(config, copies, search, threads=config.threads or 1)
        own.enter_context(closing(envs))
        scored_sides(config, envs.team.names)  # raises if a pattern matches no agent
        stack.push(own.pop_all())
    return envs


def _task(config: Config, envs: EnvBatch) -> Task:
    return Task(learning_team(envs.team, config.fixed), envs, not config.env.single_instance)


def _written(source: Source) -> set[str]:
    return {plain(key) for key in flattened(source.keys)}


def _with(source: Source, chosen: Mapping[str, Any]) -> Source:
    return source._replace(keys=files.merge(source.keys, chosen))


def _copies_share_state(config: Config, search: Sequence[Path]) -> bool:
    """Plays two copies at random, for at most a fiftieth of the run."""
    with ExitStack() as stack:
        envs = training_envs(config, search, stack, copies=2)
        adapter = envs.unwrapped if isinstance(envs, ShapedBatch) else envs
        if not isinstance(adapter, Adapter):
            return False
        act, obs = at_random(envs.team, config.seed), envs.reset(config.seed)
        for _ in range(config.total_steps // 100):
            if not adapter.is_watching_for_shared_state:
                break
            obs = envs.step(act(mask_absent(envs.team, obs))).obs
        return adapter.shares_state


def _as_in_init(config: Config, source: Source) -> dict[str, Any]:
    """Unless the user says otherwise, the networks are those of ``init.policy``."""
    if not config.init.policy:
        return {}
    path = found_in(config.init.policy, source.search)
    folder = path if path.is_dir() else path.parent
    if not claim.is_run(folder):
        return {}
    keys, names = read_keys(Run(folder))[0], list(_OF_WEIGHTS)
    if keys.get("algorithm") in ALGORITHMS:  # any other would be imported
        keys = absent_keys(keys) | keys
    names += ["pad_images"] * bool(read_codec(Run(folder)).team.images)
    keys = {"pad_images": False} | keys
    own = type(config).model_fields.keys() - _written(source)
    return {name: keys[name] for name in names if name in own and keys.get(name) is not None}


@contextmanager
def _not_repeated_later(stack: ExitStack) -> Iterator[None]:
    """The env is made several times. What it warns of in here is said once until ``stack`` ends."""
    said, is_listening = set[str](), True

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.update([record.getMessage()] * (is_listening and record.levelno >= logging.WARNING))
        return not was_said

    _log.addFilter(is_new)
    stack.callback(_log.removeFilter, is_new)
    yield
    is_listening = False
