"""Level-Based Foraging (Christianos et al. 2020), by the rules of lbforaging 2.0.

Players move on a grid. Adjacent players that load a food together collect it if their levels sum to
at least its level.
"""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from oarlock.backend.borrowing import borrowing, inner
from oarlock.envs.grids.batch import World, not_counts
from oarlock.envs.grids.draws import below, draw_order

ROW, COLUMN, LEVEL = range(3)  # of a player or a food. A food that is gone has level 0
STEPS, SPAWNED = range(2)  # of an episode: its length, and the sum of its foods' levels
NORTH, SOUTH, WEST, EAST, LOAD = range(1, 6)
FOOD_ATTEMPTS = 1000  # placement attempts before an episode starts with fewer foods
STRONG_ENOUGH = 3  # by default, this many of the weakest players can load any food
RULES = np.dtype(
    [(name, np.int64) for name in ("rows", "columns", "sight", "max_steps")]
    + [("penalty", np.float64)]
    + [(name, bool) for name in ("coop", "normalise", "shows_levels", "has_top_level")],
    align=True,
)


class Foraging(World):
    limit_option = "max_episode_steps"

    def __init__(self, settings: Mapping[str, Any], env: Any, copies: int) -> None:
        players, foods = settings["players"], settings["max_num_food"]
        top = settings["max_food_level"]
        numbers = (settings[key] for key in ("sight", "max_episode_steps", "penalty"))
        flags = (settings[k] for k in ("force_coop", "normalize_reward", "observe_agent_levels"))
        self._rules = np.array([(*env.field_size, *numbers, *flags, top is not None)], RULES)
        # Rows: minimum levels, maximum levels, and scratch space for their shuffled order.
        self._player_levels = np.empty((3, players), np.int64)
        self._player_levels[0], self._player_levels[1] = env.min_player_level, env.max_player_level
        self._food_levels = np.empty((3, foods), np.int64)
        self._food_levels[0], self._food_levels[1] = env.min_food_level, 0 if top is None else top
        self.state = {
            "players": np.zeros((copies, players, 3), np.int64),
            "foods": np.zeros((copies, foods, 3), np.int64),  # in row-major order
            "episodes": np.zeros((copies, 2), np.int64),
            "streams": np.zeros(copies, np.uint64),
        }
        self._players, self._foods, self._episodes, self._streams = self.state.values()
        self._targets = np.zeros((players, 2), np.int64)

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

    def restart(self, which: np.ndarray, values: np.ndarray) -> None:
        state = self._players, self._foods, self._episodes, self._streams
        _restart(self._rules, self._player_levels, self._food_levels, *state, which, values)

    def step(
        self, choices: np.ndarray, values: np.ndarray, reward: np.ndarray, over: np.ndarray
    ) -> int:
        players, foods, episodes = self._players, self._foods, self._episodes
        return _step(
            self._rules, players, foods, episodes, self._targets, choices, values, reward, over
        )


@borrowing
def _step(
    all_rules: np.ndarray,
    players: np.ndarray,
    foods: np.ndarray,
    episodes: np.ndarray,
    targets: np.ndarray,
    choices: np.ndarray,
    values: np.ndarray,
    reward: np.ndarray,
    over: np.ndarray,
) -> int:
    rules, ends = all_rules[0], 0
    for copy in range(len(players)):
        _walk(rules, players[copy], foods[copy], choices[copy], targets)
        spawned = episodes[copy, SPAWNED]
        left = _load(rules, players[copy], foods[copy], choices[copy], spawned, reward[copy])
        episodes[copy, STEPS] += 1
        over[copy] = left == 0 or episodes[copy, STEPS] >= rules.max_steps
        ends += over[copy]
        _observe(rules, players[copy], foods[copy], values[copy])
    return ends


@inner
def _walk(
    rules: Any, players: np.ndarray, foods: np.ndarray, choices: np.ndarray, targets: np.ndarray
) -> None:
    """Moves the players. Those with the same target all stay, even if another steps onto them."""
    for player in range(len(players)):
        choice = choices[player]
        row = players[player, ROW] + (choice == SOUTH) - (choice == NORTH)
        column = players[player, COLUMN] + (choice == EAST) - (choice == WEST)
        is_free = 0 <= row < rules.rows and 0 <= column < rules.columns
        for food in range(len(foods)):
            if foods[food, LEVEL] and foods[food, ROW] == row and foods[food, COLUMN] == column:
                is_free = False
        targets[player, ROW] = row if is_free else players[player, ROW]
        targets[player, COLUMN] = column if is_free else players[player, COLUMN]
    for player in range(len(players)):
        row, column = targets[player, ROW], targets[player, COLUMN]
        if _count_at(targets, row, column) == 1:
            players[player, ROW], players[player, COLUMN] = row, column


@inner
def _load(
    rules: Any,
    players: np.ndarray,
    foods: np.ndarray,
    choices: np.ndarray,
    spawned: int,
    reward: np.ndarray,
) -> int:
    """Loads foods and returns how many remain. Their spacing keeps a player from touching two."""
    left = 0
    for food in range(len(foods)):
        level, strength = foods[food, LEVEL], 0
        if not level:
            continue
        for player in range(len(players)):
            if choices[player] == LOAD and _distance(players, player, foods, food) == 1:
                strength += players[player, LEVEL]
        for player in range(len(players)):
            if choices[player] == LOAD and _distance(players, player, foods, food) == 1:
                share = players[player, LEVEL] * level
                whole = strength * spawned if rules.normalise else 1
                reward[player] = share / whole if strength >= level else -rules.penalty
        if strength >= level:
            foods[food, LEVEL] = 0
        else:
            left += 1
    return left


@inner
def _observe(rules: Any, players: np.ndarray, foods: np.ndarray, values: np.ndarray) -> None:
    """Writes each player's observation: visible foods, itself, then visible players.

    Positions are relative to the top-left corner of its view. Each list is padded with (-1, -1, 0)
    for what is out of sight.
    """
    sight, width, at = rules.sight, 3 if rules.shows_levels else 2, 0
    for player in range(len(players)):
        row, column = players[player, ROW], players[player, COLUMN]
        top, left = max(row - sight, 0), max(column - sight, 0)
        stop = at + 3 * len(foods)
        for food in range(len(foods)):
            y, x, level = foods[food, ROW], foods[food, COLUMN], foods[food, LEVEL]
            if level and abs(y - row) <= sight and abs(x - column) <= sight:
                at = _write(values, at, 3, y - top, x - left, level)
        while at < stop:
            at = _write(values, at, 3, -1, -1, 0)
        stop = at + width * len(players)
        at = _write(values, at, width, row - top, column - left, players[player, LEVEL])
        for other in range(len(players)):
            # Near the top or the left edge, players are seen further off than foods are.
            y, x = players[other, ROW] - top, players[other, COLUMN] - left
            if other != player and 0 <= y <= 2 * sight and 0 <= x <= 2 * sight:
                at = _write(values, at, width, y, x, players[other, LEVEL])
        while at < stop:
            at = _write(values, at, width, -1, -1, 0)


@borrowing
def _restart(
    all_rules: np.ndarray,
    player_levels: np.ndarray,
    food_levels: np.ndarray,
    players: np.ndarray,
    foods: np.ndarray,
    episodes: np.ndarray,
    streams: np.ndarray,
    which: np.ndarray,
    values: np.ndarray,
) -> None:
    rules = all_rules[0]
    for copy in range(len(players)):
        if which[copy]:
            _place_players(rules, player_levels, players[copy], streams, copy)
            spawned = _place_foods(rules, food_levels, players[copy], foods[copy], streams, copy)
            episodes[copy, STEPS], episodes[copy, SPAWNED] = 0, spawned
            _observe(rules, players[copy], foods[copy], values[copy])


@inner
def _place_players(
    rules: Any, levels: np.ndarray, players: np.ndarray, streams: np.ndarray, copy: int
) -> None:
    order = levels[2]
    draw_order(order, streams, copy)
    for player in range(len(players)):
        while True:
            row, column = below(rules.rows, streams, copy), below(rules.columns, streams, copy)
            if not _count_at(players[:player], row, column):
                break
        least, most = levels[0, order[player]], levels[1, order[player]]
        players[player, ROW], players[player, COLUMN] = row, column
        players[player, LEVEL] = least + below(most - least + 1, streams, copy)


@inner
def _place_foods(
    rules: Any,
    levels: np.ndarray,
    players: np.ndarray,
    foods: np.ndarray,
    streams: np.ndarray,
    copy: int,
) -> int:
    """Places foods off the border and at least 3 steps apart. Returns the sum of their levels."""
    order, team_level = levels[2], 0
    draw_order(order, streams, copy)
    for player in range(len(players)):
        own, weaker = players[player, LEVEL], 0
        for other in range(len(players)):
            weaker += players[other, LEVEL] < own + (other < player)
        team_level += own * (weaker < STRONG_ENOUGH)
    for food in range(len(foods)):
        foods[food, LEVEL] = 0
    placed = spawned = 0
    for _ in range(FOOD_ATTEMPTS):
        if placed == len(foods):
            break
        row = 1 + below(rules.rows - 2, streams, copy)
        column = 1 + below(rules.columns - 2, streams, copy)
        foods[placed, ROW], foods[placed, COLUMN] = row, column
        is_free = not _count_at(players, row, column)
        for food in range(placed):
            if foods[food, LEVEL] and _distance(foods, food, foods, placed) < 3:
                is_free = False
        if is_free:
            most = levels[1, order[placed]] if rules.has_top_level else team_level
            least = most if rules.coop else levels[0, order[placed]]
            level, at = least + below(most - least + 1, streams, copy), placed
            cell = row * rules.columns + column
            while at and foods[at - 1, ROW] * rules.columns + foods[at - 1, COLUMN] > cell:
                for part in range(3):
                    foods[at, part] = foods[at - 1, part]
                at -= 1
            foods[at, ROW], foods[at, COLUMN], foods[at, LEVEL] = row, column, level
            placed, spawned = placed + 1, spawned + level
    return spawned


@inner
def _count_at(places: np.ndarray, row: int, column: int) -> int:
    count = 0
    for index in range(len(places)):
        count += (places[index, ROW] == row) & (places[index, COLUMN] == column)
    return count


@inner
def _distance(these: np.ndarray, one: int, those: np.ndarray, other: int) -> int:
    return abs(these[one, ROW] - those[other, ROW]) + abs(these[one, COLUMN] - those[other, COLUMN])


@inner
def _write(values: np.ndarray, at: int, width: int, row: int, column: int, level: int) -> int:
    values[at], values[at + 1] = row, column
    if width == 3:
        values[at + 2] = level
    return at + width
