"""Turns consecutive one-step transitions into n-step ones."""

from typing import Any

import numpy as np

from oarlock.state import Stateful

Fields = dict[str, Any]  # arrays [copies, ...], or None for ones


class NStepWindow(Stateful):
    """Holds each copy's last ``steps`` transitions, and lets the oldest go with its return."""

    def __init__(self, steps: int, gamma: float) -> None:
        if steps < 1:
            raise ValueError(f"An n-step return needs at least one step, not {steps}.")
        self.steps, self.gamma = steps, gamma
        self.window: list[Fields] = []
        self.stops: list[np.ndarray] = []

    def push(self, fields: Fields, stop: np.ndarray) -> Fields | None:
        """Takes one step of every copy, and returns the transitions that began ``steps`` ago.

        No return reaches past a step at which ``stop`` [copies] is true. Such a transition is
        shorter, and ``horizon`` says how long each is.
        """
        if self.steps == 1:
            return fields
        self.window.append(fields)
        self.stops.append(stop)
        return self._release_oldest() if len(self.window) == self.steps else None

    def drain(self) -> list[Fields]:
        """Lets all go, each with the steps that it has, so that what comes next starts afresh."""
        return [self._release_oldest() for _ in range(len(self.window))]

    def _release_oldest(self) -> Fields:
        stops = np.array(self.stops)  # [steps, copies]
        stops[-1] = True
        last, copies = stops.argmax(axis=0), np.arange(stops.shape[1])
        ahead = np.arange(len(stops))[:, None]
        discounts = np.where(ahead <= last, self.gamma**ahead, 0)
        joined = dict(self.window[0], horizon=(last + 1.0)[:, None])
        joined["reward"] = np.einsum("tc,tc...->c...", discounts, self._stack("reward"))
        for name in ("next_obs", "terminal", "next_mask", "next_state"):
            if any(step.get(name) is not None for step in self.window):
                joined[name] = self._stack(name)[last, copies]
        del self.window[0], self.stops[0]
        return joined

    def _stack(self, name: str) -> np.ndarray:
        """[steps, copies, ...]; None stands for ones."""
        values = [step.get(name) for step in self.window]
        example = next(value for value in values if value is not None)
        return np.array([np.ones_like(example) if value is None else value for value in values])
