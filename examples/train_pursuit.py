"""Trains the Pursuit task, then sets the pursuers on a scripted evader and draws the chase.

python examples/train_pursuit.py
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from pursuit_env import Pursuit, flee

import oarlock

Pursuers = Callable[[dict], dict]  # observations to actions, by agent


def chase(pursuers: Pursuers, seed: int) -> np.ndarray:
    """Everyone's positions [steps, agents], as x + iy, against the scripted evader."""
    env = Pursuit()
    obs, _ = env.reset(seed=seed)
    track = [env.position.copy()]
    while env.agents:
        obs, *_ = env.step({**pursuers(obs), "evader": flee(obs["evader"])})
        track.append(env.position.copy())
    return np.array(track)


def distances(pursuers: Pursuers, episodes: int = 50) -> np.ndarray:
    """The pursuers' mean distance from the evader after each step."""
    tracks = np.array([chase(pursuers, seed) for seed in range(episodes)])[:, 1:]
    return np.abs(tracks[..., :2] - tracks[..., 2:]).mean(axis=(0, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description="MADDPG on the Pursuit task.")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--total_steps", type=int)
    parser.add_argument("--out", type=Path, help="a new folder for the run")
    flags = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    out = flags.pop("out", None)

    run = oarlock.train(Path(__file__).with_name("pursuit.yaml"), flags, out=out)
    policy, rng = oarlock.load(run), np.random.default_rng(0)
    gaps = {
        "trained": distances(policy.predict),
        "random": distances(lambda obs: {agent: rng.uniform(-1, 1, 1) for agent in obs}),
    }

    figure = Figure(figsize=(10, 4.5), layout="constrained")
    plane, over_time = figure.subplots(1, 2)
    track = chase(policy.predict, seed=0)[:25]
    for path, agent in zip(track.T, Pursuit().possible_agents, strict=True):
        plane.plot(path.real, path.imag, marker="o", markevery=[0], label=agent)
    plane.set(title="The start of a chase, from the dots", xlabel="x", ylabel="y")
    plane.axis("equal")
    for name, gap in gaps.items():
        over_time.plot(
            gap, color="black" if name == "trained" else "grey", label=f"{name} pursuers"
        )
        print(f"Mean distance of {name} pursuers: {gap.mean():.2f}")
    over_time.set(title="Distance from a fleeing evader", xlabel="step", ylim=(0, None))
    for axes in (plane, over_time):
        axes.legend(frameon=False)
    figure.savefig(run.path / "chase.png", dpi=130)
    print(f"Plots: {run.path / 'curve.png'} and {run.path / 'chase.png'}")


if __name__ == "__main__":
    main()
