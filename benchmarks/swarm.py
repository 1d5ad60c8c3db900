"""Sets `maddpg-swarm` between random play and a scripted controller.

    python benchmarks/swarm.py [KEY=VALUE ...]

All three play the same episodes on the batched world, which the tests hold to mpe2: mpe2 itself
takes seconds for one episode of a hundred agents, and plays only the run's own last evaluation.
"""

import argparse
from pathlib import Path

import numpy as np
from learning import trained

import oarlock
from oarlock.envs import Observation, make_envs
from oarlock.runs.stored_config import read_config
from oarlock.sampling.evaluation import evaluate
from oarlock.sampling.joint_policy import at_random

SEEN = 5  # agents, and landmarks
# The best that a search found for a hundred agents.
GAINS = {"settle": 7.0, "roam": 2.4, "brake": 4.7, "push": 0.4, "room": 0.34}


def scripted(obs: Observation, gains: dict[str, float] = GAINS) -> np.ndarray:
    """Each agent heads for the landmarks to which it is the nearest, and keeps clear of others.

    One with no landmark of its own drifts towards the nearest. It sees what the learners see.
    """
    own = obs.values.reshape(len(obs.values), -1, 2 + 3 * SEEN, 2)
    velocity, landmarks, others = own[:, :, 0], own[:, :, 2 : 2 + SEEN], own[:, :, 2 + SEEN : -SEEN]
    rivals = np.linalg.norm(landmarks[:, :, :, None] - others[:, :, None], axis=-1).min(axis=-1)
    mine = (np.linalg.norm(landmarks, axis=-1) < rivals)[..., None]
    centre = (landmarks * mine).sum(axis=2) / mine.sum(axis=2).clip(min=1)
    nearest = landmarks[:, :, 0] / np.linalg.norm(landmarks[:, :, :1], axis=-1).clip(min=1e-6)
    wanted = np.where(mine.any(axis=2), gains["settle"] * centre, gains["roam"] * nearest)

    apart = np.linalg.norm(others, axis=-1, keepdims=True).clip(min=1e-6)
    wanted -= gains["push"] * (others / apart * (gains["room"] - apart).clip(min=0)).sum(axis=2)
    x, y = np.moveaxis((gains["brake"] * (wanted - velocity)).clip(-1, 1), -1, 0)
    return np.stack([0 * x, -x, x, -y, y], axis=-1).reshape(len(own), -1)


def main() -> None:
    parser = argparse.ArgumentParser(description="maddpg-swarm, random play and a script.")
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--runs", type=Path, default=Path("runs/swarm"))
    flags = parser.parse_args()
    run, memory = trained("maddpg-swarm", flags.seed, flags.keys, flags.runs)
    last = run.metrics[-1]
    print(f"{last['step']:,} steps in {last['seconds']:.0f} s{memory}; on mpe2, {run.score:.1f}")

    oarlock.configure("cpu", threads=1)
    env = read_config(run, trusted=False, needs_env=True).env
    envs = make_envs(env.id, min(flags.episodes, 50), env.kwargs)
    players = {"random": at_random(envs.team, 0), "scripted": scripted}
    scores = {}
    for name, act in (players | {"trained": oarlock.load(run).agent}).items():
        result = evaluate(act, envs, flags.episodes, seed=1000)
        scores[name] = result["return"]
        print(f"{name}: {result['return']:.1f} ± {result['standard_error']:.1f}")
    closed = (scores["trained"] - scores["random"]) / (scores["scripted"] - scores["random"])
    print(f"It closes {closed:.0%} of the gap.")


if __name__ == "__main__":
    main()
