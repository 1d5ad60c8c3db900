"""What the MADDPG paper reports of each task, read from an mpe2 world after a step.

A measure is summed over the episode, so one that describes its end is given only then.
"""

from typing import Any

import numpy as np

REACHED_WITHIN = 0.15


def measure(scenario: str, world: Any, last: bool) -> dict[str, float]:
    hostile = [agent for agent in world.agents if getattr(agent, "adversary", False)]
    good = [agent for agent in world.agents if agent not in hostile]
    if scenario in ("simple_tag", "simple_world_comm"):
        return {"touches": sum(_touch(hunter, prey) for hunter in hostile for prey in good)}
    found: dict[str, float] = {}
    if scenario in ("simple_spread", "simple_formation", "simple_line"):
        found["collisions"] = sum(_touch(a, b) for i, a in enumerate(good) for b in good[:i])
    return found | _at_the_end(scenario, world, good, hostile) if last else found


def _at_the_end(scenario: str, world: Any, good: list[Any], hostile: list[Any]) -> dict[str, float]:
    match scenario:
        case "simple":
            return _arrival([_distance(good[0], world.landmarks[0])])
        case "simple_spread":
            return _arrival([_nearest(good, landmark) for landmark in world.landmarks])
        case "simple_speaker_listener":
            return _arrival([_distance(good[0].goal_a, good[0].goal_b)])
        case "simple_reference":
            return _arrival([_distance(agent.goal_a, agent.goal_b) for agent in good])
        case "simple_adversary" | "simple_push":
            ours, theirs = (_arrival([_nearest(side, good[0].goal_a)]) for side in (good, hostile))
            return ours | {f"adversary_{name}": value for name, value in theirs.items()}
        case "simple_crypto":
            eve, bob, _ = world.agents
            secret = bob.goal_a.color.argmax()
            guesses = {"bob_correct": bob.state.c, "eve_correct": eve.state.c}
            return {name: float(said.argmax() == secret) for name, said in guesses.items()}
    return {}


def _arrival(distances: list[float]) -> dict[str, float]:
    reached = np.less(distances, REACHED_WITHIN)
    return {"distance": float(np.mean(distances)), "target_reached": float(reached.mean())}


def _distance(one: Any, other: Any) -> float:
    return float(np.hypot(*(one.state.p_pos - other.state.p_pos)))


def _nearest(agents: list[Any], target: Any) -> float:
    return min(_distance(agent, target) for agent in agents)


def _touch(one: Any, other: Any) -> bool:
    return _distance(one, other) < one.size + other.size
