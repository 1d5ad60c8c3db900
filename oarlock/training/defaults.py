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
from oarlock.config.rules import Task, algorithm_for_data, keys_by_rule, usual_algorithm
from oarlock.config.stored import absent_keys, check_stored
from oarlock.data.log import Log
from oarlock.data.reading import read_log
from oarlock.data.spaces import stand_in_for_env
from oarlock.envs import EnvBatch
from oarlock.envs.adapter import Adapter
from oarlock.envs.atari import is_atari
from oarlock.envs.make import usual_spelling
from oarlock.envs.shaping import ShapedBatch
from oarlock.envs.sides import learning_team
from oarlock.extras import require
from oarlock.runs import claim
from oarlock.runs.run import Run, found_in, learned_offline, read_codec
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
    *("normalise_rewards", "normalise_values", "reward_scale", "obs_epsilon"),
)


class Setup(NamedTuple):
    config: Config
    envs: EnvBatch  # for training; on a cluster, one copy that shows the spaces
    by_rule: dict[str, Any]  # dotted keys
    choice: str | None  # says what was chosen, if the algorithm or the length was
    log: Log | None


def prepared(source: Source, overrides: Mapping[str, Any] | None) -> Config:
    """The validated config, with those automatic defaults that need no env."""
    source = overridden(source, overrides)
    config = (check_stored if source.stored else check)(source.keys, source.search, source.places)
    env = config.env.model_copy(update={"id": usual_spelling(config.env.id)})
    config = config.model_copy(update={"env": env})
    files.parse(files.dump(config.model_dump(exclude_unset=True)))  # fails if it cannot be saved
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


def with_algorithm_and_length(source: Source) -> Source:
    """Chooses whichever of the two is left out, for which it makes the env."""
    if not _left_out(source):
        return source
    config = provisional(source)
    with ExitStack() as stack:
        log = read_log(config, source.search)
        task = _task(config, training_envs(config, source.search, stack, log), source, log)
        return _with(source, _algorithm_and_length(source, task)[0])


def provisional(source: Source) -> Config:
    """``prepared``, with stand-ins for an algorithm or a length that is left out."""
    missing, keys = _left_out(source), source.keys
    if "algorithm" in missing:  # any algorithm will do to make the env
        common = {plain(name) for name in Config.model_fields}
        written = {plain(key): value for key, value in flattened(keys).items()}
        stand_in = "sac" if written.get("data.online") else "bc"
        keys = {k: v for k, v in keys.items() if plain(k) in common}
        keys |= {"algorithm": stand_in if written.get("data.source") else "ppo"}
    length = {"total_steps": 1000} if "total_steps" in missing else {}
    return prepared(source._replace(keys=keys), length)


def set_up(source: Source, stack: ExitStack, env: Any = None) -> Setup:
    """A new run's config with every default, and its envs, which ``stack`` closes.

    It makes the env, so check first that the config is trusted.
    """
    config, search = given_env.with_env(provisional(source), env), source.search
    log = read_log(config, search)
    if source.stored:
        return Setup(config, training_envs(config, search, stack, log), {}, None, log)

    def by_rule() -> tuple[Config, dict[str, Any]]:
        plainly = prepared(source, None)
        chosen = keys_by_rule(plainly, task, _written(source)) | _as_in_init(plainly, source)
        return given_env.with_env(prepared(_with(source, chosen), None), env), chosen

    with _not_repeated_later(stack):
        first = stack.enter_context(ExitStack())
        envs = training_envs(config, search, first, log)
        task = _task(config, envs, source, log)
        main_keys, choice = _algorithm_and_length(source, task)
        source = _with(source, main_keys)
        wanted, chosen = by_rule()
        if (wanted.env.model_dump(), wanted.threads) == (config.env.model_dump(), config.threads):
            return Setup(wanted, envs, chosen, choice, log)
        first.close()
        if wanted.env.copies > config.env.copies:
            try:
                if task.is_batched or not _copies_share_state(config, search):
                    return Setup(wanted, training_envs(wanted, search, stack), chosen, choice, log)
            except Exception as error:  # one copy was just made, so it is the others that fail
                _log.warning("Training on one copy of the env, as more cannot be made: %s", error)
            task.allows_copies = False
            wanted, chosen = by_rule()
        return Setup(wanted, training_envs(wanted, search, stack, log), chosen, choice, log)


def with_every_default(source: Source) -> tuple[Config, dict[str, Any]]:
    """The config that ``set_up`` gives, and the keys that it chose."""
    with ExitStack() as stack:
        setup = set_up(source, stack)
    return setup.config, setup.by_rule


def training_envs(
    config: Config,
    search: Sequence[Path],
    stack: ExitStack,
    log: Log | None = None,
    copies: int | None = None,
) -> EnvBatch:
    """Makes the envs, and seeds the global generators until ``stack`` closes.

    With no env, it gives a stand-in that has the spaces of ``log``.
    """
    if copies is None:  # workers make their own; one tells us the spaces
        copies = 1 if config.cluster.workers else config.env.copies
    with ExitStack() as own:
        own.enter_context(global_seed(config.seed))
        if log is None or config.has_env:
            envs = build_envs(config, copies, search, threads=config.threads or 1)
        else:
            envs = stand_in_for_env(log, config)
        own.enter_context(closing(envs))
        scored_sides(config, envs.team.names)  # raises if a pattern matches no agent
        stack.push(own.pop_all())
    return envs


def _task(config: Config, envs: EnvBatch, source: Source, log: Log | None) -> Task:
    team, run = learning_team(envs.team, config.fixed), _init_run(config, source)
    is_cloned = run is not None and learned_offline(run)
    logged = (0, False) if log is None else (len(log), "rewards" in log.fields)
    return Task(team, envs, config, not config.env.single_instance, *logged, is_cloned)


def _left_out(source: Source) -> set[str]:
    """Nothing is chosen for a config that comes from a run, whose env is not yet trusted."""
    return (
        set() if source.stored or source.runs else {"algorithm", "total_steps"} - _written(source)
    )


def _algorithm_and_length(source: Source, task: Task) -> tuple[dict[str, Any], str | None]:
    """Those of the two that are left out, and a sentence that says what will be trained."""
    missing, chosen, reason = _left_out(source), dict[str, Any](), ""
    if not missing:
        return chosen, None
    if "algorithm" in missing:
        chosen["algorithm"], kind = usual_algorithm(task.team)
        if task.logged_rows:
            chosen["data.online"] = is_online = bool(provisional(source).data.online)
            chosen["algorithm"], kind = algorithm_for_data(task, is_online)
        reason = f", as {kind}"
        run = _init_run(provisional(source), source)
        if (
            run
            and not (task.is_cloned or task.logged_rows)
            and (name := str(read_keys(run)[0].get("algorithm"))) in ALGORITHMS
        ):
            chosen["algorithm"], reason = name, ", which init.policy was trained by"
    config = provisional(_with(source, chosen))
    if "total_steps" in missing:
        chosen["total_steps"] = config.usual_steps(task)
    steps = chosen.get("total_steps", config.total_steps)
    unit = "updates" if config.is_offline else "steps"
    return chosen, f"Training {config.algorithm} for {steps:,} {unit}{reason}."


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


def _init_run(config: Config, source: Source) -> Run | None:
    """The run that ``init.policy`` names, or of which it names a file."""
    if not config.init.policy:
        return None
    path = found_in(config.init.policy, source.search)
    folder = path if path.is_dir() else path.parent
    return Run(folder) if claim.is_run(folder) else None


def _as_in_init(config: Config, source: Source) -> dict[str, Any]:
    """Unless the user says otherwise, the networks are those of ``init.policy``."""
    if (run := _init_run(config, source)) is None:
        return {}
    keys, names = read_keys(run)[0], list(_OF_WEIGHTS)
    if learned_offline(run) and keys.get("algorithm") != config.algorithm:  # it is imitated
        return {}
    if keys.get("algorithm") in ALGORITHMS:  # any other would be imported
        keys = absent_keys(keys) | keys
    names += ["pad_images"] * bool(read_codec(run).team.images)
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
