"""Plays an env in Python, to learn what its attributes hold and to check its compiled form."""

import copy
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oarlock.envs.adapter import Adapter
from oarlock.envs.compiled.batch import CompiledBatch
from oarlock.envs.compiled.layout import LARGEST_COPIED, Snapshot, is_same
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
        # Measuring the size of a global state has reset the env once.
        self._unplayed = {} if self.sample.team.state_size else self._moments[0].attributes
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
            if isinstance(values[0], list) and not all(is_same(values[0], x) for x in values):
                self._changed.add(name)
        self._other = env

    def program(self, cut: int | None) -> Program:
        """The compiled env, once it has done at each step what Python did."""
        played = [moment.attributes for moment in self._moments[1:]]
        program = Program(self._new, played, self._changed, self.sample.codec)
        for name, slot in program.layout.slots.items():
            if slot.is_state:  # it may have changed since, so its first value is compared
                other = self._unplayed.get(name, slot.first)
            else:
                other = eval(f"env.{name}", {"env": self._other})
            if slot.first is not None and not is_same(slot.first, other):
                raise CannotCompile(
                    f"self.{name} differs from one env to the next, and compiled copies are all "
                    "made from one. Draw it in reset()."
                )
        try:
            self._prove(CompiledBatch(program, self.sample, 1, cut))
        except (ArithmeticError, LookupError, ValueError, RuntimeError, AssertionError) as error:
            raise CannotCompile(
                f"In a trial, compiled code raised where Python did not. {error}"
            ) from None
        return program

    def _prove(self, batch: CompiledBatch) -> None:
        state, pairs = batch.storage.state, dict[str, list[tuple[Any, Any]]]()

        def compare(at: int, **given: tuple[Any, Any]) -> None:
            after = self._moments[at + 1].attributes
            own = {f"self.{x}": (state[x][0].copy(), after[x]) for x in state if x in after}
            drawn = (
                batch.storage.generators[0].bit_generator.state == self._moments[at + 1].generator
            )
            for name, pair in (
                own | given | {"agreement of the random streams": (drawn, True)}
            ).items():
                pairs.setdefault(name, []).append(pair)

        self._go_to(batch, 0)
        compare(0, **_seen(batch.restart(), self._first))
        for at, (action, expected) in enumerate(self._steps, 1):
            self._go_to(batch, at)
            step = batch.step(action)
            outcomes = zip(("reward", "termination", "end"), zip(step[1:4], expected[1:4]))  # noqa: B905
            compare(at, **_seen(step.obs, expected.obs), **dict(outcomes))
            pairs["observation"].append((step.final.values, expected.final.values))
            for name, values in (expected.measures or {}).items():
                pairs.setdefault(name, []).append(((step.measures or {}).get(name, 0), values))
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


def _seen(ours: Observation, pythons: Observation) -> dict[str, tuple[Any, Any]]:
    pairs = zip(("observation", "presence", "mask", "state"), zip(ours, pythons), strict=True)  # noqa: B905
    return {name: (one, other) for name, (one, other) in pairs if one is not None is not other}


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
