"""``train`` and ``resume``: they check the input, which needs no Paddle, and then start the run."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from oarlock.backend.waiting import compiling_noticed
from oarlock.cluster.preflight import check_cluster
from oarlock.config import Config, files
from oarlock.config.building_envs import lives_in_a_process
from oarlock.config.changes import check_changes
from oarlock.config.composing import Source, overridden
from oarlock.config.stored import check_stored
from oarlock.config.unused import unused_keys
from oarlock.data import reading
from oarlock.data.dataset import Dataset
from oarlock.data.log import Log
from oarlock.envs import EnvBatch
from oarlock.errors import InputError, command_line, readable
from oarlock.imports import edits_ignored
from oarlock.runs import checkpoints, claim, liveness, own_code, storage
from oarlock.runs.changes import record_changes
from oarlock.runs.checkpoints import Checkpoint
from oarlock.runs.migrate import as_trained, as_written
from oarlock.runs.opponents import Opponents, find_opponents, stored_opponents, unstacked_codec
from oarlock.runs.run import (
    Run,
    as_the_run_saw,
    code_folders,
    require_same_team,
)
from oarlock.runs.sources import read_source, require_trust
from oarlock.runs.stored_config import (
    algorithm_code,
    code_of_fixed_agents,
    env_code_as_written,
    read_keys,
    write_config,
)
from oarlock.runs.trust import Trust, is_own, sending_keys
from oarlock.runs.trust import require as require_trusted
from oarlock.runs.versions import installed_versions
from oarlock.training import given_env
from oarlock.training.callbacks import Callback
from oarlock.training.defaults import set_up
from oarlock.training.envs import training_envs
from oarlock.training.progress import Progress
from oarlock.training.validating import provisional, validated

_log = logging.getLogger("oarlock")


@edits_ignored()
def train(
    config: str | os.PathLike[str] | Mapping[str, Any] | Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
    callbacks: Sequence[Callback] = (),
    env: Any = None,
    trust: Trust = False,
) -> Run:
    """Trains a shipped config, a YAML file, an env by its name or a dict of keys. Gives the run.

    ``overrides`` may have dotted keys, as in ``{"env.copies": 8}``. ``out`` must be new or empty;
    by default it is a new folder under ``runs``. Each callback gets a ``Report`` for each line of
    metrics. ``env`` takes the place of ``env.id``: a class or a function that makes an env, or an
    env to copy. ``trust`` is as for ``resume``, if the config is a run's or extends one. Bad input
    raises ``InputError`` before any work.
    """
    source = read_source(config, env is not None, trust)
    if env is not None:
        overrides = {**(overrides or {}), "env.id": given_env.name_of(env)}
    folder, search = None if out is None else Path(out).expanduser(), source.search
    if folder is not None:
        claim.refuse_if_taken(folder)
    source = overridden(source, overrides)
    checked = given_env.with_env(provisional(source), env)
    require_trust(source, checked, trust)
    with ExitStack() as stack:
        for note in source.notes:  # log first: they may explain an error from the env
            _log.warning("%s", note)
        if checked.cluster.workers:
            check_cluster(checked)
        stack.enter_context(compiling_noticed(Progress(1, progress).say))
        checked, envs, by_rule, choice, log = set_up(source, stack, env)
        data = None if log is None else Dataset(log, unstacked_codec(envs), checked)
        name = source.name or checked.algorithm.rpartition(":")[2]
        for warning in unused_keys(checked, source.given, envs.team):
            _log.warning("%s", warning)
        checked.agent_team(envs.team)  # refuses a game that the algorithm cannot play
        opponents = find_opponents(checked, envs, search)
        about_data = [] if log is None or data is None else _about_data(log, data, checked)
        for text in filter(None, [*about_data, choice]):
            Progress(checked.total_steps, progress).say(text)

        def create(config: Config) -> Run:
            parts = envs.codec, search, opponents, by_rule
            return stack.enter_context(
                claim.new_run(folder, name, config, *parts, **reading.about(log, config))
            )

        return _train(envs, opponents, checked, search, data, create, None, progress, callbacks)


@edits_ignored()
def resume(
    run: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    progress: bool = True,
    callbacks: Sequence[Callback] = (),
    env: Any = None,
    trust: Trust = False,
) -> Run:
    """Goes on from a run's last sound checkpoint.

    ``overrides`` may raise ``total_steps``, or change other keys that can apply in mid-run. A run
    that was trained with ``env=`` needs it again in another process. A run that somebody else
    trained needs ``trust=True`` if it names their code, a cluster or a project at Weights & Biases.
    """
    stored = Run(run)
    with ExitStack() as stack:
        stack.enter_context(claim.locked(stored.path))
        (keys, places), search = read_keys(stored), code_folders(stored)
        if names := algorithm_code(keys):  # validating the config imports this code
            require_trusted(stored, names + env_code_as_written(keys), trust)
        checkpoint = _last_checkpoint(stored)
        source = overridden(Source(keys, places, search, stored=True), overrides)
        config = as_trained(validated(source, None), stored)
        given_env.require_same_env(config, env)
        config = given_env.with_env_of(stored, config, env)
        uses = [*own_code.named(config, also_given=False), *code_of_fixed_agents(stored, config)]
        require_trusted(stored, uses + sending_keys(config, source.given), trust)
        was = as_trained(check_stored(_keys_at(checkpoint, keys, stored), search), stored)
        step = checkpoint.step if checkpoint else 0
        check_changes(was, config, step)
        if config.device != "cpu" and "device" not in _groups(overrides):
            config = _on_this_machine(config)
        _warn_of_new_versions(stored)
        if config.cluster.workers:
            check_cluster(config)
        log = reading.log_of(stored, config, search, moved="data" in _groups(overrides))
        stack.enter_context(compiling_noticed(Progress(1, progress).say))
        envs = training_envs(config, search, stack, log)
        data = None if log is None else Dataset(log, unstacked_codec(envs), config)
        require_same_team(stored, config, envs.team)
        envs.team = as_the_run_saw(stored, envs.team)

        def reopen(config: Config) -> Run:
            # With env=, the env named in the run's config has not passed the trust check.
            vouched = is_own(stored) or own_code.named(config) == own_code.named(config, False)
            storage.remove_partials(stored.path)
            record_changes(stored, was, config, step, own_code.digests(config, search))
            if (now := stored._about | reading.about(log, config)) != stored._about:
                stored._about = now
                storage.write_json(stored.path / "run.json", now)
            if files.parse(files.dump(config.model_dump())) != keys:  # rewriting loses comments
                write_config(stored.path, config)
            if vouched:
                claim.record_if_needed(stored, config)
            return stored

        saved = (checkpoint, was) if checkpoint else None
        return _train(
            envs,
            stored_opponents(stored, config),
            config,
            search,
            data,
            reopen,
            saved,
            progress,
            callbacks,
        )


def _last_checkpoint(run: Run) -> Checkpoint | None:
    """The latest checkpoint. None only if the run has not trained yet and can start over."""
    checkpoint = checkpoints.latest(run.path / "checkpoints")
    if checkpoint is None and ((run.path / "policy.safetensors").exists() or run.metrics):
        raise InputError(
            f"{run.path} has no checkpoint to go on from, and is left as it is. A new run can "
            f"start from its policy: {command_line(f'init.policy={run.path}')}"
        )
    return checkpoint


def _keys_at(checkpoint: Checkpoint | None, keys: dict[str, Any], run: Run) -> dict[str, Any]:
    """The keys that a checkpoint was saved with. ``keys`` are those of config.yaml."""
    if checkpoint is None:
        return keys
    saved = as_written(files.parse(checkpoint.state["config"]), run._about)
    if (names := algorithm_code(saved)) != algorithm_code(keys) and names:  # untrusted code
        raise InputError(f"algorithm cannot change in the middle of a run (it is {names[0]}).")
    return saved


def _groups(overrides: Mapping[str, Any] | None) -> set[str]:
    return {str(key).lower().partition(".")[0] for key in overrides or {}}


def _train(
    envs: EnvBatch,
    opponents: Opponents,
    config: Config,
    search: Sequence[Path],
    data: Dataset | None,
    open_run: Callable[[Config], Run],
    *options: Any,
) -> Run:
    """Trains, records how the run ended, and adds the resume command to any error."""
    from oarlock.training.trainer import train_on

    opened: list[Run] = []

    def remember(config: Config) -> Run:
        opened.append(open_run(config))
        liveness.note_start(opened[0].path)
        given_env.remember(opened[0], config)
        return opened[0]

    try:
        run = train_on(envs, opponents, config, search, data, remember, *options)
    except BaseException as error:
        for run in opened:
            liveness.note_end(run.path, error)
            for step in list(checkpoints.stored(run.path / "checkpoints"))[-1:]:
                command = command_line("oarlock", "resume", run.path)
                if lives_in_a_process(config.env.id):
                    command = f"oarlock.resume({str(run.path)!r})"
                error.add_note(f"To go on from step {step:,}: {command}")
        raise
    liveness.note_end(run.path, None)
    return run


def _on_this_machine(config: Config) -> Config:
    """Falls back to the CPU if this machine lacks the run's GPU."""
    from oarlock.backend import device

    try:
        device.resolve(config.device)
    except device.MissingDeviceError:
        _log.warning(
            "The run was on %s, which is not here: it goes on with device=cpu.", config.device
        )
        return config.model_copy(update={"device": "cpu"})
    return config


def _warn_of_new_versions(run: Run) -> None:
    then, now = run._about.get("versions"), installed_versions()
    if isinstance(then, dict):
        moved = [f"{k} {v} is now {now[k]}" for k, v in then.items() if now.get(k, v) != v]
        if moved:
            _log.warning("The rest of the run may round differently: %s.", ", ".join(moved))


def _about_data(log: Log, data: Dataset, config: Config) -> list[str]:
    lines = [log.summary()]
    if data.logged_return is not None:
        lines.append(f"Its whole episodes have a mean return of {readable(data.logged_return)}.")
    if config.has_env and config.is_offline:
        lines.append("This run learns from the log alone. The env only scores it.")
    elif config.has_env:
        lines.append("This run learns from the log, and also from its own steps in the env.")
    return lines
