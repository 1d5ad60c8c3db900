"""From an env's id to a batch of its copies."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import find_highest_version, load_env_creator

from oarlock.envs.atari import AtariBatch, atari_names, is_atari
from oarlock.envs.batch import EnvBatch
from oarlock.envs.checks import CheckedBatch, check_copies
from oarlock.envs.gymnasium_batch import GymnasiumBatch
from oarlock.envs.mpe import make_mpe, mpe_modules, scenario_name
from oarlock.envs.options import as_kind, check_options, construct, takes_option
from oarlock.envs.pettingzoo_batch import PettingZooBatch
from oarlock.errors import InputError, suggest
from oarlock.extras import missing
from oarlock.imports import import_attribute, import_source

_EXTRAS = ("box2d", "mujoco")
# Envs only: a function such as gymnasium's `make` would import whatever its options name.
_OWN_FACTORY = re.compile(
    r"mpe2\.\w+_v\d+:parallel_env|(gymnasium\.envs|oarlock\.envs)(\.(?!py:)\w+)*:[A-Z][\w-]*"
)


def make_envs(
    env_id: str,
    copies: int = 1,
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: bool = False,
    search: Sequence[Path] = (),
    threads: int = 1,
    render: bool = False,
) -> EnvBatch:
    """Makes ``copies`` of a Gymnasium id, an MPE or Atari name, or a ``module:factory``.

    ``kwargs`` go to the env. With ``reference`` an MPE scenario runs on mpe2 itself, never on the
    batched world. Files and modules are looked for in ``search``, then the working directory.
    Only Atari uses more ``threads`` than one. ``render`` makes them ready to be drawn.
    """
    check_copies(copies)
    options = dict(kwargs or {})
    if is_atari(env_id):
        options = check_options(env_id, AtariBatch, options, also=("name", "copies", "threads"))
        if taken := options.keys() & {"name", "copies", "threads"}:
            raise InputError(f"Env {env_id}: {taken.pop()!r} does not belong in env.kwargs.")
        games = AtariBatch(env_id, copies, threads, **options)
        if render:
            games.open_screens()
        return games
    source, _, name = env_id.rpartition(":")
    if source:
        module = import_source(source, search)
        is_attribute = all(part.isidentifier() for part in name.split("."))
        if is_attribute and (hasattr(module, name) or _registered(name) is None):
            factory = import_attribute(env_id, search)
            if render and callable(factory) and takes_option(factory, "render_mode"):
                options["render_mode"] = "rgb_array"
            return _from_factory(env_id, factory, copies, options)
    if (registered := _registered(name)) is not None:
        options |= {"render_mode": "rgb_array"} if render else {}
        return _from_registry(registered, copies, options)
    if not source and scenario_name(name) in mpe_modules():
        return make_mpe(name, copies, options, reference or render)
    hint = suggest(name, [*gymnasium.registry, *mpe_modules(), *atari_names()]) or (
        "Give a Gymnasium id, an MPE or Atari name, 'module:factory' or 'file.py:factory'."
    )
    raise InputError(f"Unknown env {env_id!r}. {hint}")


def usual_spelling(env_id: str) -> str:
    """A known env's id in its own letter case; any other as it is."""
    if ":" in env_id or _registered(env_id) or is_atari(env_id):
        return env_id
    known = {name.lower(): name for name in (*gymnasium.registry, *atari_names())}
    if env_id.lower() in known:
        return known[env_id.lower()]
    return env_id.lower() if scenario_name(env_id.lower()) in mpe_modules() else env_id


def names_outside_code(env_id: str) -> bool:
    """Whether making this env would import code outside Oarlock, Gymnasium and mpe2."""
    return ":" in env_id and not _OWN_FACTORY.fullmatch(env_id)


def _registered(name: str) -> str | None:
    """The id in Gymnasium's registry; a name without a version means the newest."""
    if name in gymnasium.registry:
        return name
    namespace, _, bare = name.rpartition("/")
    version = find_highest_version(namespace or None, bare)
    return None if version is None else f"{name}-v{version}"


def _from_registry(env_id: str, copies: int, options: dict[str, Any]) -> EnvBatch:
    spec = gymnasium.registry[env_id]
    entry = spec.entry_point
    if "max_episode_steps" in options:
        options["max_episode_steps"] = as_kind(options["max_episode_steps"], "int")
    limit = options.get("max_episode_steps")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise InputError(f"Env {env_id}: max_episode_steps must be at least 1, not {limit!r}.")
    try:
        creator: Any = load_env_creator(entry) if isinstance(entry, str) else entry
        options = check_options(
            env_id,
            creator,
            options,
            also=("max_episode_steps", "disable_env_checker", *spec.kwargs),
            defaults_give_types=str(entry).startswith("gymnasium."),
        )
        # The adapter checks every step itself.
        make = partial(gymnasium.make, env_id, **{"disable_env_checker": True, **options})
        return GymnasiumBatch(partial(construct, env_id, make, creator, options), copies, env_id)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        for extra in _EXTRAS:
            if str(entry).startswith(f"gymnasium.envs.{extra}"):
                raise missing(extra, f"Env {env_id}") from error
        raise InputError(f"Env {env_id} cannot be loaded: {error}") from error


def _from_factory(name: str, factory: Any, copies: int, options: dict[str, Any]) -> EnvBatch:
    if not callable(factory):
        raise InputError(f"Env {name} must be a class or a function that makes a new env.")
    if isinstance(factory, type) and issubclass(factory, EnvBatch):
        if "copies" in options:
            raise InputError(f"Env {name}: set the number of copies with env.copies.")
        arguments = {"copies": copies, **options}
        arguments = check_options(name, factory, arguments)
        return CheckedBatch(construct(name, partial(factory, **arguments), factory, options), name)

    options = check_options(name, factory, options)
    make: Callable[[], Any] = partial(
        construct, name, partial(factory, **options), factory, options
    )
    # The first env tells which adapter it needs, and then serves as the first copy.
    spare = [make()]
    if isinstance(spare[0], EnvBatch):
        raise InputError(f"Env {name} returns an EnvBatch. Name its class, which takes `copies`.")
    adapter = GymnasiumBatch if isinstance(spare[0], gymnasium.Env) else PettingZooBatch
    return adapter(lambda: spare.pop() if spare else make(), copies, name)
