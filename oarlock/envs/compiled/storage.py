"""The memory of a compiled env's copies: their records, arrays and generators."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from oarlock.backend.addresses import address_of_generator
from oarlock.envs.compiled.layout import Layout
from oarlock.envs.team import Team

GENERATOR_BYTES = 1000


def bytes_of_a_copy(layout: Layout) -> int:
    own = (slot for slot in layout.slots.values() if slot.is_state)
    arrays = sum(math.prod(slot.shape) * slot.dtype.itemsize for slot in own)
    return layout.record().itemsize + arrays + GENERATOR_BYTES


class Storage:
    """``state`` has each attribute that may change, as an array [copies, ...] to read or write."""

    def __init__(self, layout: Layout, team: Team, copies: int) -> None:
        self._slots, self.records = layout.slots, np.zeros(copies, layout.record())
        self.generators = [np.random.Generator(np.random.PCG64(0)) for _ in range(copies)]
        self.records["generator"] = [*map(address_of_generator, self.generators)]
        sizes = len(team), team.obs_size, team.action_size, team.state_size
        self.records[["agents", "obs_size", "action_size", "state_size"]] = sizes
        self._arrays: dict[str, np.ndarray] = {}
        for name, slot in layout.slots.items():
            if slot.form == "number":
                self._arrays[name] = self.records[slot.field]
                continue
            if slot.is_state:
                array = np.zeros((copies, *slot.shape), slot.dtype)
                offsets = array.strides[0] * np.arange(copies)
            else:
                array, offsets = np.ascontiguousarray(slot.first, slot.dtype), np.zeros(1, int)
            self._arrays[name], self.records[slot.field] = array, array.ctypes.data + offsets
            for (field, _), side in zip(slot.fields[1:], slot.shape, strict=True):
                self.records[field] = side
        self.state = {
            name: self._arrays[name]
            for name, slot in layout.slots.items()
            if (slot.is_state or slot.form == "number") and not name.startswith("<")
        }
        self.load({})

    def seed(self, seed: int) -> None:
        for copy, generator in enumerate(self.generators):
            seeded = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(copy,)))
            generator.bit_generator.state = seeded.state

    def changed(self) -> dict[str, np.ndarray]:
        """The attributes that are no longer those of a new env."""
        return {
            name: values.copy()
            for name, values in self.state.items()
            if (first := self._slots[name].first) is None or (values != np.asarray(first)).any()
        }

    def load(self, changed: Mapping[str, Any]) -> None:
        """Any attribute that is left out is as in a new env."""
        for name, values in changed.items():
            if name not in self.state or np.shape(values) != self.state[name].shape:
                raise ValueError(f"the env no longer has an attribute {name} of the saved shape.")
        for name, values in self.state.items():
            first = self._slots[name].first
            values[...] = changed.get(name, 0 if first is None else first)
