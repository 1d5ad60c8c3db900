"""Steps the copies of any compiled env, and restarts those that end. It is compiled only once.

An array that an env does not need, such as its masks, has no columns.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from oarlock.backend.addresses import array_at, call_entry
from oarlock.backend.borrowing import borrowing, inner

# A call would copy the description of every array that it passes.
inner = partial(inner, forceinline=True)

# The places in `settings`.
BEGIN, ADVANCE, SHOW, RECORDS, RECORD_BYTES, TIME_LIMIT, CUT, IS_TEAM, HAS_ABSENT = range(9)
# The columns of `packing`, which has a row for each continuous value or group of choices.
COLUMN, CHOICES, AGENT, IS_WHOLE = range(4)
NEVER = 2**62  # a step limit that is never reached
BAD_ACTION = -1
LARGEST = np.finfo(np.float32).max


class Seen(NamedTuple):
    """An ``Observation`` of all copies, to be filled in."""

    values: np.ndarray
    alive: np.ndarray
    mask: np.ndarray
    state: np.ndarray


class Copies(NamedTuple):
    settings: np.ndarray
    packing: np.ndarray
    scales: np.ndarray  # for each row of `packing`: its centre or start, half width, low and high
    ends: np.ndarray  # [2, agents + 1]: where each agent's observation and action columns start
    pending: np.ndarray  # offsets in a record, 0 for none, and the bits to put there at a reset
    age: np.ndarray  # [copies] the steps of the episode so far
    acting: np.ndarray  # [copies, agents]
    decoded: np.ndarray  # [copies, action_size]
    outcome: np.ndarray  # for each copy: rewards, terminations, truncations, the mover, the info
    cursor: np.ndarray  # [1] the copy whose code is running, or -1. Each thread has its own


@borrowing
def restart(copies: Copies, obs: Seen) -> None:
    for copy in range(len(copies.age)):
        _begin(copies, copy, obs)
    copies.cursor[0] = -1


@partial(inner, forceinline=False)
def step(
    copies: Copies,
    first: int,
    stop: int,
    obs: Seen,
    final: Seen,
    reward: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    info: np.ndarray,
) -> int:
    """Steps the copies from ``first`` up to ``stop``, by the actions that ``decode`` was given."""
    settings, agents = copies.settings, reward.shape[1]
    for copy in range(first, stop):
        outcome = copies.outcome[copy]
        copies.age[copy] += 1
        _call(copies, ADVANCE, copy, final, True)
        for agent in range(agents):
            if not abs(outcome[agent]) < LARGEST:
                raise ValueError("a reward is NaN or infinite")
            reward[copy, agent] = outcome[agent]
        for column in range(info.shape[1]):
            info[copy, column] = outcome[3 * agents + 1 + column]
        if settings[SHOW]:
            ended[copy] = _after_move(copies, copy, obs, final, terminated[copy])
        else:
            ended[copy] = _after_step(copies, copy, obs, final, terminated[copy])
        if ended[copy]:
            _begin(copies, copy, obs)
    copies.cursor[0] = -1
    return 0


@partial(inner, forceinline=False)
def decode(copies: Copies, action: np.ndarray) -> int:
    """As ``Codec.decode`` does. Gives ``BAD_ACTION`` if an action is NaN."""
    packing, scales, is_sound = copies.packing, copies.scales, True
    for copy in range(len(action)):
        for part in range(len(packing)):
            first, (start, half_width, low, high) = packing[part, COLUMN], scales[part]
            top, value = action[copy, first], start
            is_sound &= top == top
            for choice in range(1, packing[part, CHOICES]):
                score = action[copy, first + choice]
                is_sound &= score == score
                value, top = (start + choice, score) if score > top else (value, top)
            if not packing[part, CHOICES]:
                value = top * half_width + start
                value = min(max(np.rint(value) if packing[part, IS_WHOLE] else value, low), high)
            copies.decoded[copy, part] = value
    return 0 if is_sound else BAD_ACTION


@inner
def _call(copies: Copies, entry: int, copy: int, seen: Seen, must_act: bool) -> None:
    """A game has no global state, and is told in its place whether to write the mask."""
    settings = copies.settings
    copies.cursor[0] = copy
    for column in range(seen.mask.shape[1]):
        seen.mask[copy, column] = True
    call_entry(
        settings[entry],
        settings[RECORDS] + copy * settings[RECORD_BYTES],
        _row(seen.values, copy),
        _row(seen.mask, copy),
        np.int64(must_act) if settings[SHOW] else _row(seen.state, copy),
        _row(copies.outcome, copy),
        _row(copies.decoded, copy),
    )


@inner
def _row(array: np.ndarray, copy: int) -> np.int64:
    return np.int64(array.ctypes.data) + copy * array.strides[0]


@inner
def _begin(copies: Copies, copy: int, obs: Seen) -> None:
    settings = copies.settings
    record = settings[RECORDS] + copy * settings[RECORD_BYTES]
    for change in range(len(copies.pending)):
        if copies.pending[change, 0]:
            array_at(record + copies.pending[change, 0], (1,), np.int64)[0] = copies.pending[
                change, 1
            ]
    copies.age[copy] = 0
    _call(copies, BEGIN, copy, obs, True)
    if settings[SHOW]:
        _show_mover(copies, copy, obs)
        return
    for agent in range(obs.alive.shape[1]):
        copies.acting[copy, agent] = obs.alive[copy, agent] = True
    _check(copies, copy, obs)


@inner
def _after_step(copies: Copies, copy: int, obs: Seen, final: Seen, terminated: np.ndarray) -> bool:
    """Settles who goes on, as ``PettingZooBatch`` does, and gives whether nobody does."""
    settings, outcome, agents = copies.settings, copies.outcome[copy], len(terminated)
    is_late, is_cut = copies.age[copy] >= settings[TIME_LIMIT], copies.age[copy] >= settings[CUT]
    going_on = 0
    for agent in range(agents):
        acted, is_over = copies.acting[copy, agent], outcome[agents + agent] != 0 and not is_late
        stays = not (is_over or is_late or is_cut or outcome[2 * agents + agent] != 0)
        final.alive[copy, agent] = not is_over and (stays or acted)
        terminated[agent] = acted and is_over
        copies.acting[copy, agent] = obs.alive[copy, agent] = stays
        going_on += stays
    _check(copies, copy, final)
    if going_on:
        for column in range(obs.values.shape[1]):
            obs.values[copy, column] = final.values[copy, column]
        for column in range(obs.mask.shape[1]):
            obs.mask[copy, column] = final.mask[copy, column]
        for column in range(obs.state.shape[1]):
            obs.state[copy, column] = final.state[copy, column]
    if going_on < agents:
        _hide_absent(copies, copy, final, settings[IS_TEAM] != 0)
        _hide_absent(copies, copy, obs, True)
        settings[HAS_ABSENT] = 1
    return going_on == 0


@inner
def _after_move(copies: Copies, copy: int, obs: Seen, final: Seen, terminated: np.ndarray) -> bool:
    """As ``TurnBatch`` does: ``final`` shows only the players who are cut off."""
    outcome, agents = copies.outcome[copy], len(terminated)
    is_over, is_late = outcome[agents] != 0, copies.age[copy] >= copies.settings[TIME_LIMIT]
    for agent in range(agents):
        terminated[agent], final.alive[copy, agent] = is_over and not is_late, is_late
        copies.acting[copy, agent] = False
        if is_late:
            outcome[3 * agents] = agent
            _call(copies, SHOW, copy, final, False)
    _hide_absent(copies, copy, final, True)
    _check(copies, copy, final)
    if not (is_over or is_late):
        _show_mover(copies, copy, obs)
    return is_over or is_late


@inner
def _show_mover(copies: Copies, copy: int, obs: Seen) -> None:
    agents = obs.alive.shape[1]
    mover = copies.outcome[copy, 3 * agents]
    if not 0 <= mover < agents:
        raise ValueError("`mover` is no player's number")
    _call(copies, SHOW, copy, obs, True)
    for agent in range(agents):
        copies.acting[copy, agent] = obs.alive[copy, agent] = agent == mover
    _hide_absent(copies, copy, obs, True)
    _check(copies, copy, obs)


@inner
def _hide_absent(copies: Copies, copy: int, seen: Seen, hides_values: bool) -> None:
    ends = copies.ends
    for agent in range(seen.alive.shape[1]):
        if not seen.alive[copy, agent]:
            for column in range(ends[0, agent], ends[0, agent + 1] * hides_values):
                seen.values[copy, column] = 0
            for column in range(ends[1, agent], min(ends[1, agent + 1], seen.mask.shape[1])):
                seen.mask[copy, column] = False


@inner
def _check(copies: Copies, copy: int, seen: Seen) -> None:
    """A group with no choice is an error if its agent must act, and is otherwise opened."""
    is_finite = True
    for column in range(seen.values.shape[1]):
        is_finite &= abs(seen.values[copy, column]) <= LARGEST
    for column in range(seen.state.shape[1]):
        is_finite &= abs(seen.state[copy, column]) <= LARGEST
    if not is_finite:
        raise ValueError("an observation or the state holds a NaN or an infinity")
    for part in range(len(copies.packing) if seen.mask.shape[1] else 0):
        first, count, agent, _ = copies.packing[part]
        is_open = count == 0 or not seen.alive[copy, agent]
        for column in range(first, first + count):
            is_open |= seen.mask[copy, column]
        if not is_open and copies.acting[copy, agent]:
            raise ValueError("the mask allows no action. Leave one open, such as a no-op")
        for column in range(first, first + count * (not is_open)):
            seen.mask[copy, column] = True
