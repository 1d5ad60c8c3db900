"""Level-Based Foraging (Christianos et al. 2020), by the rules of lbforaging 2.0.

Players move on a grid. Adjacent players that load a food together collect it if their levels sum to
at least its level.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from oarlock.envs.grids.world import World, not_counts

ROW, COLUMN, LEVEL = range(3)  # of a player or a food. A food that is gone has level 0
NORTH, SOUTH, WEST, EAST, LOAD = range(1, 6)
FOOD_ATTEMPTS = 1000  # placement attempts before an episode starts with fewer foods
STRONG_ENOUGH = 3  # by default, this many of the weakest players can load any food


class Foraging(World):
    limit_option = "max_episode_steps"

    def __init__(self, settings: Mapping[str, Any], env: Any) -> None:
        super().__init__(settings, env)
        players, foods = settings["players"], settings["max_num_food"]
        self.rows, self.columns = map(int, env.field_size)
        self.sight, self.max_steps = int(settings["sight"]), int(settings["max_episode_steps"])
        self.penalty, top = float(settings["penalty"]), settings["max_food_level"]
        self.coop, self.has_top_level = int(settings["force_coop"]), int(top is not None)
        self.normalise = int(settings["normalize_reward"])
        self.player_width = 3 if settings["observe_agent_levels"] else 2
        # Rows: minimum levels, maximum levels, and room for their shuffled order.
        self.player_levels = np.zeros((3, players), np.int64)
        self.player_levels[0], self.player_levels[1] = env.min_player_level, env.max_player_level
        self.food_levels = np.zeros((3, foods), np.int64)
        self.food_levels[0], self.food_levels[1] = env.min_food_level, 0 if top is None else top
        self.players = np.zeros((players, 3), np.int64)
        self.foods = np.zeros((foods, 3), np.int64)  # in row-major order
        self.targets = np.zeros((players, 2), np.int64)
        self.spawned = 0  # the sum of the episode's foods' levels

    @staticmethod
    def uncovered(settings: Mapping[str, Any], env: Any) -> list[str]:
        levels = ["min_player_level", "max_player_level", "min_food_level"]
        levels += ["max_food_level"] * (settings["max_food_level"] is not None)
        if odd := not_counts(settings, "sight", "max_episode_steps", *levels):
            return odd
        rows, columns = env.field_size
        drawn_up_to_team = settings["max_food_level"] is None and not settings["force_coop"]
        weakest = np.sort(env.min_player_level)[:STRONG_ENOUGH].sum()
        # lbforaging itself raises in some episodes in the last two cases.
        found = {
            "grid_observation": settings["grid_observation"],
            "players": 2 * settings["players"] > rows * columns,
            "penalty": not isinstance(settings["penalty"], Real),
            "field_size": min(rows, columns) < 3
            or (rows != columns and 2 * settings["sight"] >= min(rows, columns)),
            "min_food_level": drawn_up_to_team and np.any(env.min_food_level > weakest),
        }
        return [key for key, is_so in found.items() if is_so]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._place_players()
        self._place_foods()
        self._observe()
        return self.seen, {}

    def step(self, choices: Any) -> Any:
        self._walk(choices)
        left = self._load(choices)
        self.steps += 1
        self._observe()
        return self.seen, self.paid, left == 0 or self.steps >= self.max_steps, False, {}

    def _walk(self, choices: Any) -> None:
        """Players with the same target all stay, even if another steps onto them."""
        players, foods, targets = self.players, self.foods, self.targets
        for player in range(len(players)):
            choice = choices[player]
            row = players[player, ROW] + (choice == SOUTH) - (choice == NORTH)
            column = players[player, COLUMN] + (choice == EAST) - (choice == WEST)
            is_free = 0 <= row < self.rows and 0 <= column < self.columns
            for food in range(len(foods)):
                if foods[food, LEVEL] and foods[food, ROW] == row and foods[food, COLUMN] == column:
                    is_free = False
            targets[player, ROW] = row if is_free else players[player, ROW]
            targets[player, COLUMN] = column if is_free else players[player, COLUMN]
        for player in range(len(players)):
            row, column = targets[player, ROW], targets[player, COLUMN]
            if _count_at(targets, len(players), row, column) == 1:
                players[player, ROW], players[player, COLUMN] = row, column

    def _load(self, choices: Any) -> int:
        """Gives how many foods remain. Their spacing keeps a player from touching two."""
        players, foods, left = self.players, self.foods, 0
        for player in range(len(players)):
            self.paid[player] = 0
        for food in range(len(foods)):
            level, strength = foods[food, LEVEL], 0
            if not level:
                continue
            for player in range(len(players)):
                if choices[player] == LOAD and _distance(players, player, foods, food) == 1:
                    strength += players[player, LEVEL]
            for player in range(len(players) if strength else 0):
                if choices[player] == LOAD and _distance(players, player, foods, food) == 1:
                    share = players[player, LEVEL] * level
                    whole = strength * self.spawned if self.normalise else 1
                    self.paid[player] = share / whole if strength >= level else -self.penalty
            if strength >= level:
                foods[food, LEVEL] = 0
            else:
                left += 1
        return left

    def _observe(self) -> None:
        """Writes each player's observation: visible foods, itself, then visible players.

        Positions are relative to the top-left corner of its view. Each list is padded with
        (-1, -1, 0) for what is out of sight.
        """
        players, foods, sight, width = self.players, self.foods, self.sight, self.player_width
        for player in range(len(players)):
            row, column, values = players[player, ROW], players[player, COLUMN], self.seen[player]
            top, left, at = max(row - sight, 0), max(column - sight, 0), 0
            for food in range(len(foods)):
                y, x, level = foods[food, ROW], foods[food, COLUMN], foods[food, LEVEL]
                if level and abs(y - row) <= sight and abs(x - column) <= sight:
                    at = _write(values, at, 3, y - top, x - left, level)
            while at < 3 * len(foods):
                at = _write(values, at, 3, -1, -1, 0)
            at = _write(values, at, width, row - top, column - left, players[player, LEVEL])
            for other in range(len(players)):
                # Near the top or the left edge, players are seen further off than foods are.
                y, x = players[other, ROW] - top, players[other, COLUMN] - left
                if other != player and 0 <= y <= 2 * sight and 0 <= x <= 2 * sight:
                    at = _write(values, at, width, y, x, players[other, LEVEL])
            while at < len(values):
                at = _write(values, at, width, -1, -1, 0)

    def _shuffle(self, order: np.ndarray) -> None:
        """Fills ``order`` with its own indices, shuffled."""
        for last in range(len(order)):
            other = self.below(last + 1)
            order[last] = order[other]
            order[other] = last

    def _place_players(self) -> None:
        players, levels, order = self.players, self.player_levels, self.player_levels[2]
        self._shuffle(order)
        for player in range(len(players)):
            while True:
                row, column = self.below(self.rows), self.below(self.columns)
                if not _count_at(players, player, row, column):
                    break
            least, most = levels[0, order[player]], levels[1, order[player]]
            players[player, ROW], players[player, COLUMN] = row, column
            players[player, LEVEL] = least + self.below(most - least + 1)

    def _place_foods(self) -> None:
        """They lie off the border, and at least 3 steps apart."""
        players, foods, levels = self.players, self.foods, self.food_levels
        order, team_level = levels[2], 0
        self._shuffle(order)
        for player in range(len(players)):
            own, weaker = players[player, LEVEL], 0
            for other in range(len(players)):
                weaker += players[other, LEVEL] < own + (other < player)
            team_level += own * (weaker < STRONG_ENOUGH)
        for food in range(len(foods)):
            foods[food, LEVEL] = 0
        placed = self.spawned = 0
        for _ in range(FOOD_ATTEMPTS):
            if placed == len(foods):
                break
            row, column = 1 + self.below(self.rows - 2), 1 + self.below(self.columns - 2)
            foods[placed, ROW], foods[placed, COLUMN] = row, column
            is_free = not _count_at(players, len(players), row, column)
            for food in range(placed):
                if foods[food, LEVEL] and _distance(foods, food, foods, placed) < 3:
                    is_free = False
            if is_free:
                most = levels[1, order[placed]] if self.has_top_level else team_level
                least = most if self.coop else levels[0, order[placed]]
                level, at = least + self.below(most - least + 1), placed
                cell = row * self.columns + column
                while at and foods[at - 1, ROW] * self.columns + foods[at - 1, COLUMN] > cell:
                    for part in range(3):
                        foods[at, part] = foods[at - 1, part]
                    at -= 1
                foods[at, ROW], foods[at, COLUMN], foods[at, LEVEL] = row, column, level
                placed, self.spawned = placed + 1, self.spawned + level


def _count_at(places: np.ndarray, among: int, row: int, column: int) -> int:
    """How many of the first ``among`` places are that cell."""
    count = 0
    for index in range(among):
        count += (places[index, ROW] == row) & (places[index, COLUMN] == column)
    return count


def _distance(these: np.ndarray, one: int, those: np.ndarray, other: int) -> int:
    return abs(these[one, ROW] - those[other, ROW]) + abs(these[one, COLUMN] - those[other, COLUMN])


def _write(values: np.ndarray, at: int, width: int, row: int, column: int, level: int) -> int:
    values[at], values[at + 1] = row, column
    if width == 3:
        values[at + 2] = level
    return at + width
