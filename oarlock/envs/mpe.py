"""mpe2's scenarios by name: on the batched world where it covers them, else on mpe2 itself."""

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np

from oarlock.envs.batch import EnvBatch
from oarlock.envs.options import check_options, construct, say_once
from oarlock.envs.particles import LIMITED_SIGHT, SCENARIOS, ParticleBatch
from oarlock.envs.particles.measures import measure
from oarlock.envs.particles.sight import Sight
from oarlock.envs.pettingzoo_batch import PettingZooBatch
from oarlock.envs.wrappers import Wrap
from oarlock.errors import InputError

MOST_ENTITIES = 1000  # of a kind
_MAY_BE_ZERO = ("num_obstacles", "num_forests")
_NO_EFFECT = ("dynamic_rescaling", "benchmark_data")  # they change only drawing and infos
_EPISODE_OPTIONS = ("max_cycles", "continuous_actions")


class Mpe2Batch(PettingZooBatch):
    measured = False  # whether to compute task measures; only evaluation does
    _camera: Any = None

    def render(self) -> np.ndarray:
        from oarlock.envs.particles.drawing import Camera

        env = self.envs[0].unwrapped
        if self._camera is None or env.steps == 0:
            self._camera = Camera()
        return self._camera.draw(env.world)

    def _measure(self, copy: int, infos: Any) -> Mapping[str, float]:
        env = self.envs[copy]
        return measure(self.name, env.unwrapped.world, not env.agents) if self.measured else {}

    def close(self) -> None:
        """Leaves the envs open: closing one quits pygame for the whole process."""


@cache
def mpe_modules() -> dict[str, ModuleType]:
    """mpe2's modules by their names without a version."""
    from mpe2.all_modules import mpe_environments  # slow, and Gymnasium runs never need it

    return {scenario_name(key): module for key, module in mpe_environments.items()}


def scenario_name(env_id: str) -> str:
    return re.sub(r"^mpe2?/|_v\d+$", "", env_id)


def make_mpe(
    env_id: str,
    copies: int,
    options: Mapping[str, Any],
    reference: bool,
    wraps: Sequence[Wrap],
    state: bool,
) -> EnvBatch:
    name = scenario_name(env_id)
    module = mpe_modules()[name]
    installed = module.__name__.rpartition(".")[2]
    if env_id.rpartition("/")[2] not in (name, installed):
        say_once(f"The installed mpe2 has no {env_id}: using {installed}.")
    options = check_options(name, module.raw_env, options)
    parameters = inspect.signature(module.raw_env.__init__).parameters
    defaults = {key: parameter.default for key, parameter in parameters.items()}
    _check_ranges(name, options, defaults)

    uncovered = name
    if name in SCENARIOS and not reference:
        own = inspect.signature(SCENARIOS[name]).parameters
        limits = inspect.signature(Sight).parameters if name in LIMITED_SIGHT else ()
        covered = (*own, *limits, *_EPISODE_OPTIONS, *_NO_EFFECT)
        others = [key for key in options if key not in covered and options[key] != defaults[key]]
        others += ["env.wrappers"] * bool(wraps)
        if not others:
            settings = {**defaults, **options}
            scenario = SCENARIOS[name](**{key: settings[key] for key in own})
            scenario.sight = Sight(**{key: settings[key] for key in limits})
            max_cycles, continuous = (settings[key] for key in _EPISODE_OPTIONS)
            return ParticleBatch(scenario, copies, max_cycles, continuous, state)
        uncovered = f"{name} with {', '.join(others)}"

    def make() -> Any:
        env = construct(name, module.parallel_env, module.raw_env, options)
        for wrap in wraps:
            env = wrap(env)
        return env

    envs = Mpe2Batch(make, copies, name, state=state)
    envs.measured = reference
    if not reference:
        say_once(f"The batched world does not cover {uncovered}: using mpe2, which is far slower.")
    return envs


def _check_ranges(name: str, options: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    for key, value in options.items():
        least = 0 if key in _MAY_BE_ZERO else 1
        if type(defaults[key]) is int and value < least:
            raise InputError(f"Env {name}: {key} must be at least {least}, not {value}.")
        if type(defaults[key]) is int and key != "max_cycles" and value > MOST_ENTITIES:
            raise InputError(f"Env {name}: {key} must be at most {MOST_ENTITIES}, not {value}.")
        if key == "local_ratio" and not 0 <= value <= 1:
            raise InputError(f"Env {name}: {key} must lie between 0 and 1, not {value}.")
        if wanted := _wanted_of_sight(key, value):
            raise InputError(f"Env {name}: {key} must be {wanted}, not {value!r}.")


def _wanted_of_sight(key: str, value: Any) -> str | None:
    """Describes the valid values if this ``Sight`` option is invalid. Otherwise None."""
    if key == "knn_mode" and value not in ("compact", "masked"):
        return "compact or masked"
    if value is None:
        return None
    if key.endswith("_neighbors") and not (type(value) is int and 1 <= value <= MOST_ENTITIES):
        return f"a whole number from 1 to {MOST_ENTITIES}"
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return (
        "a number above 0" if key == "radius" and not (is_number and 0 < value < np.inf) else None
    )
