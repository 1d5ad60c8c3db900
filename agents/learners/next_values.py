"""The values of what a rollout's steps led to, from which its returns go on."""

from collections.abc import Sequence

import numpy as np

from oarlock.agents.base import Agent
from oarlock.agents.batching import Arrays, as_rows
from oarlock.envs.steps import filled_in
from oarlock.sampling.experience import Experience


def values_of_steps(agent: Agent, steps: Arrays) -> np.ndarray:
    """[steps, copies, values], for an agent that noted none as it acted."""
    names = ["obs", "alive", "mask", "memory", *(["state"] if agent.reads_state else [])]
    rows = as_rows({name: steps[name] for name in names if name in steps})
    return agent.value(rows.pop("obs"), **rows).reshape(*steps["ended"].shape, -1)


def acting_next(rollout: Sequence[Experience], alive: np.ndarray) -> np.ndarray:
    """[steps, copies, agents]: who acts at the step after each."""
    acts_next, last = np.roll(alive, -1, axis=0), rollout[-1].step.obs.alive
    acts_next[-1] = True if last is None or alive.shape[2] != last.shape[1] else last
    return acts_next


def next_values_and_ends(
    agent: Agent, rollout: Sequence[Experience], steps: Arrays, cut_every: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Those values, and the steps past which no return may reach: each [steps, copies, agents].

    ``steps`` has ``values``, ``alive`` and ``terminated`` in that shape.
    """
    alive = steps["alive"]
    stays = acting_next(rollout, alive) & ~steps["ended"][..., None]
    leaves = alive & ~stays
    ended = steps["ended"][..., None] | leaves
    if cut_every:
        ended[cut_every - 1 :: cut_every] = ended[-1] = True
    # The next step's value is already known, except at a time limit and at the rollout's end.
    unknown = ended.copy()
    unknown[-1] = True
    unknown &= alive & ~steps["terminated"]
    next_values = np.roll(steps["values"], -1, axis=0)
    # An agent that plays on is valued by what it acts on next, where those who left are gone.
    others_left = (leaves & steps.get("next_alive", True)).any(axis=2)
    plays_on = unknown & stays & others_left[..., None]
    for chosen, is_final in ((unknown & ~plays_on, True), (plays_on, False)):
        if (wanted := chosen.any(axis=2)).any():
            values = _values_after(agent, rollout, steps, wanted, is_final)
            next_values[chosen] = values[chosen[wanted]]
    return next_values, ended


def _values_after(
    agent: Agent, rollout: Sequence[Experience], steps: Arrays, wanted: np.ndarray, is_final: bool
) -> np.ndarray:
    """[count, agents]: of the ``final`` or the ``obs`` of each ``wanted`` step, [steps, copies]."""
    times = np.flatnonzero(wanted.any(axis=1)).tolist()
    outcomes = [rollout[at].step for at in times]
    after = [step.final if is_final else step.obs for step in outcomes]
    fields: dict[str, list[np.ndarray | None]] = {
        "obs": [obs.values for obs in after],
        "alive": [obs.alive for obs in after],
        "mask": [obs.mask for obs in after],
        "state": [obs.state if agent.reads_state else None for obs in after],
    }
    if agent.mixes:  # an agent that has terminated adds nothing to the team's value
        fields["alive"] = [
            ~step.terminated & (True if obs.alive is None else obs.alive)
            for step, obs in zip(outcomes, after, strict=True)
        ]
    given = {}
    for name, arrays in fields.items():
        if filled := filled_in(arrays):
            given[name] = np.array(filled)[wanted[times]]
    if "next_memory" in steps:
        given["memory"] = steps["next_memory"][wanted]
    # The batches have one size, so that they are compiled once.
    count, copies = len(given["obs"]), wanted.shape[1]
    order = np.resize(np.arange(count), (-(-count // copies), copies))
    batches = ({name: x[part] for name, x in given.items()} for part in order)
    values = [agent.value(batch.pop("obs"), **batch) for batch in batches]
    return np.concatenate(values)[:count].reshape(count, -1)
