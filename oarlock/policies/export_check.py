"""Checks an exported actor against ``Policy.predict``."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from oarlock.envs.actions import BoxActions, CompositeActions
from oarlock.envs.observations import MASK_KEY
from oarlock.errors import InputError
from oarlock.policies.export_graph import ActorGraph, as_output, own_columns
from oarlock.policies.policy import Policy

CHECKED_ROWS = 64
STEPS = 4  # with memory, the rows are played as episodes of this length
SAMPLED_ROWS, DRAWS = 3, 512
LARGEST_DISTANCE = 0.2  # samples of the same distribution exceed this with probability 3e-9
Runner = Callable[..., list[np.ndarray]]  # from a model's inputs to its outputs


class Check:
    """Random observations and masks, and the actions that a policy takes on them."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._codec = policy, policy._codec
        self._observations, self._masks = _observations(policy), _masks(policy)
        self._best = Policy(
            policy.agent, policy._codec, policy._acting._replace(sample=False), None, policy._team
        )
        self._actions = []
        for count in range(CHECKED_ROWS):
            if count % STEPS == 0:
                self._best.reset()
            self._actions.append(self._predict(self._best, count))

    def _predict(self, policy: Policy, row: int) -> dict[Any, Any]:
        obs, infos = self._observations[row], self._masks[row]
        if self._codec.by_name:
            action = policy.predict(obs, infos)
            return dict(enumerate(action)) if self._codec.as_tuples else action
        (key,) = self._codec.keys
        return {key: policy.predict(obs[key], infos.get(key))}

    def _inputs(self, graph: ActorGraph) -> list[np.ndarray]:
        """The observations, and any masks and flags of who is alive."""
        rows, masks = self._observations, self._masks
        raws = ([each.raw.of(row[each.key]) for each in graph.agents] for row in rows)
        given = {
            "observation": [_side_by_side(graph, arrays) for arrays in raws],
            MASK_KEY: [
                np.concatenate([[], *(row[x.key][MASK_KEY] for x in graph.agents if x.mask_size)])
                for row in masks
            ],
            "alive": np.ones((len(rows), len(graph.agents))),
        }
        return [np.array(given[name], dtype) for name, _, dtype in graph.inputs if name != "state"]

    @cached_property
    def _draws(self) -> list[list[dict[Any, Any]]]:
        """The policy's sampled actions for the first few observations, each from a reset state."""

        def draw(row: int) -> dict[Any, Any]:
            self._policy.reset()
            return self._predict(self._policy, row)

        return [[draw(row) for _ in range(DRAWS)] for row in range(SAMPLED_ROWS)]

    def samples(self, run: Runner, graph: ActorGraph) -> None:
        """Compares the model's samples with the policy's, by the Kolmogorov-Smirnov distance."""
        obs, *masks = self._inputs(graph)
        state = [np.zeros((CHECKED_ROWS, graph.state_size), np.float32)] if graph.state_size else []
        for row, draws in enumerate(self._draws):
            actions = run(*(x[row : row + 1].repeat(DRAWS, 0) for x in (obs, *state, *masks)))[0]
            columns = (np.sort(x.reshape(DRAWS, -1).T) for x in (actions, _outputs(graph, draws)))
            if max(map(_distance, *columns)) > LARGEST_DISTANCE:
                raise InputError(
                    f"The exported actor of {_whose(graph)} does not sample as predict() does, so "
                    "nothing was written. Pass --no-sample to export its best actions."
                )

    def best_actions(self, run: Runner, graph: ActorGraph) -> np.ndarray:
        """Returns the model's greedy actions. Raises if they differ from the policy's."""
        expected, (inputs, *masks) = _outputs(graph, self._actions), self._inputs(graph)
        actions = _play(run, inputs, masks, graph.state_size)
        parts = [part for each in graph.agents for part in _parts(each.actions)]
        widths = [
            part.half_width if isinstance(part, BoxActions) else np.zeros(len(part.shape.choices))
            for part in parts
        ]
        tolerance = 1e-3 * np.concatenate([*map(np.ravel, widths)])
        if actions.dtype.kind == "f":  # the graph is float32, even where the env's actions are not
            rounding = np.spacing(np.abs(expected, dtype=np.float32)).reshape(len(inputs), -1)
            tolerance = tolerance + 4 * rounding
        wrong = (np.abs(actions - expected).reshape(len(inputs), -1) > tolerance).any(axis=1)
        # Allow one mismatch with discrete actions: two choices may tie within rounding error.
        ties = int(any(not isinstance(part, BoxActions) or part.rounded for part in parts))
        if wrong.sum() > ties or not np.isfinite(actions).all():
            greedy = "greedy_step() must agree with its act()"
            greedy = greedy if graph.state_size else "greedy() must agree with its predict()"
            raise InputError(
                f"The exported actor of {_whose(graph)} differs from predict() on {wrong.sum()} of "
                f"{len(inputs)} observations, so nothing was written. The agent's {greedy}."
            )
        return actions


def _whose(graph: ActorGraph) -> str:
    return "the team" if graph.is_team else repr(graph.agents[0].key)


def _parts(actions: Any) -> list[Any]:
    is_composite = isinstance(actions, CompositeActions)
    return [part for _, part, _ in actions.parts] if is_composite else [actions]


def _side_by_side(graph: ActorGraph, arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([*map(np.ravel, arrays)]) if graph.is_team else arrays[0]


def _outputs(graph: ActorGraph, actions: list[dict[Any, Any]]) -> np.ndarray:
    """The policy's actions, by agent, as the model gives them."""
    each = ([as_output(x.actions, action[x.key]) for x in graph.agents] for action in actions)
    return np.array([_side_by_side(graph, arrays) for arrays in each])


def _distance(one: np.ndarray, other: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance between two sorted samples, ignoring rounding error."""
    slack = 1e-5 * np.abs(other).max()
    gaps = (
        np.arange(1, DRAWS + 1) - y.searchsorted(x + slack, "right")
        for x, y in ((one, other), (other, one))
    )
    return max(gap.max() for gap in gaps) / DRAWS


def _play(
    run: Runner, observations: np.ndarray, masks: list[np.ndarray], state_size: int
) -> np.ndarray:
    """The action for each observation. Tests two batch sizes: the first row, then the rest."""
    steps = STEPS if state_size else 1
    state = [np.zeros((len(observations) // steps, state_size), np.float32)] if state_size else []
    actions = []
    for step in range(steps):
        inputs = [observations[step::steps], *state, *(each[step::steps] for each in masks)]
        halves = [run(*(each[rows] for each in inputs)) for rows in (slice(1), slice(1, None))]
        action, *state = map(np.concatenate, zip(*halves, strict=True))
        actions.append(action)
    return np.stack(actions, axis=1).reshape(len(observations), *action.shape[1:])


def _observations(policy: Policy) -> list[dict[Any, Any]]:
    """Random observations by agent. Float Boxes follow the run's normaliser statistics, if any."""
    codec, rng, normaliser = policy._codec, np.random.default_rng(0), policy.agent.normaliser
    rows: list[dict[Any, Any]] = [{} for _ in range(CHECKED_ROWS)]
    for index, key in enumerate(codec.keys):
        columns = own_columns(policy._team, codec.team, index)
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
                row[key][MASK_KEY] = _random_mask(codec.team.actions[index].choices, rng)
    return rows


def _masks(policy: Policy) -> list[dict[Any, Any]]:
    """For each observation, the info of each agent that has masks."""
    codec, rng = policy._codec, np.random.default_rng(1)
    agents = list(zip(codec.keys, codec.team.names, codec.team.actions, strict=True))
    return [
        {
            key: {MASK_KEY: _random_mask(action.choices, rng)}
            for key, name, action in agents
            if name in policy._acting.masked
        }
        for _ in range(CHECKED_ROWS)
    ]


def _random_mask(choices: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    mask = rng.random(sum(choices)) < 0.7
    mask[np.cumsum([0, *choices[:-1]]) + rng.integers(choices)] = True  # each group keeps a choice
    return mask
