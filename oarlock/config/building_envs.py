"""Builds envs from a config's ``env`` section, for training, scoring and cluster workers."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oarlock.config import Config
from oarlock.config.stored_arrays import with_arrays_loaded
from oarlock.envs import EnvBatch, make_envs
from oarlock.envs.make import names_outside_code
from oarlock.errors import InputError


def env_code(config: Config, also_given: bool = True) -> list[str]:
    """The import strings of the env and its wrappers, where those name outside code.

    An env that ``env=`` gave is not imported, and counts only with ``also_given``.
    """
    names = [config.env.id] if also_given or config.env._given is None else []
    names += [wrapper.id for wrapper in config.env.wrappers]
    return [name for name in names if names_outside_code(name)]


def is_env_object(env: Any) -> bool:
    return not isinstance(env, type) and hasattr(env, "step")


def lives_in_a_process(env_id: str) -> bool:
    """Whether only the process that trained on this env can find it by its id."""
    return env_id.startswith(("<", "__main__:"))


def build_envs(
    config: Config,
    copies: int,
    search: Sequence[Path],
    *,
    threads: int = 1,
    reference: bool = False,
    render: bool = False,
) -> EnvBatch:
    """Builds the envs with all agents, including fixed ones. The options are ``make_envs``'s."""
    env = config.env
    if not config.has_env:
        raise InputError(
            "This run learned from data with no env, so it has none to play in. In Python, give "
            "one as in oarlock.evaluate(run, env=...), or act by oarlock.load(run).predict."
        )
    source = _by_id(env.id) if env._given is None else env._given
    borrowed = env.single_instance and is_env_object(source)
    if is_env_object(source) and config.eval.kwargs and reference:
        raise InputError("eval.kwargs cannot apply to an env that is made already: give its class.")
    shaping = with_arrays_loaded(env.shaping())
    if config.fixed:  # `Opponents.within` applies the common reward, over learners only
        shaping["common_reward"] = None
    wants_a_team = config.for_teams or bool(config.fixed)
    envs = make_envs(
        (lambda: source) if borrowed else source,
        copies,
        {} if is_env_object(source) else with_arrays_loaded(env.kwargs),
        reference=reference,
        search=search,
        threads=threads,
        render=render,
        team=True if env.team is None and wants_a_team else env.team,
        processes=0 if borrowed else env.processes,
        compile=env.compile and not env.single_instance,
        **shaping,
    )
    if borrowed:  # the user's own object is theirs to close
        vars(envs)["close"] = lambda: None
    if env.team not in (None, envs.codec.by_name):
        envs.close()
        raise InputError(
            f"env.team is true, and {env.id} has one agent. A team's observation and action spaces "
            "are Tuples of one length, or Dicts with the same keys."
            if env.team
            else f"env.team is false, and {env.id} can only be played as a team."
        )
    if config.log.info and not reference:
        envs.measure_info(config.log.info)
    return envs


def _by_id(env_id: str) -> str:
    name = env_id.removeprefix("__main__:").partition(".")[0]
    if lives_in_a_process(env_id) and not hasattr(sys.modules["__main__"], name):
        raise InputError(
            f"The env {env_id} was defined in a notebook or a script, and is not here. In Python, "
            "pass it as env=. For eval or video, move it into a file, and write file.py:Name as "
            "env.id in the run's config.yaml."
        )
    return env_id
