"""Scores `few-steps` at 100,000 steps on five MuJoCo tasks, with one thread each.

    python benchmarks/few_steps.py [TASK ...]

A score is (return - random play's) / (TD3's at a million steps - random play's), with the constants
of SimbaV2 (Lee et al. 2025). Runs that are in --out are resumed or kept.
"""

import argparse
from pathlib import Path
from statistics import mean, median

import oarlock
from oarlock.runs.claim import is_run

RANDOM_AND_TD3 = {
    "HalfCheetah-v4": (-289.4, 10_574),
    "Hopper-v4": (18.8, 3_226),
    "Walker2d-v4": (2.8, 3_946),
    "Ant-v4": (-70.3, 3_942),
    "Humanoid-v4": (120.4, 5_165),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Scores few-steps on MuJoCo.")
    parser.add_argument("tasks", nargs="*", default=[*RANDOM_AND_TD3])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/few-steps"))
    flags, scores = parser.parse_args(), []
    for task in flags.tasks:
        keys = {"env.id": task, "seed": flags.seed, "threads": 1, "eval.every": 0}
        if is_run(folder := flags.out / f"{task}-{flags.seed}"):
            run = oarlock.resume(folder, progress=False)
        else:
            run = oarlock.train("few-steps", keys, out=folder, progress=False)
        (low, high), got = RANDOM_AND_TD3[task], oarlock.evaluate(run, 20)["return"]
        scores.append((got - low) / (high - low))
        # By the median rate, so that a pause or a busy spell does not count.
        minutes = 100_000 / median(line["steps_per_second"] for line in run.metrics) / 60
        print(f"{task}: {got:,.0f}, or {scores[-1]:.2f}, in {minutes:.0f} minutes")
    print(f"mean: {mean(scores):.2f}")
