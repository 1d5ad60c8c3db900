"""A grid world as an EnvBatch. Its outputs match those of an Adapter on the original package."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from oarlock.envs.adapter import Adapter
from oarlock.envs.compiled.batch import CompiledBatch
from oarlock.envs.compiled.building import proven_program
from oarlock.envs.compiled.rollouts import PlannedSteps
from oarlock.envs.grids.world import NEVER, World
from oarlock.envs.gymnasium_team import GymnasiumTeamBatch
from oarlock.envs.steps import Observation, Step


class GridBatch(CompiledBatch):
    """``sample`` is one env of the original package. ``on_package(n)`` makes n of them."""

    def __init__(
        self,
        kind: type[World],
        settings: Mapping[str, Any],
        sample: Adapter,
        copies: int,
        on_package: Callable[[int], Adapter],
        terminal_at_limit: bool,
    ) -> None:
        env, self._on_package = sample.envs[0], on_package
        cut = env.spec.max_episode_steps or NEVER
        if not terminal_at_limit and (given := settings[kind.limit_option]):
            # The world's own limit would be a termination, so the batch truncates there instead.
            cut, settings = min(cut, given), {**settings, kind.limit_option: NEVER}
        make = partial(kind, settings, env.unwrapped)
        program = proven_program(make(), partial(GymnasiumTeamBatch, make, 1, sample.name))
        super().__init__(program, sample, copies, cut)
        self._package: Adapter | None = None  # replaces the world after resuming a package's state

    def reset(self, seed: int) -> Observation:
        self.close()
        return super().reset(seed)

    def step(self, action: np.ndarray) -> Step:
        return super().step(action) if self._package is None else self._package.step(action)

    def planned_steps(self, count: int) -> PlannedSteps | None:
        return super().planned_steps(count) if self._package is None else None

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() if self._package is None else self._package.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A state saved by the original package resumes on that package, to stay exact."""
        self.close()
        if "world" in state:
            super().load_state_dict(state)
            return
        self._package = self._on_package(self.copies)
        self._package.reset(0)
        self._package.load_state_dict(state)

    def close(self) -> None:
        if self._package is not None:
            self._package.close()
        self._package = None
