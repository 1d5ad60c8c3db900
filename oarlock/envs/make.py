"""From an env's id, class, function or object to a batch of its copies."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import gymnasium

from oarlock.envs.adapter import Adapter
from oarlock.envs.adapting import Request, adapted, from_factory, refuse
from oarlock.envs.atari import atari_names, is_atari, make_atari, needs_plain_atari, plain_atari
from oarlock.envs.batch import EnvBatch
from oarlock.envs.batched import PACKAGES, make_batched
from oarlock.envs.checks import check_copies
from oarlock.envs.grids import grid_factory, has_grid_world, make_grid
from oarlock.envs.mpe import make_mpe, mpe_modules, scenario_name
from oarlock.envs.processes import in_processes
from oarlock.envs.registry import (
    import_benchmark,
    in_pettingzoo,
    other_factory,
    pettingzoo_ids,
    registered,
    registry_factory,
)
from oarlock.envs.shaping import ShapedBatch
from oarlock.envs.wrappers import read_wrappers
from oarlock.errors import InputError, suggest
from oarlock.extras import require
from oarlock.imports import import_attribute, import_source

# The allowlist has only envs and wrappers. It excludes functions such as gymnasium's `make`, which
# import whatever their options name, and recording wrappers, which write to a path in their
# options.
_OWN_ENV_CLASS = re.compile(r"(gymnasium\.envs|oarlock\.envs)(\.(?!py:|__)\w+)*:[A-Z][\w-]*")
_OWN_FACTORY = re.compile(
    r"mpe2\.\w+_v\d+:parallel_env"
    r"|gymnasium\.wrappers:(?!RecordVideo)[A-Z]\w*|lbforaging:Foraging-[\w-]+|rware:rware-[\w-]+"
    r"|gymnasium_robotics\.mamujoco_v1:parallel_env"
    r"|open_spiel:\w+|(gymnax|jaxmarl|vmas):[\w|-]+"
)


OPEN_SPIEL = "open_spiel:"


def make_envs(
    env_id: Any,
    copies: int = 1,
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: bool = False,
    search: Sequence[Path] = (),
    threads: int = 1,
    render: bool = False,
    wrappers: Sequence[str | Mapping[str, Any]] = (),
    frame_stack: int = 1,
    common_reward: str | None = None,
    time_limit: int | None = None,
    terminal_at_limit: bool = False,
    team: bool | None = None,
    state: bool = False,
    processes: int = 0,
    compile: bool = True,
) -> EnvBatch:
    """Makes ``copies`` of a Gymnasium id, an MPE or Atari name, or a ``module:factory``.

    ``env_id`` may also be the factory itself, or an env to copy. ``kwargs`` go to the env. With
    ``reference`` a task runs on mpe2, lbforaging or rware itself, never on a batched world, and a
    ``CompiledEnv`` is not compiled. Files
    and modules are looked for in ``search``, then the working directory. Only Atari, JAX and VMAS
    use more ``threads`` than one. ``render`` makes them ready to be drawn. The rest are the
    config's keys under ``env``.
    """
    check_copies(copies)
    for key, value in (("frame_stack", frame_stack), ("time_limit", time_limit)):
        if value is not None and (type(value) is not int or value < 1):
            raise InputError(f"env.{key} must be a whole number from 1, not {value!r}.")
    if common_reward not in (None, "sum", "mean"):
        raise InputError(f"env.common_reward must be sum or mean, not {common_reward!r}.")
    options = dict(kwargs or {})
    if isinstance(env_id, str) and is_atari(env_id):
        if not needs_plain_atari(env_id, options, bool(wrappers), quiet=reference):
            refuse(env_id, "Its limit is env.kwargs.max_frames.", time_limit=time_limit)
            refuse(env_id, "A game has no state().", state=state)
            stack = {"frame_stack": frame_stack} if frame_stack > 1 else {}
            return make_atari(env_id, copies, threads, options | stack, render)
        env_id, implied = plain_atari(env_id)
        options = implied | options
    ways = reference, render, compile and not (reference or render)
    request = Request(copies, [], time_limit, terminal_at_limit, team, state, *ways)
    make = partial(_copies_of, env_id, options, wrappers, search, request)
    if isinstance(env_id, str) and env_id.partition(":")[0] in PACKAGES and ":" in env_id:
        refuse(env_id, "It steps its copies in one call.", wrappers=wrappers, processes=processes)
        envs = make_batched(
            env_id, copies, options, threads=threads, time_limit=time_limit, state=state
        )
    elif processes and not render:
        envs = in_processes(make, _name_of(env_id), copies, processes)
    else:
        envs = make(copies)
    if frame_stack == 1 and common_reward is None:
        return envs
    try:
        if envs.team.seats:
            reason = "Its agents take turns. For memory, set recurrent."
            refuse(
                _name_of(env_id), reason, frame_stack=frame_stack > 1, common_reward=common_reward
            )
        return ShapedBatch(envs, frame_stack, common_reward)
    except InputError:
        envs.close()
        raise


def usual_spelling(env_id: str) -> str:
    """Corrects the letter case of a known env's id. Other ids are returned unchanged."""
    if ":" in env_id or registered(env_id) or is_atari(env_id):
        return env_id
    known = {name.lower(): name for name in (*atari_names(), *gymnasium.registry)}
    if env_id.lower() in known:
        return known[env_id.lower()]
    return env_id.lower() if scenario_name(env_id.lower()) in mpe_modules() else env_id


def is_env_id(name: str) -> bool:
    """Whether ``make_envs`` would take the name for an env's. It imports no code of the user's."""
    name = usual_spelling(name)
    if ":" in name or is_atari(name) or scenario_name(name) in mpe_modules():
        return True
    import_benchmark(name)
    return bool(registered(name) or other_factory(name))


def known_envs() -> list[str]:
    return [*gymnasium.registry, *mpe_modules(), *atari_names(), *pettingzoo_ids()]


def names_outside_code(env_id: str) -> bool:
    """Whether this env or wrapper would import code outside Oarlock and what it depends on."""
    if _OWN_ENV_CLASS.fullmatch(env_id):  # these modules also hold non-env classes
        with suppress(InputError):
            kind = import_attribute(env_id)
            return not (isinstance(kind, type) and issubclass(kind, _env_classes()))
        return False  # an id in Gymnasium's registry, or nothing at all
    return ":" in env_id and not (_OWN_FACTORY.fullmatch(env_id) or is_atari(env_id))


def _env_classes() -> tuple[type, ...]:
    from pettingzoo import AECEnv, ParallelEnv  # slow, and Gymnasium runs never need it

    return gymnasium.Env, ParallelEnv, AECEnv, EnvBatch


def _name_of(env: Any) -> str:
    if isinstance(env, str):
        return env
    return getattr(env, "__name__", None) or type(getattr(env, "unwrapped", env)).__name__


def _copies_of(
    env: Any,
    options: dict[str, Any],
    wrappers: Sequence[Any],
    search: Sequence[Path],
    request: Request,
    copies: int,
) -> EnvBatch:
    request = request._replace(copies=copies, wraps=read_wrappers(wrappers, search))
    if not isinstance(env, str):
        return from_factory(_name_of(env), env, options, request)
    if env.startswith(OPEN_SPIEL):
        require("pyspiel", "open-spiel", f"Env {env}")
        from oarlock.envs.open_spiel import OpenSpielBatch, OpenSpielEnv, load_game

        game = load_game(env.removeprefix(OPEN_SPIEL), options)
        if request.wraps or request.time_limit or request.state:
            return adapted(env, partial(OpenSpielEnv, game), request)
        return OpenSpielBatch(partial(OpenSpielEnv, game), copies, env)
    source, _, name = env.rpartition(":")
    if source.partition(".")[0] == "gymnasium_robotics":
        require("gymnasium_robotics", "mamujoco", f"Env {env}")
    if source:
        module = import_source(source, search)
        is_attribute = all(part.isidentifier() for part in name.split("."))
        if is_attribute and (
            hasattr(module, name) or not (registered(name) or other_factory(name))
        ):
            return from_factory(env, import_attribute(env, search), options, request)
    import_benchmark(name)
    if (known := registered(name)) is not None:
        return _from_registry(known, options, request)
    if (factory := other_factory(name)) is not None:
        if request.render and in_pettingzoo(name):
            options = options | {"render_mode": "rgb_array"}
        return from_factory(name, factory, options, request)
    if not source and scenario_name(name) in mpe_modules():
        refuse(name, "Its limit is env.kwargs.max_cycles.", time_limit=request.time_limit)
        reference = request.reference or request.render
        return make_mpe(name, request.copies, options, reference, request.wraps, request.state)
    hint = suggest(name, known_envs()) or (
        "Give a Gymnasium id, an MPE or Atari name, 'module:factory' or 'file.py:factory'. An id "
        "that a package registers is 'package:id'."
    )
    raise InputError(f"Unknown env {env!r}. {hint}")


def _from_registry(name: str, options: dict[str, Any], request: Request) -> EnvBatch:
    if gymnasium.registry[name].entry_point is None:  # it is only a vector
        return from_factory(name, partial(gymnasium.make_vec, name), options, request)
    if not has_grid_world(name):
        return adapted(name, registry_factory(name, options, request.render), request)
    make, request = grid_factory(name, options, request.render), request._replace(team=True)
    if not request.compile:
        return adapted(name, make, request)

    def on_package(copies: int) -> Adapter:
        return cast(Adapter, adapted(name, make, request._replace(copies=copies)))

    return make_grid(
        name, request.copies, on_package, bool(request.wraps), request.terminal_at_limit
    )
