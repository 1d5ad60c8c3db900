"""From an env's id, class, function or object to a batch of its copies."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from oarlock.envs.adapter import Adapter
from oarlock.envs.atari import atari_names, is_atari, make_atari, needs_plain_atari, plain_atari
from oarlock.envs.batch import EnvBatch
from oarlock.envs.batched import PACKAGES, make_batched
from oarlock.envs.batched.vector import VectorBatch
from oarlock.envs.checks import CheckedBatch, check_copies
from oarlock.envs.grids import grid_factory, has_grid_world, make_grid, truncated_at_limit
from oarlock.envs.gymnasium_batch import GymnasiumBatch
from oarlock.envs.gymnasium_team import GymnasiumTeamBatch, is_team
from oarlock.envs.mpe import make_mpe, mpe_modules, scenario_name
from oarlock.envs.options import check_options, construct, names_option, takes_option
from oarlock.envs.pettingzoo_batch import PettingZooBatch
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
from oarlock.envs.singles import single_envs
from oarlock.envs.turn_batch import TurnBatch, in_turns, takes_turns
from oarlock.envs.wrappers import Wrap, layers, made_ready, read_wrappers
from oarlock.errors import InputError, env_fault, suggest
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


class _Request(NamedTuple):
    """The options of ``make_envs`` that apply to every kind of env."""

    copies: int
    wraps: list[Wrap]
    time_limit: int | None
    terminal_at_limit: bool
    team: bool | None
    state: bool
    reference: bool
    render: bool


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
) -> EnvBatch:
    """Makes ``copies`` of a Gymnasium id, an MPE or Atari name, or a ``module:factory``.

    ``env_id`` may also be the factory itself, or an env to copy. ``kwargs`` go to the env. With
    ``reference`` a task runs on mpe2, lbforaging or rware itself, never on a batched world. Files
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
            _refuse(env_id, "Its limit is env.kwargs.max_frames.", time_limit=time_limit)
            _refuse(env_id, "A game has no state().", state=state)
            stack = {"frame_stack": frame_stack} if frame_stack > 1 else {}
            return make_atari(env_id, copies, threads, options | stack, render)
        env_id, implied = plain_atari(env_id)
        options = implied | options
    request = _Request(copies, [], time_limit, terminal_at_limit, team, state, reference, render)
    make = partial(_copies_of, env_id, options, wrappers, search, request)
    if isinstance(env_id, str) and env_id.partition(":")[0] in PACKAGES and ":" in env_id:
        _refuse(env_id, "It steps its copies in one call.", wrappers=wrappers, processes=processes)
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
            _refuse(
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
    request: _Request,
    copies: int,
) -> EnvBatch:
    request = request._replace(copies=copies, wraps=read_wrappers(wrappers, search))
    if not isinstance(env, str):
        return _from_factory(_name_of(env), env, options, request)
    if env.startswith(OPEN_SPIEL):
        require("pyspiel", "open-spiel", f"Env {env}")
        from oarlock.envs.open_spiel import OpenSpielBatch, OpenSpielEnv, load_game

        game = load_game(env.removeprefix(OPEN_SPIEL), options)
        if request.wraps or request.time_limit or request.state:
            return _adapted(env, partial(OpenSpielEnv, game), request)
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
            return _from_factory(env, import_attribute(env, search), options, request)
    import_benchmark(name)
    if (known := registered(name)) is not None:
        return _from_registry(known, options, request)
    if (factory := other_factory(name)) is not None:
        if request.render and in_pettingzoo(name):
            options = options | {"render_mode": "rgb_array"}
        return _from_factory(name, factory, options, request)
    if not source and scenario_name(name) in mpe_modules():
        _refuse(name, "Its limit is env.kwargs.max_cycles.", time_limit=request.time_limit)
        reference = request.reference or request.render
        return make_mpe(name, request.copies, options, reference, request.wraps, request.state)
    hint = suggest(name, known_envs()) or (
        "Give a Gymnasium id, an MPE or Atari name, 'module:factory' or 'file.py:factory'. An id "
        "that a package registers is 'package:id'."
    )
    raise InputError(f"Unknown env {env!r}. {hint}")


def _from_registry(name: str, options: dict[str, Any], request: _Request) -> EnvBatch:
    if gymnasium.registry[name].entry_point is None:  # it is only a vector
        return _from_factory(name, partial(gymnasium.make_vec, name), options, request)
    if not has_grid_world(name):
        return _adapted(name, registry_factory(name, options, request.render), request)
    make, request = grid_factory(name, options, request.render), request._replace(team=True)
    if request.reference or request.render:
        return _adapted(name, make, request)

    def on_package(copies: int) -> Adapter:
        return _adapted(name, make, request._replace(copies=copies))

    return make_grid(
        name, request.copies, on_package, bool(request.wraps), request.terminal_at_limit
    )


def _from_factory(name: str, factory: Any, options: dict[str, Any], request: _Request) -> EnvBatch:
    if isinstance(factory, type) and issubclass(factory, EnvBatch):
        reason = "An EnvBatch steps its own copies."
        _refuse(name, reason, wrappers=request.wraps, time_limit=request.time_limit)
        if "copies" in options:
            raise InputError(f"Env {name}: set the number of copies with env.copies.")
        options = {"copies": request.copies, **options}
    elif not isinstance(factory, type) and hasattr(factory, "step") and hasattr(factory, "reset"):
        _refuse(name, "It is an env that is already made.", kwargs=options)
        return _of_any_kind(name, partial(_copy_of, factory, name), request)
    if not callable(factory):
        raise InputError(f"Env {name} must be a class or a function that makes a new env.")
    if request.render and takes_option(factory, "render_mode"):
        options["render_mode"] = "rgb_array"
    is_resized = names_option(factory, "num_envs") and "num_envs" not in options
    if is_resized:
        options = options | {"num_envs": request.copies}
    make = partial(construct, name, factory, factory, check_options(name, factory, options))
    if isinstance(factory, type) and issubclass(factory, EnvBatch):
        return CheckedBatch(make(), name, request.state)
    return _of_any_kind(name, make, request, is_resized)


def _of_any_kind(
    name: str, make: Callable[[], Any], request: _Request, is_resized: bool = False
) -> EnvBatch:
    """A vector env steps as a batch, unless it is a plain loop or an option needs its envs."""
    try:
        first = make()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise env_fault(error, name)  # noqa: B904
    needs_singles = request.wraps or request.state or request.time_limit or request.team
    if (
        not isinstance(first, VectorEnv)
        or type(first) is SyncVectorEnv
        or (type(first) is AsyncVectorEnv and needs_singles)
    ):
        spare = [first]
        return _adapted(name, lambda: spare.pop() if spare else make(), request)

    def wrapped(vector: Any) -> Any:
        return reduce(lambda inner, wrap: wrap(inner), request.wraps, vector)

    try:
        _refuse(name, "It is a vector env.", state=request.state, time_limit=request.time_limit)
        first = wrapped(first)
    except BaseException:
        first.close()
        raise
    return VectorBatch(first, lambda: wrapped(make()), request.copies, name, not is_resized)


def _adapted(name: str, make: Callable[[], Any], request: _Request) -> Adapter:
    def one() -> Any:
        env = in_turns(next(singles))
        if isinstance(env, EnvBatch):
            raise InputError(f"Env {name} gives an EnvBatch. Name its class, which takes `copies`.")
        if not request.terminal_at_limit:
            env = truncated_at_limit(env)
        for wrap in request.wraps:
            env = wrap(env)
        return env

    with closing(single_envs(make, name)) as singles:
        # Make one env to choose the adapter, then reuse it as the first copy.
        try:
            spare = [made_ready(one())]
            adapter: type[Adapter] = PettingZooBatch
            if isinstance(spare[0], gymnasium.Env):
                adapter = GymnasiumTeamBatch if is_team(spare[0], request.team) else GymnasiumBatch
            elif takes_turns(spare[0]):
                _refuse(
                    name, "Its agents take turns, and have no central critic.", state=request.state
                )
                adapter = TurnBatch
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise env_fault(error, name)  # noqa: B904
        return adapter(
            lambda: spare.pop() if spare else one(),
            request.copies,
            name,
            time_limit=request.time_limit,
            state=request.state,
        )


def _copy_of(env: Any, name: str) -> Any:
    try:
        twin = deepcopy(env)
    except Exception as error:
        raise InputError(
            f"Env {name} cannot be copied ({error}). Give its class, or a function that makes a "
            "new one on each call. Or play this very one, with env.copies=1 and "
            "env.single_instance=true."
        ) from error
    # Copying an EzPickle env rebuilds it from its arguments, so restore attributes set later.
    for original, copied in zip(layers(env), layers(twin), strict=False):
        if hasattr(original, "_ezpickle_args"):
            plain = (bool, int, float, str)
            vars(copied).update({k: v for k, v in vars(original).items() if type(v) in plain})
    return twin


def _refuse(name: str, reason: str, **keys: Any) -> None:
    for key, value in keys.items():
        if value:
            raise InputError(f"Env {name} cannot take env.{key}. {reason}")
