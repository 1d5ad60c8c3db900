"""An env given as ``env=``: a class, a function or an object, such as one from a notebook's cell.

A config can store only its name, so the process remembers the env itself for each run.
"""

import logging
import sys
from typing import Any

from oarlock.config import Config
from oarlock.config.building_envs import is_env_object, lives_in_a_process
from oarlock.errors import InputError
from oarlock.runs.run import Run

_by_run: dict[str, Any] = {}  # keyed by the id in run.json, which survives moving the folder


def name_of(env: Any) -> str:
    """The ``env.id`` for ``env``: ``module:name`` if that resolves to it, else a label in <>."""
    if isinstance(env, str):
        return env
    if is_env_object(env):
        return f"<{type(getattr(env, 'unwrapped', env)).__name__} object>"
    if not callable(env):
        raise InputError(f"env= takes an env, or a class or function that makes one: {env!r:.80}.")
    named = getattr(env, "func", env)  # of a partial
    name = getattr(named, "__name__", type(named).__name__)
    found = f"{getattr(env, '__module__', '')}:{name}"
    return found if _defined_as(found) is env else f"<{name.strip('<>')}>"


def with_env(config: Config, env: Any) -> Config:
    """The config of a new run, whose envs are to be made from ``env`` if that is given."""
    if env is None or isinstance(env, str):
        return config
    if is_env_object(env) and config.env.kwargs:
        raise InputError("env.kwargs cannot apply to an env that is made already: give its class.")
    if config.cluster.workers and config.env.id.startswith("<"):
        raise InputError(f"Workers cannot import {config.env.id}. Define it at the top of a file.")
    return _attached(config, env)


def with_env_of(run: Run, config: Config, env: Any) -> Config:
    """The config of a stored run, with ``env``, or else the env that this process trained it on."""
    if env is not None:
        name_of(env)  # raises if it is not an env
        return _attached(config, env)
    env = _by_run.get(run._about.get("id", ""))
    if env is None:
        return config
    newer = _defined_as(config.env.id)
    if newer is not None and newer is not env:
        logging.getLogger("oarlock").warning(
            "%s has been defined again. %s keeps the one that it trained on, unless given env=.",
            config.env.id,
            run.path,
        )
    return _attached(config, env)


def require_same_env(config: Config, env: Any) -> None:
    """Raises if ``env=`` differs from a resumed run's env, unless that id is process-local."""
    stored = config.env.id
    if env is not None and not lives_in_a_process(stored) and name_of(env) != stored:
        raise InputError(
            f"The env cannot change in the middle of a run (it is {stored}, not {name_of(env)}). "
            "A new run can start from this one's policy with init.policy."
        )


def remember(run: Run, config: Config) -> None:
    if config.env._given is not None and "id" in run._about:
        _by_run[run._about["id"]] = config.env._given


def _attached(config: Config, env: Any) -> Config:
    section = config.env.model_copy()
    section._given = env
    return config.model_copy(update={"env": section})


def _defined_as(name: str) -> Any:
    """The object that ``module:name`` currently refers to, or None. Imports nothing."""
    module, _, attribute = name.rpartition(":")
    return getattr(sys.modules.get(module), attribute, None)
