"""Trains the Tennis task, and plots its score beside those of random and idle rackets.

python examples/train_tennis.py

An episode's score is the better racket's return. This is a game of our own: its scores do not
compare with those of Unity's Tennis.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tennis_env import Tennis

import oarlock

EPISODES = 100


def scores(act: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The score of the first episode of each of a batch of courts."""
    courts = Tennis(copies=EPISODES)
    obs, returns, playing = courts.reset(seed=0), np.zeros((EPISODES, 2)), np.ones(EPISODES, bool)
    while playing.any():
        step = courts.step(act(obs.values))
        returns[playing] += step.reward[playing]
        obs, playing = step.obs, playing & ~step.ended
    return returns.max(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description="MADDPG on the Tennis task.")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--total_steps", type=int)
    parser.add_argument("--out", type=Path, help="a new folder for the run")
    flags = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
    out = flags.pop("out", None)

    run = oarlock.train(Path(__file__).with_name("tennis.yaml"), flags, out=out)
    rng = np.random.default_rng(0)
    results = {
        "trained": scores(oarlock.load(run).agent.predict),  # the Agent takes a batch's own rows
        "random": scores(lambda obs: rng.uniform(-1, 1, (len(obs), 4))),
        "idle": scores(lambda obs: np.zeros((len(obs), 4))),
    }

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, values in results.items():
        axes.step(range(1, EPISODES + 1), np.sort(values), label=f"{name}: {values.mean():.2f}")
        print(f"Mean score of {name} rackets over {EPISODES} episodes: {values.mean():.3f}")
    axes.set(title="Tennis", xlabel="episodes, worst first", ylabel="the better racket's return")
    axes.legend(frameon=False, title="mean")
    figure.savefig(run.path / "scores.png", dpi=130)
    print(f"Plots: {run.path / 'curve.png'} and {run.path / 'scores.png'}")


if __name__ == "__main__":
    main()
