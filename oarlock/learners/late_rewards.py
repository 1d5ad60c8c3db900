"""A reward that is paid to an absent agent counts, discounted, for the last action that it took."""

from typing import Any

import numpy as np

NEGLIGIBLE = 1e-3  # a step stops waiting once the discount has fallen to this
LONGEST_WAIT = 1000  # steps, whatever the discount

Held = list[dict[str, Any]]  # steps, oldest first, each with a replay's `fields`


def credited(reward: np.ndarray, alive: np.ndarray, ended: np.ndarray, gamma: float) -> np.ndarray:
    """A rollout's rewards [steps, copies, agents], each moved back to the action that earned it.

    ``ended`` is [steps, copies]. What comes before an agent's first action there is left out.
    """
    result, owed = np.empty_like(reward), np.zeros_like(reward[0])
    for step in reversed(range(len(reward))):
        owed = reward[step] + gamma * owed * ~ended[step][:, None]
        result[step], owed = owed * alive[step], owed * ~alive[step]
    return result


def hold(held: Held, step: dict[str, Any], stays: np.ndarray | None, gamma: float) -> Held:
    """Adds a step to ``held``, and takes out the oldest ones for which no more reward can come.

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
