"""Holds an exported actor to what ``Policy.predict`` does."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.errors import InputError
from oarlock.policies.export_graph import ActorGraph, as_output
from oarlock.policies.policy import Policy

CHECKED_ROWS = 64
STEPS = 4  # with memory, the rows are played as episodes of this length
Runner = Callable[..., list[np.ndarray]]  # from a model's inputs to its outputs


class Check:
    """Random observations, and the actions that a policy takes on them."""

    def __init__(self, policy: Policy) -> None:
        self._codec = codec = policy._codec
        self._observations = _observations(policy)
        self._actions = []
        for count, row in enumerate(self._observations):
            if count % STEPS == 0:
                policy.reset()
            action = policy.predict(row if codec.by_name else row[codec.keys[0]])
            self._actions.append(action if codec.by_name else {codec.keys[0]: action})
        policy.reset()

    def __call__(self, run: Runner, graph: ActorGraph, index: int) -> np.ndarray:
        """The actions of agent ``index``'s model, if they are the policy's."""
        key = self._codec.keys[index]
        expected = np.array([as_output(graph.actions, each[key]) for each in self._actions])
        inputs = np.array([graph.raw.of(row[key]) for row in self._observations])
        actions = _play(run, inputs, graph.state_size)
        parts = [part for _, part, _ in getattr(graph.actions, "parts", ())] or [graph.actions]
        widths = [getattr(p, "half_width", np.zeros((1, len(p.shape.choices)))) for p in parts]
        tolerance = 1e-3 * np.hstack(widths)
        if actions.dtype.kind == "f":  # the graph is float32, even where the env's actions are not
            rounding = np.spacing(np.abs(expected, dtype=np.float32)).reshape(len(inputs), -1)
            tolerance = tolerance + 4 * rounding
        wrong = (np.abs(actions - expected).reshape(len(inputs), -1) > tolerance).any(axis=1)
        # Two choices may be within rounding of each other.
        ties = int(any(getattr(part, "rounded", True) for part in parts))
        if wrong.sum() > ties or not np.isfinite(actions).all():
            greedy = "greedy_step() must agree with its act()"
            greedy = greedy if graph.state_size else "greedy() must agree with its predict()"
            raise InputError(
                f"The exported actor of {key!r} differs from predict() on {wrong.sum()} of "
                f"{len(inputs)} observations, so nothing was written. It must depend on that "
                f"agent's observation alone, and the agent's {greedy}."
            )
        return actions


def _play(run: Runner, observations: np.ndarray, state_size: int) -> np.ndarray:
    """The action for each observation. Each call is made on one row, and then on the rest."""
    steps = STEPS if state_size else 1
    state = [np.zeros((len(observations) // steps, state_size), np.float32)] * bool(state_size)
    actions = []
    for step in range(steps):
        inputs = [observations[step::steps], *state]
        halves = [run(*(each[rows] for each in inputs)) for rows in (slice(1), slice(1, None))]
        action, *state = map(np.concatenate, zip(*halves, strict=True))
        actions.append(action)
    return np.stack(actions, axis=1).reshape(len(observations), *action.shape[1:])


def _observations(policy: Policy) -> list[dict[Any, Any]]:
    """Random ones, by agent; where the run has statistics, like those that it saw."""
    codec, rng, normaliser = policy._codec, np.random.default_rng(0), policy.agent.normaliser
    rows: list[dict[Any, Any]] = [{} for _ in range(CHECKED_ROWS)]
    for index, (key, columns) in enumerate(zip(codec.keys, codec.team.obs_slices, strict=True)):
        space = copy.deepcopy(codec.spaces[key][0])
        space.seed(0)
        for row in rows:
            row[key] = space.sample()
            if isinstance(space, spaces.Box) and space.low.dtype.kind == "f":
                mean, variance = (
                    (normaliser.mean[columns], normaliser.variance[columns])
                    if normaliser
                    else (0, 1)
                )
                values = rng.normal(mean, np.sqrt(variance), space.low.size)
                row[key] = values.reshape(space.shape).astype(np.float32)
            elif codec._layouts[index].has_mask:
                choices = codec.team.actions[index].choices
                mask = row[key]["action_mask"] = rng.random(sum(choices)) < 0.7
                mask[np.cumsum([0, *choices[:-1]])] = True  # each group keeps a choice
    return rows
