"""Steps a second of each batched world, and of its package alone, under random actions.

    python benchmarks/worlds.py
    python benchmarks/worlds.py rware-small-4ag-v2 --copies 1 1024

The package is stepped bare, with no adapter or checker. Both sides pay for their resets. They take
turns, and times are the CPU's, so that other load moves the ratio little.
"""

import argparse
import itertools
import time
from collections.abc import Callable

import gymnasium
import numpy as np

from oarlock.envs import make_envs
from oarlock.envs.grids.batch import GridBatch

TASKS = [
    "Foraging-8x8-2p-2f-coop-v3",
    "Foraging-15x15-4p-3f-v3",
    "rware-tiny-2ag-v2",
    "rware-small-4ag-v2",
]
Play = Callable[[], int]  # plays for some milliseconds, and gives the number of steps


def on_world(task: str, copies: int) -> Play:
    envs = make_envs(task, copies)
    if not isinstance(envs, GridBatch):
        raise SystemExit(f"{task} has no batched Foraging or Warehouse world.")
    shape = (max(4096 // copies, 50), copies, envs.team.action_size)
    actions = list(np.random.default_rng(0).random(shape, np.float32))
    envs.reset(0)

    def play() -> int:
        for action in actions:
            envs.step(action)
        return len(actions) * copies

    return play


def on_package(task: str) -> Play:
    env = gymnasium.make(task, disable_env_checker=True).unwrapped
    env.action_space.seed(0)
    actions = itertools.cycle([env.action_space.sample() for _ in range(1000)])
    env.reset(seed=0)

    def play() -> int:
        for action in itertools.islice(actions, 50):
            if env.step(action)[2]:
                env.reset()
        return 50

    return play


def rates(plays: list[Play], rounds: int) -> np.ndarray:
    steps, seconds = np.zeros((2, len(plays)))
    for play in plays:  # compiles
        play()
    for _, (index, play) in itertools.product(range(rounds), enumerate(plays)):
        began = time.process_time()
        steps[index] += play()
        seconds[index] += time.process_time() - began
    return steps / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Times each batched world against its package.")
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 8, 128])
    parser.add_argument("--rounds", type=int, default=30)
    flags = parser.parse_args()
    print("| task | package |", *(f"env.copies={copies} |" for copies in flags.copies))
    print("| --- " * (2 + len(flags.copies)) + "|")
    for task in flags.tasks:
        worlds = [on_world(task, copies) for copies in flags.copies]
        package, *ours = rates([on_package(task), *worlds], flags.rounds)
        cells = (f"{rate:,.0f} ({rate / package:,.0f}x) |" for rate in ours)
        print(f"| `{task}` | {package:,.0f} |", *cells, flush=True)


if __name__ == "__main__":
    main()
