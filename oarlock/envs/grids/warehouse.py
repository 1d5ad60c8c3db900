"""The robot warehouse (Papoudakis et al. 2021), by the rules of rware 2.0.

Robots carry requested shelves to a goal. They must put a shelf down off the highways before taking
another. Cells are numbered in row-major order, and the grid is padded by the sensor range.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oarlock.backend.borrowing import borrowing, inner
from oarlock.envs.grids.batch import NEVER, World, not_counts
from oarlock.envs.grids.draws import below
from oarlock.envs.grids.traffic import give_way, scratch_shape

CELL, FACING, LOADED, HAS_DELIVERED = range(4)  # of a robot
STEPS, IDLE_STEPS = range(2)  # of an episode
SHELF, ROBOT = range(2)  # a floor's layers. ROBOT holds the robot's index plus one, or 0
STORED, REQUESTED = 1, 2  # values of the SHELF layer, for standing and carried shelves
KIND, X, Y, HASH = range(4)  # the rows of the plan
OUTSIDE, HIGHWAY, RACK = range(3)  # a cell's kind
FORWARD, TURN_LEFT, TURN_RIGHT, TOGGLE_LOAD = range(1, 5)
UP, DOWN, LEFT, RIGHT = range(4)
TO_THE_LEFT, TO_THE_RIGHT = (LEFT, RIGHT, DOWN, UP), (RIGHT, LEFT, UP, DOWN)
GLOBAL, INDIVIDUAL, TWO_STAGE = range(3)
OWN_VALUES, CELL_VALUES = 8, 7  # in an observation
_COUNTS = ("stride", "reach", "requests", "payment", "max_steps", "max_idle", "x_unit", "y_unit")
RULES = np.dtype([(name, np.int64) for name in _COUNTS])


class Warehouse(World):
    limit_option = "max_steps"

    def __init__(self, settings: Mapping[str, Any], env: Any, copies: int) -> None:
        (height, width), reach = env.grid_size, settings["sensor_range"]
        margin = max(reach, 1)
        kinds = np.pad(np.where(env.highways, HIGHWAY, RACK), margin)
        stride = kinds.shape[1]
        y, x = np.indices(kinds.shape).reshape(2, -1) - margin
        hashes = [hash(place) for place in zip(x.tolist(), y.tolist(), strict=True)]
        self._plan = np.array([kinds.ravel(), x, y, hashes], np.int64)
        self._goals = np.array([(y + margin) * stride + x + margin for x, y in env.goals], np.int64)
        limits = (settings[key] or NEVER for key in ("max_steps", "max_inactivity_steps"))
        units = (width - 1, height - 1) if settings["normalised_coordinates"] else (1, 1)
        task = settings["request_queue_size"], settings["reward_type"].value
        self._rules = np.array([(stride, reach, *task, *limits, *units)], RULES)
        self.state = {
            "robots": np.zeros((copies, env.n_agents, 4), np.int64),
            "floors": np.zeros((copies, 2, kinds.size), np.int16),
            "episodes": np.zeros((copies, 2), np.int64),
            "streams": np.zeros(copies, np.uint64),
        }
        self._state = tuple(self.state.values())
        rows, length = scratch_shape(env.n_agents)
        self._scratch = np.zeros((3 + rows, length), np.int64)

    @staticmethod
    def uncovered(settings: Mapping[str, Any], env: Any) -> list[str]:
        limits = [key for key in ("max_steps", "max_inactivity_steps") if settings[key]]
        if odd := not_counts(settings, "sensor_range", "request_queue_size", *limits):
            return odd
        # rware itself eventually raises in the last three cases.
        found = {
            "msg_bits": settings["msg_bits"],
            "observation_type": settings["observation_type"].name != "FLATTENED",
            "n_agents": env.n_agents > min(env.highways.size, 2**15 - 1),
            "request_queue_size": settings["request_queue_size"] >= np.sum(env.highways == 0),
            "normalised_coordinates": settings["normalised_coordinates"] and 1 in env.grid_size,
        }
        return [key for key, is_so in found.items() if is_so]

    def restart(self, which: np.ndarray, values: np.ndarray) -> None:
        _restart(self._rules, self._plan, *self._state, which, values)

    def step(
        self, choices: np.ndarray, values: np.ndarray, reward: np.ndarray, over: np.ndarray
    ) -> int:
        rules, plan, goals, scratch = self._rules, self._plan, self._goals, self._scratch
        return _step(rules, plan, goals, scratch, *self._state, choices, values, reward, over)


@borrowing
def _step(
    all_rules: np.ndarray,
    plan: np.ndarray,
    goals: np.ndarray,
    scratch: np.ndarray,
    robots: np.ndarray,
    floors: np.ndarray,
    episodes: np.ndarray,
    streams: np.ndarray,
    choices: np.ndarray,
    values: np.ndarray,
    reward: np.ndarray,
    over: np.ndarray,
) -> int:
    rules, ends = all_rules[0], 0
    for copy in range(len(robots)):
        team, floor = robots[copy], floors[copy]
        _drive(rules, plan, team, floor, choices[copy], scratch)
        _turn_and_lift(rules, plan, team, floor, choices[copy], reward[copy])
        episodes[copy, STEPS] += 1
        episodes[copy, IDLE_STEPS] += 1
        for goal in goals:
            if floor[SHELF, goal] == REQUESTED:
                _request(floor, streams, copy)
                floor[SHELF, goal], episodes[copy, IDLE_STEPS] = STORED, 0
                _pay(rules, team, floor[ROBOT, goal] - 1, reward[copy])
        is_idle = episodes[copy, IDLE_STEPS] >= rules.max_idle
        over[copy] = is_idle or episodes[copy, STEPS] >= rules.max_steps
        ends += over[copy]
        _observe(rules, plan, team, floor, values[copy])
    return ends


@inner
def _drive(
    rules: Any,
    plan: np.ndarray,
    robots: np.ndarray,
    floor: np.ndarray,
    choices: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """A wall stops any robot, and a standing shelf stops a loaded one."""
    cells, targets, ahead = scratch[0][: len(robots)], scratch[1], scratch[2]
    for robot in range(len(robots)):
        cell = target = robots[robot, CELL]
        if choices[robot] == FORWARD:
            target += (-rules.stride, rules.stride, -1, 1)[robots[robot, FACING]]
            other = floor[ROBOT, target] - 1
            stands = floor[SHELF, target] != 0 and (other < 0 or robots[other, LOADED] == 0)
            if plan[KIND, target] == OUTSIDE or (stands and robots[robot, LOADED]):
                target = cell
        cells[robot], targets[robot], ahead[robot] = cell, target, floor[ROBOT, target] - 1
    give_way(cells, targets, ahead, plan[HASH], scratch[3:])
    loads = ahead  # reused as scratch: all robots leave their cells before any arrives
    for robot in range(len(robots)):
        floor[ROBOT, cells[robot]] = 0
        if robots[robot, LOADED]:
            loads[robot], floor[SHELF, cells[robot]] = floor[SHELF, cells[robot]], 0
    for robot in range(len(robots)):
        robots[robot, CELL], floor[ROBOT, targets[robot]] = targets[robot], robot + 1
        if robots[robot, LOADED]:
            floor[SHELF, targets[robot]] = loads[robot]


@inner
def _turn_and_lift(
    rules: Any,
    plan: np.ndarray,
    robots: np.ndarray,
    floor: np.ndarray,
    choices: np.ndarray,
    reward: np.ndarray,
) -> None:
    for robot in range(len(robots)):
        choice, cell = choices[robot], robots[robot, CELL]
        if choice == TURN_LEFT:
            robots[robot, FACING] = TO_THE_LEFT[robots[robot, FACING]]
        elif choice == TURN_RIGHT:
            robots[robot, FACING] = TO_THE_RIGHT[robots[robot, FACING]]
        elif choice == TOGGLE_LOAD and not robots[robot, LOADED]:
            robots[robot, LOADED] = floor[SHELF, cell] != 0
        elif choice == TOGGLE_LOAD and plan[KIND, cell] == RACK:
            reward[robot] += 0.5 * robots[robot, HAS_DELIVERED]
            robots[robot, LOADED] = robots[robot, HAS_DELIVERED] = 0


@inner
def _pay(rules: Any, robots: np.ndarray, robot: int, reward: np.ndarray) -> None:
    """Rewards a delivery. With TWO_STAGE, the second half is paid when the shelf is put down."""
    if rules.payment == GLOBAL:
        for each in range(len(robots)):
            reward[each] += 1
    elif rules.payment == INDIVIDUAL:
        reward[robot] += 1
    else:
        reward[robot] += 0.5
        robots[robot, HAS_DELIVERED] = 1


@inner
def _request(floor: np.ndarray, streams: np.ndarray, copy: int) -> None:
    """Requests a shelf, uniformly at random among those not yet requested."""
    while True:
        cell = below(floor.shape[1], streams, copy)
        if floor[SHELF, cell] == STORED:
            floor[SHELF, cell] = REQUESTED
            return


@inner
def _observe(
    rules: Any, plan: np.ndarray, robots: np.ndarray, floor: np.ndarray, values: np.ndarray
) -> None:
    """For each robot: x, y, loaded, facing (one-hot) and on a highway. Then for each cell around
    it: a robot, its facing (up if there is none), a shelf, and whether that is requested."""
    for column in range(len(values)):
        values[column] = 0
    at, reach = 0, rules.reach
    for robot in range(len(robots)):
        cell = robots[robot, CELL]
        values[at], values[at + 1] = plan[X, cell] / rules.x_unit, plan[Y, cell] / rules.y_unit
        values[at + 2], values[at + 3 + robots[robot, FACING]] = robots[robot, LOADED], 1
        values[at + 7] = plan[KIND, cell] == HIGHWAY
        at += OWN_VALUES
        for row in range(-reach, reach + 1):
            middle = cell + row * rules.stride
            for seen in range(middle - reach, middle + reach + 1):
                other, shelf = floor[ROBOT, seen], floor[SHELF, seen]
                values[at] = other != 0
                values[at + 1 + (robots[other - 1, FACING] if other else UP)] = 1
                values[at + 5], values[at + 6] = shelf != 0, shelf == REQUESTED
                at += CELL_VALUES


@borrowing
def _restart(
    all_rules: np.ndarray,
    plan: np.ndarray,
    robots: np.ndarray,
    floors: np.ndarray,
    episodes: np.ndarray,
    streams: np.ndarray,
    which: np.ndarray,
    values: np.ndarray,
) -> None:
    rules = all_rules[0]
    for copy in range(len(robots)):
        if not which[copy]:
            continue
        team, floor = robots[copy], floors[copy]
        for cell in range(plan.shape[1]):
            floor[SHELF, cell], floor[ROBOT, cell] = STORED * (plan[KIND, cell] == RACK), 0
        for robot in range(len(team)):
            while True:
                place = below(plan.shape[1], streams, copy)
                if plan[KIND, place] != OUTSIDE and not floor[ROBOT, place]:
                    break
            floor[ROBOT, place] = robot + 1
            team[robot, CELL], team[robot, FACING] = place, below(4, streams, copy)
            team[robot, LOADED] = team[robot, HAS_DELIVERED] = 0
        for _ in range(rules.requests):
            _request(floor, streams, copy)
        episodes[copy, STEPS] = episodes[copy, IDLE_STEPS] = 0
        _observe(rules, plan, team, floor, values[copy])
