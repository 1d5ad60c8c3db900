"""Where a log's episodes end, and which of them are held out."""

import numpy as np

from oarlock.config import Config
from oarlock.data.checks import CheckedLog
from oarlock.errors import InputError

ENOUGH_EPISODES = 10  # to hold out whole ones


def terminals_and_ends(checked: CheckedLog, config: Config) -> tuple[np.ndarray, np.ndarray]:
    """[rows, agents] where nothing follows, and [rows] where the next row is another episode's."""
    log, keys = checked.log, config.data
    terminal, timeout, done = map(checked.flags, ("terminals", "timeouts", "dones"))
    says_terminals = terminal is not None or keys.terminals == []
    says_timeouts = timeout is not None or keys.timeouts == []
    if config.needs_rewards and not (says_terminals or says_timeouts):
        if done is not None and done.any():
            name = log.fields["dones"].names[0].strip("'")
            raise InputError(
                f"{log.name} has the column {name!r}, which is ambiguous. If nothing follows such "
                f"a step, set data.terminals={name}. If it is a time limit, set "
                f"data.timeouts={name}."
            )
        if not {"dones", "episodes"} & log.fields.keys():
            raise InputError(
                f"{log.name} has no column that says where an episode ends. Name yours as "
                "data.terminals, data.timeouts or data.episodes. If none ends, set "
                "data.terminals=[]."
            )
    never = np.broadcast_to(False, (len(log), len(checked.team)))
    timeout, done = (never if flags is None else flags for flags in (timeout, done))
    if terminal is None:
        terminal = never if says_terminals else done & ~timeout
    absent = never if checked.alive is None else ~checked.alive
    ends = (terminal | timeout | done | absent).all(axis=1)
    ends[-1] = True
    if "episodes" in log.fields:
        ends[:-1] |= _changes_of_episode(checked)
    return terminal, ends


def _changes_of_episode(checked: CheckedLog) -> np.ndarray:
    log = checked.log
    labels, names, _ = log.fields["episodes"]
    changes = (labels[1:] != labels[:-1]).any(axis=1)
    starts = np.flatnonzero(np.append(True, changes))
    # Files that were joined repeat their labels too, but seldom change them at every row.
    is_interleaved = 2 * len(starts) > len(labels)
    firsts = np.unique(labels[starts], axis=0, return_index=True)[1] if is_interleaved else starts
    if len(firsts) < len(starts) and "next_observations" not in log.fields:
        row = np.delete(starts, firsts)[0]
        raise log.fault(row, names[0], "an earlier episode goes on here. Sort the rows by episode")
    return changes


def held_out(ends: np.ndarray, share: float) -> np.ndarray:
    """[rows] bool: whole episodes, the same for every seed; or the last rows, if those are few."""
    rows, stops = len(ends), np.flatnonzero(ends) + 1
    if len(stops) < ENOUGH_EPISODES or not share:
        count = int(np.ceil(share * rows))
        return np.repeat([False, True], [rows - count, count])
    chosen = np.random.default_rng(0).permutation(len(stops)) < np.ceil(share * len(stops))
    return chosen.repeat(np.diff(stops, prepend=0))
