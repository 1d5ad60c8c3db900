"""Turns consecutive one-step transitions into n-step ones."""

from typing import Any

import numpy as np

from oarlock.state import Names, Stateful

Fields = dict[str, Any]  # arrays [copies, ...], or None for ones
_OF_THE_LAST_STEP = ("next_obs", "terminal", "next_mask", "next_state")


class NStepWindow(Stateful):
    """Buffers each copy's last ``steps`` transitions; emits the oldest with its n-step return."""

    saved_fields: Names = ("window", "stops")
    setting_fields: Names = ("steps", "gamma")

    def __init__(self, steps: int, gamma: float) -> None:
        if steps < 1:
            raise ValueError(f"An n-step return needs at least one step, not {steps}.")
        self.steps, self.gamma = steps, gamma
        self.window: list[Fields] = []
        self.stops: list[np.ndarray] = []

    def push(self, fields: Fields, stop: np.ndarray) -> Fields | None:
        """Adds one step of every copy. Returns the oldest transitions once ``steps`` are buffered.

        Returns are cut after a step where ``stop`` [copies] is true. ``horizon`` gives the number
        of steps that each transition really spans.
        """
        if self.steps == 1:
            return fields
        self.window.append(fields)
        self.stops.append(stop)
        return self._release_oldest() if len(self.window) == self.steps else None

    def drain(self) -> list[Fields]:
        """Empties the window, returning its transitions with shorter horizons."""
        return [self._release_oldest() for _ in range(len(self.window))]

    def _release_oldest(self) -> Fields:
        window, steps = self.window, len(self.window)
        rewards = np.array([step["reward"] for step in window], np.float64)  # [steps, copies, ...]
        horizon = np.empty((rewards.shape[1], 1))
        horizon.fill(steps)
        last = {}
        for name in _OF_THE_LAST_STEP:
            for step in reversed(window):
                if (values := step.get(name)) is not None:
                    last[name] = values if step is window[-1] else np.ones_like(values)
                    break
        for ahead in range(steps - 2, -1, -1):  # backwards, so each copy's earliest stop wins
            if np.count_nonzero(self.stops[ahead]):
                stop = np.flatnonzero(self.stops[ahead])
                rewards[ahead + 1 :, stop], horizon[stop] = 0, ahead + 1
                for name in last:
                    values, last[name] = window[ahead].get(name), np.array(last[name])
                    last[name][stop] = 1 if values is None else np.asarray(values)[stop]
        reward = rewards[-1]
        for ahead in range(steps - 2, -1, -1):
            reward = rewards[ahead] + self.gamma * reward
        del self.stops[0]
        return {**window.pop(0), **last, "reward": reward, "horizon": horizon}
