"""Completes a config: the algorithm, the length and the keys that follow from the env."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from oarlock.config import Config, files
from oarlock.config.checking import ALGORITHMS
from oarlock.config.composing import Source
from oarlock.config.rules import Task, algorithm_for_data, keys_by_rule, usual_algorithm
from oarlock.config.stored import absent_keys
from oarlock.data.log import Log
from oarlock.data.reading import read_log
from oarlock.envs import EnvBatch
from oarlock.envs.sides import learning_team
from oarlock.runs import claim
from oarlock.runs.run import Run, found_in, learned_offline, read_codec
from oarlock.runs.stored_config import read_keys
from oarlock.training import given_env
from oarlock.training.envs import copies_share_state, training_envs
from oarlock.training.validating import left_out, provisional, validated, written_keys

_log = logging.getLogger("oarlock")

# The keys that give a stored policy's weights their shapes and their meaning.
_OF_WEIGHTS = (
    *("hidden", "critic_hidden", "convolutions", "dueling", "frame_scale", "normalise_features"),
    *("normalise_rewards", "normalise_values", "reward_scale", "obs_epsilon"),
    *("norm", "critic_norm"),
)


class Setup(NamedTuple):
    config: Config
    envs: EnvBatch  # for training; on a cluster, one copy that shows the spaces
    by_rule: dict[str, Any]  # dotted keys
    choice: str | None  # says what was chosen, if the algorithm or the length was
    log: Log | None


def with_algorithm_and_length(source: Source) -> Source:
    """Chooses whichever of the two is left out, for which it makes the env."""
    if not left_out(source):
        return source
    config = provisional(source)
    with ExitStack() as stack:
        log = read_log(config, source.search)
        task = _task(config, training_envs(config, source.search, stack, log), source, log)
        return _with(source, _algorithm_and_length(source, task)[0])


def set_up(source: Source, stack: ExitStack, env: Any = None) -> Setup:
    """A new run's config with every default, and its envs, which ``stack`` closes.

    It makes the env, so check first that the config is trusted.
    """
    config, search = given_env.with_env(provisional(source), env), source.search
    log = read_log(config, search)
    if source.stored:
        return Setup(config, training_envs(config, search, stack, log), {}, None, log)

    def by_rule() -> tuple[Config, dict[str, Any]]:
        plainly = validated(source, None)
        chosen = keys_by_rule(plainly, task, written_keys(source))
        chosen |= _as_in_init(plainly, source, chosen)
        return given_env.with_env(validated(_with(source, chosen), None), env), chosen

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
                if task.is_batched or not copies_share_state(config, search):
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


def _task(config: Config, envs: EnvBatch, source: Source, log: Log | None) -> Task:
    team, run = learning_team(envs.team, config.fixed), _init_run(config, source)
    is_cloned = run is not None and learned_offline(run)
    logged = (0, False) if log is None else (len(log), "rewards" in log.fields)
    return Task(team, envs, config, not config.env.single_instance, *logged, is_cloned)


def _algorithm_and_length(source: Source, task: Task) -> tuple[dict[str, Any], str | None]:
    """Those of the two that are left out, and a sentence that says what will be trained."""
    missing, chosen, reason = left_out(source), dict[str, Any](), ""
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


def _with(source: Source, chosen: Mapping[str, Any]) -> Source:
    return source._replace(keys=files.merge(source.keys, chosen))


def _init_run(config: Config, source: Source) -> Run | None:
    """The run that ``init.policy`` names, or of which it names a file."""
    if not config.init.policy:
        return None
    path = found_in(config.init.policy, source.search)
    folder = path if path.is_dir() else path.parent
    return Run(folder) if claim.is_run(folder) else None


def _as_in_init(config: Config, source: Source, by_rule: Collection[str]) -> dict[str, Any]:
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
    fields = type(config).model_fields
    is_same = keys.get("algorithm") == config.algorithm
    if "share_actor" in by_rule or (is_same and not config.init.agents):
        names.append("share_actor")
    own = (fields.keys() & {*names}) - written_keys(source)
    theirs = {name: keys.get(name, fields[name].default) for name in own if is_same or name in keys}
    # A null, which leaves the choice to the model, suits only an algorithm that takes one.
    return {k: x for k, x in sorted(theirs.items()) if x is not None or fields[k].default is None}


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
