"""Concatenates several workers' rollouts along the env-copy axis."""

from collections.abc import Sequence

import numpy as np

from oarlock.envs import Observation, Step
from oarlock.sampling.experience import Experience


def join_rollouts(rollouts: Sequence[list[Experience]]) -> list[Experience]:
    if len(rollouts) == 1:
        return rollouts[0]
    # The same observation is a step's `obs`, often its `final`, and the next step's input. Frames
    # are large, so each is concatenated once and cached.
    joined: dict[tuple[int, ...], np.ndarray] = {}

    def observation(parts: Sequence[Observation]) -> Observation:
        values, alive, masks, states = zip(*parts, strict=True)
        key = tuple(map(id, values))
        if key not in joined:
            joined[key] = np.concatenate(values)
        state = None if states[0] is None else np.concatenate(states)
        return Observation(joined[key], _flags(alive, values), _flags(masks, values), state)

    def experience(parts: Sequence[Experience]) -> Experience:
        steps = [part.step for part in parts]
        scored = any(step.score is not None for step in steps)
        step = Step(
            observation([step.obs for step in steps]),
            np.concatenate([step.reward for step in steps]),
            np.concatenate([step.terminated for step in steps]),
            np.concatenate([step.ended for step in steps]),
            observation([step.final for step in steps]),
            np.concatenate([step.points for step in steps]) if scored else None,
            _measures(steps),
        )
        notes = {name: np.concatenate([p.notes[name] for p in parts]) for name in parts[0].notes}
        action = np.concatenate([part.action for part in parts])
        return Experience(observation([part.obs for part in parts]), action, step, notes)

    return [experience(parts) for parts in zip(*rollouts, strict=True)]


def _measures(steps: Sequence[Step]) -> dict[str, np.ndarray] | None:
    """NaN where a worker has no such measure."""
    each = [(step.measures or {}, np.full(len(step.ended), np.nan)) for step in steps]
    names = dict.fromkeys(name for own, _ in each for name in own)
    return {x: np.concatenate([own.get(x, none) for own, none in each]) for x in names} or None


def _flags(parts: Sequence[np.ndarray | None], values: Sequence[np.ndarray]) -> np.ndarray | None:
    """Concatenates boolean masks. None, as a part or as the result, means all true."""
    example = next((part for part in parts if part is not None), None)
    if example is None:
        return None
    return np.concatenate(
        [
            np.ones((len(rows), example.shape[1]), bool) if part is None else part
            for part, rows in zip(parts, values, strict=True)
        ]
    )
