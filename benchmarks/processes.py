"""How much faster env.processes makes sampling. Run it on a quiet machine.

    python benchmarks/processes.py sleep         8 processes, on an env that sleeps 5 ms a step
    python benchmarks/processes.py multiwalker   2 processes; it needs `pip install box2d pymunk`

It times what training does between updates: the policy acts, and all copies step.
"""

import argparse
import statistics
import time
from contextlib import closing
from typing import Any

import gymnasium

from oarlock.config.checking import check
from oarlock.sampling.making import build_envs
from oarlock.sampling.worker import Worker

CASES = {
    "sleep": (f"{__file__}:sleepy", 8),
    "multiwalker": ("sisl/multiwalker-v10", 2),
}


class Sleeping(gymnasium.Wrapper):
    def step(self, action: Any) -> Any:
        time.sleep(0.005)
        return super().step(action)


def sleepy() -> gymnasium.Env:
    return Sleeping(gymnasium.make("Pendulum-v1"))


def steps_a_second(env_id: str, copies: int, processes: int, steps: int) -> float:
    from oarlock import device
    from oarlock.training.trainer import build_learner

    env = {"id": env_id, "copies": copies, "processes": processes}
    config = check({"algorithm": "iddpg", "env": env, "total_steps": 1, "warmup_steps": 0})
    with device.configured("cpu", 1, "tuned"), closing(build_envs(config, copies, ())) as envs:
        worker = Worker(envs, build_learner(config, envs.team, ()).agent, 0)
        worker.collect(5)
        began = time.perf_counter()
        worker.collect(steps)
        return steps * copies / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--copies", type=int, nargs="+", default=[8, 32])
    parser.add_argument("--steps", type=int, default=800, help="in each timing, over all copies")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    env_id, processes = CASES[options.case]
    print(f"| copies | steps/s in process | with {processes} processes | ratio |")
    print("| --- " * 4 + "|")
    for copies in options.copies:
        pairs = [
            [steps_a_second(env_id, copies, n, options.steps // copies) for n in (0, processes)]
            for _ in range(options.repeats)
        ]
        alone, shared = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {copies} | {alone:,.0f} | {shared:,.0f} | {shared / alone:.2f} |", flush=True)


if __name__ == "__main__":
    main()
