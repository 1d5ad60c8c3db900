"""Which robots of a warehouse get the cells that they drive at.

Robots in a ring of three or more all move, and two that face each other do not. Of the queues
that lead to one free cell, only the longest moves. Any other robot stays.
"""

import numpy as np

from oarlock.backend.compiled import compiled

SCRATCH_ROWS = 3
STUCK, RING = -1, -2  # in place of the free cell that a robot's queue leads to


@compiled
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
    behind[:] = 0  # the length of the longest queue behind each robot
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
                cells[rival], cells[robot], cells, targets, exits, exits[robot], hashes
            ):
                is_first[robot] = False
    for robot in range(count):
        front = robot
        while exits[robot] >= 0 and is_first[front] and ahead[front] >= 0:
            front = ahead[front]
        if not is_first[front]:
            targets[robot] = cells[robot]


@compiled
def _wins_tie(
    one: int,
    other: int,
    cells: np.ndarray,
    targets: np.ndarray,
    exits: np.ndarray,
    free: int,
    hashes: np.ndarray,
) -> bool:
    """Whether the robot in cell ``one`` goes before that in ``other``, with as long a queue.

    rware leaves this to networkx, which takes the first cell of the queues that lead to ``free``.
    It lists them as the robots name them, or if they are under half of all the cells named, in the
    order of a set that is filled from another, which a breadth-first search has filled.
    """
    named, joined = [cells[0]][:0], [cells[0]][:0]
    for robot in range(len(cells)):
        for cell in (cells[robot], targets[robot]):
            if cell not in named:
                named.append(cell)
                if exits[robot] == free:
                    joined.append(cell)
    if 2 * len(joined) < len(named):
        found, searched = joined[:1], 0
        while searched < len(found):
            for starts, stops in ((cells, targets), (targets, cells)):
                for robot in range(len(cells)):
                    if starts[robot] == found[searched] and stops[robot] not in found:
                        found.append(stops[robot])
            searched += 1
        joined = _in_set_order(_in_set_order(found, hashes), hashes)
    return joined.index(one) < joined.index(other)


@compiled
def _in_set_order(cells: list[int], hashes: np.ndarray) -> list[int]:
    """The order in which CPython's set gives back items with these hashes, added one by one."""
    table = [-1] * 8
    for used, cell in enumerate(cells, 1):
        _insert(table, cell, hashes)
        if 5 * used >= 3 * (len(table) - 1):
            old, size = table, 8
            while size <= 4 * used:
                size *= 2
            table = [-1] * size
            for each in old:
                if each >= 0:
                    _insert(table, each, hashes)
    return [cell for cell in table if cell >= 0]


@compiled
def _insert(table: list[int], cell: int, hashes: np.ndarray) -> None:
    """Tries ten slots in a row where they fit, and then jumps by the hash's higher bits."""
    mask, bits = len(table) - 1, hashes[cell]
    start = bits & mask
    while True:
        for slot in range(start, start + (10 if start + 9 <= mask else 1)):
            if table[slot] < 0:
                table[slot] = cell
                return
        bits = (bits >> 5) & (2**59 - 1)  # as if unsigned
        start = (5 * start + 1 + bits) & mask
