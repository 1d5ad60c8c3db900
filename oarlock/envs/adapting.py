"""From a function that makes an env to a batch of its copies, by the adapter for its kind."""

from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from functools import partial, reduce
from typing import Any, NamedTuple

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from oarlock.envs.adapter import Adapter
from oarlock.envs.batch import EnvBatch
from oarlock.envs.batched.vector import VectorBatch
from oarlock.envs.checks import CheckedBatch
from oarlock.envs.compiled import CompiledEnv, CompiledGame
from oarlock.envs.grids import truncated_at_limit
from oarlock.envs.gymnasium_batch import GymnasiumBatch
from oarlock.envs.gymnasium_team import GymnasiumTeamBatch, is_team
from oarlock.envs.options import check_options, construct, names_option, say_once, takes_option
from oarlock.envs.pettingzoo_batch import PettingZooBatch
from oarlock.envs.singles import single_envs
from oarlock.envs.turn_batch import TurnBatch, in_turns, takes_turns
from oarlock.envs.wrappers import Wrap, layers, made_ready
from oarlock.errors import InputError, env_fault


class Request(NamedTuple):
    """The options of ``make_envs`` that apply to every kind of env."""

    copies: int
    wraps: list[Wrap]
    time_limit: int | None
    terminal_at_limit: bool
    team: bool | None
    state: bool
    reference: bool
    render: bool
    compile: bool


def from_factory(name: str, factory: Any, options: dict[str, Any], request: Request) -> EnvBatch:
    if isinstance(factory, type) and issubclass(factory, EnvBatch):
        reason = "An EnvBatch steps its own copies."
        refuse(name, reason, wrappers=request.wraps, time_limit=request.time_limit)
        if "copies" in options:
            raise InputError(f"Env {name}: set the number of copies with env.copies.")
        options = {"copies": request.copies, **options}
    elif not isinstance(factory, type) and hasattr(factory, "step") and hasattr(factory, "reset"):
        refuse(name, "It is an env that is already made.", kwargs=options)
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
    name: str, make: Callable[[], Any], request: Request, is_resized: bool = False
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
        return adapted(name, lambda: spare.pop() if spare else make(), request)

    def wrapped(vector: Any) -> Any:
        return reduce(lambda inner, wrap: wrap(inner), request.wraps, vector)

    try:
        refuse(name, "It is a vector env.", state=request.state, time_limit=request.time_limit)
        first = wrapped(first)
    except BaseException:
        first.close()
        raise
    return VectorBatch(first, lambda: wrapped(make()), request.copies, name, not is_resized)


def adapted(name: str, make: Callable[[], Any], request: Request) -> EnvBatch:
    def one() -> Any:
        env = next(singles)
        env = env.as_pettingzoo() if isinstance(env, CompiledGame) else in_turns(env)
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
                refuse(
                    name, "Its agents take turns, and have no central critic.", state=request.state
                )
                adapter = TurnBatch
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise env_fault(error, name)  # noqa: B904
        if request.compile and _is_to_be_compiled(spare[0], name):
            from oarlock.envs.compiled.building import compiled_batch  # it imports numba

            adapt = partial(adapter, one, 1, name, state=request.state)
            return compiled_batch(one(), adapt, request.time_limit, request.copies)
        return adapter(
            lambda: spare.pop() if spare else one(),
            request.copies,
            name,
            time_limit=request.time_limit,
            state=request.state,
        )


def _is_to_be_compiled(env: Any, name: str) -> bool:
    if not isinstance(layers(env)[-1], CompiledEnv | CompiledGame):
        return False
    from oarlock.envs.compiled.building import python_wrappers

    if wrappers := python_wrappers(env):
        say_once(f"Env {name} is wrapped in {wrappers[0]}, so it runs as plain Python.")
    return not wrappers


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


def refuse(name: str, reason: str, **keys: Any) -> None:
    for key, value in keys.items():
        if value:
            raise InputError(f"Env {name} cannot take env.{key}. {reason}")
