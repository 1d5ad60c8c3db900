"""How much faster env.processes makes sampling. Run it on a quiet machine.

    python benchmarks/processes.py sleep         8 processes, on an env that sleeps 5 ms a step
    python benchmarks/processes.py multiwalker   2 processes; it needs `pip install box2d pymunk`

It times what training does between updates: the policy acts, and all copies step.
"""

import argparse
import time
from contextlib import ExitStack, closing
from typing import Any

import gymnasium

from oarlock.config.building_envs import build_envs
from oarlock.config.checking import check
from oarlock.sampling.worker import Worker

TURN = 256  # steps, over all copies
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


def steps_a_second(env_id: str, copies: int, processes: int, turns: int) -> list[float]:
    """In process, and shared. They take short turns, since a machine's speed drifts."""
    from oarlock.backend import device
    from oarlock.training.trainer import build_learner

    with device.configured("cpu", 1, "tuned"), ExitStack() as stack:
        workers = []
        for count in (0, processes):
            env = {"id": env_id, "copies": copies, "processes": count}
            config = check({"algorithm": "iddpg", "env": env, "total_steps": 1, "warmup_steps": 0})
            envs = stack.enter_context(closing(build_envs(config, copies, ())))
            workers.append(Worker(envs, build_learner(config, envs.team, ()).agent, 0))
            workers[-1].collect(2)
        seconds, steps = [0.0, 0.0], -(-TURN // copies)
        for _ in range(turns):
            for index, worker in enumerate(workers):
                began = time.perf_counter()
                worker.collect(steps)
                seconds[index] += time.perf_counter() - began
    return [turns * steps * copies / each for each in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--copies", type=int, nargs="+", default=[8, 32])
    parser.add_argument("--turns", type=int, default=15, help=f"each of {TURN} steps")
    options = parser.parse_args()
    env_id, processes = CASES[options.case]
    print(f"| copies | steps/s in process | with {processes} processes | ratio |")
    print("| --- " * 4 + "|")
    for copies in options.copies:
        alone, shared = steps_a_second(env_id, copies, processes, options.turns)
        print(f"| {copies} | {alone:,.0f} | {shared:,.0f} | {shared / alone:.2f} |", flush=True)


if __name__ == "__main__":
    main()
