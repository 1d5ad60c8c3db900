"""From a factory of ``CompiledEnv`` or ``CompiledGame`` to a batch."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from gymnasium import wrappers

from oarlock.envs.adapter import Adapter
from oarlock.envs.compiled.bases import CompiledGame
from oarlock.envs.compiled.batch import CompiledBatch
from oarlock.envs.compiled.program import Program
from oarlock.envs.compiled.source import CannotCompile
from oarlock.envs.compiled.trial import Trial
from oarlock.envs.old_gym import NewApiWrapper
from oarlock.envs.wrappers import layers
from oarlock.errors import InputError

# Those that `gymnasium.make` adds, and ours around them.
_HARMLESS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, NewApiWrapper)


def python_wrappers(env: Any) -> list[str]:
    """The names of the wrappers that keep this env from being compiled."""
    *around, inner = layers(env)
    around = around[:-1] if isinstance(inner, CompiledGame) else around
    return [type(layer).__name__ for layer in around if type(layer) not in _HARMLESS]


def gymnasium_limit(env: Any) -> int | None:
    limited = (layer for layer in layers(env) if isinstance(layer, wrappers.TimeLimit))
    return min((layer._max_episode_steps for layer in limited), default=None)


def proven_program(new: Any, adapt: Callable[..., Adapter]) -> Program:
    """``new`` is an env that has not been played. ``adapt(time_limit=...)`` makes another."""
    trial = Trial(adapt, new)
    with closing(trial.sample):
        try:
            return trial.program(gymnasium_limit(trial.sample.envs[0]))
        except CannotCompile as error:
            where = f"{error.place}\n" if error.place else ""
            raise InputError(
                f"Env {trial.sample.name} cannot be compiled. {error.cause}\n{where}"
                "To run it as plain Python, set env.compile=false."
            ) from None


def compiled_batch(
    new: Any, adapt: Callable[..., Adapter], time_limit: int | None, copies: int
) -> CompiledBatch:
    """``new`` is an env that has not been played, in its wrappers."""
    program = proven_program(layers(new)[-1], adapt)
    return CompiledBatch(program, adapt(time_limit=time_limit), copies, gymnasium_limit(new))
