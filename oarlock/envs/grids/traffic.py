"""Resolves conflicts between the moves of warehouse robots.

Robots in a cycle of three or more all move. Two that would swap cells do not. Of the queues that
lead to one free cell, only the longest moves. Any other robot stays.
"""

import numpy as np

STUCK, RING = -1, -2  # special values of `exits`, which is otherwise a queue's free cell


def scratch_shape(robots: int) -> tuple[int, int]:
    """The scratch array's shape. A row fits the hash table of a set of ``robots + 1`` cells."""
    return 6, 8 * (robots + 1)


def give_way(
    cells: np.ndarray,
    targets: np.ndarray,
    ahead: np.ndarray,
    hashes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Sets the target of each robot that must stay to its own cell.

    ``ahead`` is the robot that stands on each one's target, or -1. ``hashes`` has Python's hash
    of (x, y) for each cell.
    """
    count = len(cells)
    behind, exits, is_first = scratch[0], scratch[1], scratch[2]
    for robot in range(count):
        behind[robot] = 0  # the length of the longest queue behind it
    for robot in range(count):
        exits[robot], front = STUCK, robot
        for length in range(1, count + 1):
            if ahead[front] < 0:
                exits[robot] = targets[front]
            elif ahead[front] == robot and length > 2:
                exits[robot] = RING
            elif ahead[front] != robot and ahead[front] != front:
                front = ahead[front]
                behind[front] = max(behind[front], length)
                continue
            break
    for robot in range(count):
        is_first[robot] = exits[robot] != STUCK
        if exits[robot] < 0:
            continue
        for rival in range(count):
            if rival == robot or targets[rival] != targets[robot] or behind[rival] < behind[robot]:
                continue
            if behind[rival] > behind[robot] or _wins_tie(
                cells[rival], cells[robot], cells, targets, exits, exits[robot], hashes, scratch[3:]
            ):
                is_first[robot] = False
    for robot in range(count):
        front = robot
        while exits[robot] >= 0 and is_first[front] and ahead[front] >= 0:
            front = ahead[front]
        if not is_first[front]:
            targets[robot] = cells[robot]


def _wins_tie(
    one: int,
    other: int,
    cells: np.ndarray,
    targets: np.ndarray,
    exits: np.ndarray,
    free: int,
    hashes: np.ndarray,
    room: np.ndarray,
) -> bool:
    """Whether the robot in cell ``one`` beats the one in ``other`` when their queues are equal.

    rware leaves this to networkx, which picks whichever comes first among the cells of the queues
    that lead to ``free``. Normally cells are in insertion order: each robot's cell, then its
    target. If these queues hold under half of all such cells, the order is that of a Python set,
    filled from another set that a breadth-first search filled.
    """
    named, joined, found = room[0], room[1], room[2]
    names = joins = 0
    for robot in range(len(cells)):
        for cell in (cells[robot], targets[robot]):
            names = _add(named, names, cell)
            if exits[robot] == free:
                joins = _add(joined, joins, cell)
    if 2 * joins < names:
        finds = _add(found, 0, joined[0])
        for searched in range(joins):
            for robot in range(len(cells)):
                if cells[robot] == found[searched]:
                    finds = _add(found, finds, targets[robot])
            for robot in range(len(cells)):
                if targets[robot] == found[searched]:
                    finds = _add(found, finds, cells[robot])
        for _ in range(2):
            _put_in_set_order(found[:joins], hashes, named, joined)
        joined = found
    for cell in joined[:joins]:
        if cell == one or cell == other:  # noqa: SIM109
            return cell == one
    return False


def _add(items: np.ndarray, count: int, item: int) -> int:
    """Appends ``item`` to ``items[:count]`` unless it is already there. Returns the new count."""
    for index in range(count):
        if items[index] == item:
            return count
    items[count] = item
    return count + 1


def _put_in_set_order(
    cells: np.ndarray, hashes: np.ndarray, table: np.ndarray, spare: np.ndarray
) -> None:
    """Reorders ``cells`` as a CPython set would iterate them, if they were added one by one."""
    size = 8
    for slot in range(len(table)):
        table[slot] = -1
    for used in range(1, len(cells) + 1):
        _insert(table, size, cells[used - 1], hashes)
        if 5 * used >= 3 * (size - 1):
            _empty_into(spare, table)
            while size <= 4 * used:
                size *= 2
            for index in range(used):
                _insert(table, size, spare[index], hashes)
    _empty_into(cells, table)


def _empty_into(cells: np.ndarray, table: np.ndarray) -> None:
    count = 0
    for slot in range(len(table)):
        if table[slot] >= 0:
            cells[count], table[slot] = table[slot], -1
            count += 1


def _insert(table: np.ndarray, size: int, cell: int, hashes: np.ndarray) -> None:
    """CPython's set probing: ten adjacent slots if they fit, then a jump by the high hash bits."""
    bits = int(hashes[cell])
    start = bits & (size - 1)
    while True:
        for slot in range(start, start + (10 if start + 10 <= size else 1)):
            if table[slot] < 0:
                table[slot] = cell
                return
        bits = (bits >> 5) & (2**59 - 1)  # as if unsigned
        start = (5 * start + 1 + bits) & (size - 1)
