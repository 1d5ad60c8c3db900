"""Plays an env in Python, to learn what its attributes hold and to check its compiled form."""

import copy
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs.adapter import Adapter
from oarlock.envs.compiled.batch import CompiledBatch
from oarlock.envs.compiled.layout import LARGEST_COPIED, Snapshot, is_number
from oarlock.envs.compiled.program import Program
from oarlock.envs.compiled.source import CannotCompile
from oarlock.envs.steps import Observation, Step
from oarlock.envs.wrappers import layers

STEPS, TIME_LIMIT = 64, 40  # the limit makes sure of a second reset
TOLERANCE = 1e-4  # of the largest value. NumPy may compute in float32 where numba has float64
_SHARING = (
    "That happens if two attributes are one array (use .copy()), if a whole number passes 2**63, "
    "or if a list is added or multiplied."
)


class Moment(NamedTuple):
    attributes: Snapshot
    generator: Any


class Trial:
    """A spell of random play. ``adapt(time_limit=...)`` makes one uncompiled copy."""

    def __init__(self, adapt: Callable[..., Adapter], new: Any) -> None:
        self.sample, self._new = adapt(time_limit=TIME_LIMIT), new
        env, rng = layers(self.sample.envs[0])[-1], np.random.default_rng(0)
        env.np_random, reset = np.random.default_rng(0), self.sample.envs[0].reset
        self.sample.envs[0].reset = lambda **_: reset()  # with no seed, as compiled code calls it
        self._moments, self._steps = [_moment(env)], list[tuple[np.ndarray, Step]]()
        before = _large_arrays(env)
        with np.errstate(over="ignore"):
            self._first = obs = self.sample.reset(0)
            self._moments.append(_moment(env))
            for _ in range(STEPS):
                action = rng.uniform(-1, 1, (1, self.sample.team.action_size)).astype(np.float32)
                action -= 9 * ~(np.True_ if obs.mask is None else obs.mask)
                self._steps.append((action, step := self.sample.step(action)))
                self._moments.append(_moment(env))
                obs = step.obs
        self._changed = {name for name, _ in _large_arrays(env).items() ^ before.items()}
        for name in vars(env):  # such as a list that a function changes
            values = [each.attributes.get(name) for each in self._moments]
            if isinstance(values[0], list) and not all(_same(values[0], x) for x in values):
                self._changed.add(name)
        self._other = env

    def program(self, cut: int | None) -> Program:
        """The compiled env, once it has done at each step what Python did."""
        played = [moment.attributes for moment in self._moments[1:]]
        program = Program(self._new, played, self._changed, self.sample.codec)
        for name, slot in program.layout.slots.items():
            if not (slot.is_state or _same(slot.first, eval(f"env.{name}", {"env": self._other}))):
                raise CannotCompile(
                    f"self.{name} differs from one env to the next, and compiled copies are all "
                    "made from one. Draw it in reset()."
                )
        self._prove(CompiledBatch(program, self.sample, 1, cut))
        return program

    def _prove(self, batch: CompiledBatch) -> None:
        state, pairs = batch.storage.state, dict[str, list[tuple[Any, Any]]]()

        def compare(at: int, **given: tuple[Any, Any]) -> None:
            after = self._moments[at + 1].attributes
            own = {f"self.{x}": (state[x][0].copy(), after[x]) for x in state if x in after}
            for name, pair in (own | given).items():
                pairs.setdefault(name, []).append(pair)

        self._go_to(batch, 0)
        compare(0, observation=_observations(batch.restart(), self._first))
        for at, (action, expected) in enumerate(self._steps, 1):
            self._go_to(batch, at)
            step = batch.step(action)
            compare(at, observation=_observations(step.obs, expected.obs))
            compare(at, reward=(step.reward, expected.reward), ending=(step.ended, expected.ended))
            pairs["observation"].append((step.final.values, expected.final.values))
        for name, each in pairs.items():
            ours, pythons = (np.concatenate([*map(np.ravel, side)]) * 1.0 for side in zip(*each))  # noqa: B905
            slack = TOLERANCE * np.abs(pythons[np.isfinite(pythons)]).max(initial=0)
            if len(wrong := np.flatnonzero(~np.isclose(ours, pythons, 0, slack, equal_nan=True))):
                raise CannotCompile(
                    f"In a trial, {name if '.' in name else f'the {name}'} had {ours[wrong[0]]:g} "
                    f"when compiled, and {pythons[wrong[0]]:g} in Python. {_SHARING}"
                )

    def _go_to(self, batch: CompiledBatch, at: int) -> None:
        attributes, generator = self._moments[at]
        for name, values in batch.storage.state.items():
            if (given := attributes.get(name)) is not None and np.shape(given) == values.shape[1:]:
                values[0] = given
        batch.storage.generators[0].bit_generator.state = generator


def _observations(ours: Observation, pythons: Observation) -> tuple[np.ndarray, np.ndarray]:
    return ours.values, pythons.values


def _moment(env: Any) -> Moment:
    """An array that cannot be written to is not copied."""
    attributes = {
        name: copy.deepcopy(x) if isinstance(x, list) or _is_writable(x) else x
        for name, x in vars(env).items()
    }
    return Moment(attributes, env.np_random.bit_generator.state)


def _is_writable(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.flags.writeable and x.nbytes <= 16 * LARGEST_COPIED


def _large_arrays(env: Any) -> dict[str, int]:
    arrays = {name: x for name, x in vars(env).items() if isinstance(x, np.ndarray)}
    return {
        name: zlib.crc32(x.tobytes()) for name, x in arrays.items() if x.nbytes > LARGEST_COPIED
    }


def _same(one: Any, other: Any) -> bool:
    try:
        return np.array_equal(one, other, equal_nan=is_number(one) or type(one) is np.ndarray)
    except ValueError:
        return False
