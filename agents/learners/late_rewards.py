"""A reward that is paid to an absent agent counts, discounted, for the last action that it took."""

from typing import Any

import numpy as np

from oarlock.agents.batching import Arrays
from oarlock.agents.learners.targets import Rollout

NEGLIGIBLE = 1e-3  # a step stops waiting once the discount has fallen to this
LONGEST_WAIT = 1000  # steps, whatever the discount

_OUTCOMES = [f"${name}" for name in Rollout._fields[:6]]  # named apart from the fields

Held = list[dict[str, Any]]  # steps that wait for a late reward, oldest first


def credited(reward: np.ndarray, alive: np.ndarray, ended: np.ndarray, gamma: float) -> np.ndarray:
    """A rollout's rewards [steps, copies, agents], each moved back to the action that earned it.

    ``ended`` is [steps, copies]. What comes before an agent's first action there is left out.
    """
    result, owed = np.empty_like(reward), np.zeros_like(reward[0])
    for step in reversed(range(len(reward))):
        owed = reward[step] + gamma * owed * ~ended[step][:, None]
        result[step], owed = owed * alive[step], owed * ~alive[step]
    return result


def with_late_rewards(
    held: Held, fields: Arrays, played: Rollout, ended: np.ndarray, stays: np.ndarray, stride: int
) -> tuple[Arrays, Rollout]:
    """A rollout in which each reward counts for the action that earned it.

    The last action of an agent that is absent at the rollout's end moves to ``held``. Those that
    can earn no more come back as further copies, one at every ``stride``-th step. ``ended`` is
    [steps, copies], and ``stays`` [copies, agents] says who acts after the last step.
    """
    for step in held:
        _add_late_rewards(step, played, ended)
    ready = [step for step in held if not step["waits"]]
    held[:] = [step for step in held if step["waits"]]

    alive, cut = played.alive.copy(), played.ended.copy()
    played = played._replace(reward=credited(played.reward, alive, ended, played.gamma))
    arrays = fields | dict(zip(_OUTCOMES, played[:6], strict=True))
    for copy, agent in np.argwhere(alive.any(axis=0) & ~stays).tolist():
        last = int(np.flatnonzero(alive[:, copy, agent])[-1])
        if not ended[last:, copy].any():
            row = {name: np.array(x[last, copy]) for name, x in arrays.items()}
            if "keep" in row:
                row["keep"][:] = True  # its hidden state is the one that was noted
            row["$alive"] = np.arange(alive.shape[2]) == agent
            age = len(alive) - last
            held.append({"row": row, "copy": copy, "agent": agent, "age": age, "waits": True})
            alive[last, copy, agent] = False
            cut[max(last - 1, 0), copy, agent] = True  # the step before goes on from its value
    arrays |= {"$alive": alive, "$ended": cut, "$terminated": played.terminated | ~alive}
    if ready:
        arrays = _with_more_copies(arrays, [step["row"] for step in ready], stride)
    return arrays, Rollout._make([*map(arrays.pop, _OUTCOMES), *played[6:]])


def _add_late_rewards(step: dict[str, Any], played: Rollout, ended: np.ndarray) -> None:
    """Adds what the agent of a held step was paid in this rollout, until it acted again."""
    copy, agent = step["copy"], step["agent"]
    for at in range(len(ended)):
        discount = played.gamma ** step["age"]
        is_near = discount > NEGLIGIBLE and step["age"] < LONGEST_WAIT
        step["waits"] = step["waits"] and is_near and not played.alive[at, copy, agent]
        if not step["waits"]:
            return
        step["row"]["$reward"][agent] += discount * played.reward[at, copy, agent]
        step["age"], step["waits"] = step["age"] + 1, not ended[at, copy]


def _with_more_copies(arrays: Arrays, rows: list[Arrays], stride: int) -> Arrays:
    """Appends ``rows`` to ``arrays`` [steps, copies, ...] as copies, padded with empty steps."""
    length = len(arrays["$alive"])
    places = np.arange(len(rows))
    copies, steps = np.divmod(places, -(-length // stride))
    # An update is compiled for each size. With memory a row takes a whole sequence, and the count
    # of copies would seldom be the same twice, so it is rounded up.
    block = max(len(arrays["$alive"][0]) // 8, 1) if stride > 1 else 1
    wider, added = {}, (copies[-1] // block + 1) * block
    for name, x in arrays.items():
        more = np.repeat(x[:, :1], added, axis=1)
        if name == "$alive":
            more[:] = False
        # Only `alive` and `mask` can be missing from a row, and then they were all true.
        more[steps * stride, copies] = [row.get(name, np.ones_like(x[0, 0])) for row in rows]
        if name == "$ended":
            more[:] = True
        wider[name] = np.concatenate([x, more], axis=1)
    wider["$terminated"] = wider["$terminated"] | ~wider["$alive"]
    return wider


def hold(held: Held, step: dict[str, Any], stays: np.ndarray | None, gamma: float) -> Held:
    """For a replay: adds a step to ``held``, and takes out the oldest that can earn no more.

    ``stays`` [copies, agents] says who acts next; None means everyone.
    """
    fields, goes_on = step["fields"], ~step["ended"][:, None]
    reward = fields["reward"]
    acted = np.ones(reward.shape, bool) if fields.get("alive") is None else fields["alive"]
    for age, earlier in enumerate(reversed(held), 1):
        if (waits := earlier["waits"]).any():
            late = gamma**age * reward * (waits & ~acted)
            earlier["fields"]["reward"] = earlier["fields"]["reward"] + late
            is_near = gamma**age > NEGLIGIBLE and age < LONGEST_WAIT
            earlier["waits"] = waits & ~acted & goes_on & is_near
    leaves = np.zeros_like(acted) if stays is None else acted & ~stays
    held.append(step | {"fields": fields | {"reward": reward * acted}, "waits": leaves & goes_on})
    ready = []
    while held and not held[0]["waits"].any():
        ready.append(held.pop(0))
    return ready
