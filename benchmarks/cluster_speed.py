"""What sampling on xparl costs, and what it gains. Run it on a quiet machine.

    python benchmarks/cluster_speed.py atari slow

atari  one worker's rollouts through a private cluster, against the same worker in process: once as
       on the learner's machine, and once all through the encrypted sockets, as from another host
slow   whole training runs on an env that sleeps 5 ms a step, with one worker and with eight
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from typing import Any
from unittest import mock

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

import oarlock

SLEEP_SECONDS = 0.005


class SlowCartPole(CartPoleEnv):
    def step(self, action: Any) -> Any:
        time.sleep(SLEEP_SECONDS)
        return super().step(action)


def atari(args: argparse.Namespace) -> None:
    from oarlock.cluster.job import build_worker
    from oarlock.cluster.remote import RemoteWorkers
    from oarlock.cluster.shared_memory import SharedMemory
    from oarlock.cluster.worker_handle import worker_seed
    from oarlock.config import files
    from oarlock.config.checking import check

    config = check(files.merge(files.read(files.find(args.config)), {"cluster.workers": 1}))
    oarlock.configure("cpu", threads=1)
    local = build_worker(config, worker_seed(0, 0), [])
    team, seed = local.envs.team, np.random.SeedSequence(0)
    learner = config.build_learner(config.build_agent(team, seed), team, seed)
    local.agent.set_weights(learner.agent.get_weights())  # so that all three play the same games
    with ExitStack() as stack:
        sides: dict[str, Any] = {"in process": local}
        sides["same machine"] = stack.enter_context(
            closing(RemoteWorkers(config, learner, team, 0))
        )
        with mock.patch.object(SharedMemory, "create", SharedMemory):
            sides["sockets"] = stack.enter_context(closing(RemoteWorkers(config, learner, team, 0)))
        seconds: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(args.rounds + 5):
            for name, side in sides.items():
                started = time.perf_counter()
                side.collect(learner.rollout_steps)
                seconds[name].append(time.perf_counter() - started)

    steps = learner.rollout_steps * config.env.copies
    weights = sum(array.nbytes for array in learner.agent.acting_weights().values())
    print(f"{args.config}: {steps} steps and {weights / 1e6:.1f} MB of weights a round")
    base = statistics.mean(seconds["in process"][5:])
    for name, times in seconds.items():
        mean = statistics.mean(times[5:])
        cost = mean / base - 1
        print(f"  {name:<13}{1000 * mean:6.1f} ms  {steps / mean:6.0f} steps/s  {cost:+.1%}")


def slow(args: argparse.Namespace) -> None:
    def rate(workers: int) -> float:
        round_steps = args.rollout_steps * workers
        keys = {
            "algorithm": "a2c",
            "env": {"id": f"{__file__}:SlowCartPole", "copies": 1},
            "rollout_steps": args.rollout_steps,
            "total_steps": round_steps * (args.rounds + 6),
            "log.every": round_steps,
            "eval": {"every": 0, "episodes": 1, "max_steps": 1000},
            "checkpoint.every": 0,
            "cluster.workers": workers,
        }
        with tempfile.TemporaryDirectory() as folder:
            lines = oarlock.train(keys, out=folder, progress=False).metrics
        first, last = lines[4], lines[-2]  # past start-up, and short of the evaluation
        return (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])

    one, many = rate(1), rate(args.workers)
    print(f"A2C on a slow env, {args.rollout_steps} steps a rollout, updates included")
    print(f"  1 worker {one:.0f} steps/s, {args.workers} workers {many:.0f}: {many / one:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmarks", nargs="+", choices=["atari", "slow"])
    parser.add_argument("--rounds", type=int, default=100, help="how many are timed")
    parser.add_argument("--config", default="a2c-atari", help="for atari")
    parser.add_argument("--workers", type=int, default=8, help="for slow")
    parser.add_argument("--rollout-steps", type=int, default=32, help="for slow")
    args = parser.parse_args()
    for name in args.benchmarks:
        {"atari": atari, "slow": slow}[name](args)


if __name__ == "__main__":
    main()
