"""The robot warehouse (Papoudakis et al. 2021), by the rules of rware 2.0.

Robots carry requested shelves to a goal. They must put a shelf down off the highways before taking
another. Cells are numbered in row-major order, and the grid is padded by the sensor range.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oarlock.envs.grids.traffic import give_way, scratch_shape
from oarlock.envs.grids.world import NEVER, World, not_counts

CELL, FACING, LOADED, HAS_DELIVERED = range(4)  # of a robot
SHELF, ROBOT = range(2)  # a floor's layers. ROBOT holds the robot's index plus one, or 0
STORED, REQUESTED = 1, 2  # values of the SHELF layer, for standing and carried shelves
KIND, X, Y, HASH = range(4)  # the rows of the plan
OUTSIDE, HIGHWAY, RACK = range(3)  # a cell's kind
FORWARD, TURN_LEFT, TURN_RIGHT, TOGGLE_LOAD = range(1, 5)
UP, DOWN, LEFT, RIGHT = range(4)
TO_THE_LEFT, TO_THE_RIGHT = (LEFT, RIGHT, DOWN, UP), (RIGHT, LEFT, UP, DOWN)
GLOBAL, INDIVIDUAL, TWO_STAGE = range(3)
OWN_VALUES, CELL_VALUES = 8, 7  # in an observation


class Warehouse(World):
    limit_option = "max_steps"

    def __init__(self, settings: Mapping[str, Any], env: Any) -> None:
        super().__init__(settings, env)
        (height, width), self.reach = env.grid_size, int(settings["sensor_range"])
        margin = max(self.reach, 1)
        kinds = np.pad(np.where(env.highways, HIGHWAY, RACK), margin)
        self.stride = stride = kinds.shape[1]
        y, x = np.indices(kinds.shape).reshape(2, -1) - margin
        hashes = [hash(place) for place in zip(x.tolist(), y.tolist(), strict=True)]
        self.plan = np.array([kinds.ravel(), x, y, hashes], np.int64)
        self.goals = np.array([(y + margin) * stride + x + margin for x, y in env.goals], np.int64)
        self.plan.flags.writeable = self.goals.flags.writeable = False  # so the copies share them
        self.max_steps = int(settings["max_steps"] or NEVER)
        self.max_idle = int(settings["max_inactivity_steps"] or NEVER)
        units = (width - 1, height - 1) if settings["normalised_coordinates"] else (1, 1)
        self.x_unit, self.y_unit = map(int, units)
        self.requests, self.payment = (
            int(settings["request_queue_size"]),
            settings["reward_type"].value,
        )
        self.robots = np.zeros((env.n_agents, 4), np.int64)
        self.floor = np.zeros((2, kinds.size), np.int16)
        rows, length = scratch_shape(env.n_agents)
        self.scratch = np.zeros((3 + rows, length), np.int64)
        self.idle_steps = 0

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

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        robots, kinds = self.robots, self.plan[KIND]
        for cell in range(len(kinds)):
            self.floor[SHELF, cell], self.floor[ROBOT, cell] = STORED * (kinds[cell] == RACK), 0
        for robot in range(len(robots)):
            while True:
                cell = self.below(len(kinds))
                if kinds[cell] != OUTSIDE and not self.floor[ROBOT, cell]:
                    break
            self.floor[ROBOT, cell] = robot + 1
            robots[robot, CELL], robots[robot, FACING] = cell, self.below(4)
            robots[robot, LOADED] = robots[robot, HAS_DELIVERED] = 0
        for _ in range(self.requests):
            self._request()
        self.idle_steps = 0
        self._observe()
        return self.seen, {}

    def step(self, choices: Any) -> Any:
        self._drive(choices)
        self._turn_and_lift(choices)
        self.steps += 1
        self.idle_steps += 1
        for goal in self.goals:
            if self.floor[SHELF, goal] == REQUESTED:
                self._request()
                self.floor[SHELF, goal], self.idle_steps = STORED, 0
                self._pay(self.floor[ROBOT, goal] - 1)
        self._observe()
        is_over = self.idle_steps >= self.max_idle or self.steps >= self.max_steps
        return self.seen, self.paid, is_over, False, {}

    def _drive(self, choices: Any) -> None:
        """A wall stops any robot, and a standing shelf stops a loaded one."""
        robots, floor = self.robots, self.floor
        cells, targets, ahead = self.scratch[0][: len(robots)], self.scratch[1], self.scratch[2]
        for robot in range(len(robots)):
            cell = target = robots[robot, CELL]
            if choices[robot] == FORWARD:
                target += (-self.stride, self.stride, -1, 1)[robots[robot, FACING]]
                other = floor[ROBOT, target] - 1
                stands = floor[SHELF, target] != 0 and (other < 0 or robots[other, LOADED] == 0)
                if self.plan[KIND, target] == OUTSIDE or (stands and robots[robot, LOADED]):
                    target = cell
            cells[robot], targets[robot] = cell, target
            self.scratch[2, robot] = floor[ROBOT, target] - 1
        give_way(cells, targets, ahead, self.plan[HASH], self.scratch[3:])
        loads = ahead  # reused as scratch: all robots leave their cells before any arrives
        for robot in range(len(robots)):
            floor[ROBOT, cells[robot]] = 0
            if robots[robot, LOADED]:
                loads[robot], floor[SHELF, cells[robot]] = floor[SHELF, cells[robot]], 0
        for robot in range(len(robots)):
            robots[robot, CELL], floor[ROBOT, targets[robot]] = targets[robot], robot + 1
            if robots[robot, LOADED]:
                floor[SHELF, targets[robot]] = loads[robot]

    def _turn_and_lift(self, choices: Any) -> None:
        robots = self.robots
        for robot in range(len(robots)):
            choice, cell, self.paid[robot] = choices[robot], robots[robot, CELL], 0
            if choice == TURN_LEFT:
                robots[robot, FACING] = TO_THE_LEFT[robots[robot, FACING]]
            elif choice == TURN_RIGHT:
                robots[robot, FACING] = TO_THE_RIGHT[robots[robot, FACING]]
            elif choice == TOGGLE_LOAD and not robots[robot, LOADED]:
                robots[robot, LOADED] = self.floor[SHELF, cell] != 0
            elif choice == TOGGLE_LOAD and self.plan[KIND, cell] == RACK:
                self.paid[robot] = 0.5 * robots[robot, HAS_DELIVERED]
                robots[robot, LOADED] = robots[robot, HAS_DELIVERED] = 0

    def _pay(self, robot: int) -> None:
        """Rewards a delivery. With TWO_STAGE, half of it is paid when the shelf is put down."""
        if self.payment == GLOBAL:
            for each in range(len(self.paid)):
                self.paid[each] += 1
        elif self.payment == INDIVIDUAL:
            self.paid[robot] += 1
        else:
            self.paid[robot] += 0.5
            self.robots[robot, HAS_DELIVERED] = 1

    def _request(self) -> None:
        """Requests a shelf, uniformly at random among those not yet requested."""
        while True:
            cell = self.below(self.floor.shape[1])
            if self.floor[SHELF, cell] == STORED:
                self.floor[SHELF, cell] = REQUESTED
                return

    def _observe(self) -> None:
        """For each robot: x, y, loaded, facing (one-hot) and on a highway. Then for each cell
        around it: a robot, its facing (up if there is none), a shelf, and if that is requested."""
        robots, floor, plan, reach = self.robots, self.floor, self.plan, self.reach
        self.seen.fill(0)
        for robot in range(len(robots)):
            cell, values, at = robots[robot, CELL], self.seen[robot], OWN_VALUES
            values[0], values[1] = plan[X, cell] / self.x_unit, plan[Y, cell] / self.y_unit
            values[2], values[3 + robots[robot, FACING]] = robots[robot, LOADED], 1
            values[7] = plan[KIND, cell] == HIGHWAY
            for row in range(-reach, reach + 1):
                middle = cell + row * self.stride
                for seen in range(middle - reach, middle + reach + 1):
                    other, shelf = floor[ROBOT, seen], floor[SHELF, seen]
                    values[at] = other != 0
                    values[at + 1 + (robots[other - 1, FACING] if other else UP)] = 1
                    values[at + 5], values[at + 6] = shelf != 0, shelf == REQUESTED
                    at += CELL_VALUES
