"""Trains Stable-Baselines3 at its defaults on a cell of the gauntlet, and prints its score.

    python sb3_defaults.py ALGORITHM ENV_AS_JSON STEPS SEED

It is scored both by its best actions and by sampling, and the better counts.
"""

import json
import runpy
import sys
import time
from typing import Any

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.evaluation import evaluate_policy


def make(env: dict[str, Any]) -> gymnasium.Env:
    file, _, name = env["id"].rpartition(":")
    if file:
        return runpy.run_path(file)[name](**env["kwargs"])
    if name.startswith("MiniGrid"):
        from minigrid.wrappers import ImgObsWrapper

        # Its convolutions are too large for 7x7, and it would divide an image by 255.
        return gymnasium.wrappers.FlattenObservation(ImgObsWrapper(gymnasium.make(name)))
    return gymnasium.make(name)


def main() -> None:
    algorithm, env, steps, seed = sys.argv[1], *map(json.loads, sys.argv[2:])
    torch.set_num_threads(1)
    model = vars(stable_baselines3)[algorithm.upper()]("MlpPolicy", make(env), seed=seed)
    began = time.perf_counter()
    model.learn(steps)
    seconds, scores = time.perf_counter() - began, []
    for deterministic in (True, False):
        scored = make(env)
        scored.reset(seed=1000 + seed)
        scores.append(evaluate_policy(model, scored, 100, deterministic, warn=False)[0])
    print(json.dumps({"score": float(max(scores)), "seconds": seconds}))


if __name__ == "__main__":
    main()
