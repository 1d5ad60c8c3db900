"""What sampling on xparl costs, and what it gains. Run it on a quiet machine.

    python benchmarks/cluster_speed.py atari uneven scaling

atari    one worker's rollouts through a private cluster, against the same worker in process: once
         as on the learner's machine, and once all through the encrypted sockets, as from another
uneven   IMPALA on an env that sleeps 5 ms a step: eight workers, one of them five times slower,
         against the sum of their rates alone
scaling  the same with sixteen workers that are alike, against one

With --lockstep, the last two show what a barrier costs.
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

import oarlock

SLEEP_SECONDS, SLOWER = 0.005, 5
SETTLING_SECONDS = 2  # of each run, which are not timed


class SlowCartPole(CartPoleEnv):
    """The first worker to make the file ``claim`` is the slower one."""

    def __init__(self, claim: str | None = None) -> None:
        super().__init__()
        self.seconds = SLEEP_SECONDS
        if claim and os.environ.get("XPARL"):
            with suppress(FileExistsError):
                Path(claim).touch(exist_ok=False)
                self.seconds *= SLOWER

    def step(self, action: Any) -> Any:
        time.sleep(self.seconds)
        return super().step(action)


# A worker has one copy, so that the slower env makes its whole worker slower.
SLEEPING = {
    "algorithm": "impala",
    "env": {"id": f"{__file__}:SlowCartPole", "copies": 1},
    "rollout_steps": 32,
}
ENDLESS = {"total_steps": 10**9, "checkpoint.every": 0, "threads": 1}
ENDLESS |= {"eval": {"every": 0, "episodes": 1, "max_steps": 5}}
# A run ends with an evaluation, which is cut short here on purpose.
logging.getLogger("oarlock").addFilter(lambda record: "eval.max_steps" not in record.getMessage())


def cpu_seconds(pid: int) -> float:
    """From the process's own clock, as Linux's clock_getcpuclockid names it: psutil's is coarse."""
    return time.clock_gettime(~pid << 3 | 2)


def timed_run(config: Any, keys: dict[str, Any], seconds: float) -> tuple[float, dict[str, Any]]:
    """The steps a second that the learner learns from, updates included, and the last line."""
    lines: list[dict[str, Any]] = []

    def watch(report: Any) -> None:
        lines.append({**report.metrics, "at": time.perf_counter()})
        if lines[-1]["at"] - lines[0]["at"] > SETTLING_SECONDS + seconds:
            report.stop()

    with tempfile.TemporaryDirectory() as folder:
        oarlock.train(config, ENDLESS | keys, out=folder, progress=False, callbacks=[watch])
    first = next(line for line in lines if line["at"] - lines[0]["at"] >= SETTLING_SECONDS)
    return (lines[-1]["step"] - first["step"]) / (lines[-1]["at"] - first["at"]), lines[-1]


@cache
def sleeping_rate(workers: int, one_is_slower: bool, lockstep: bool, seconds: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        keys = {"cluster": {"workers": workers, "lockstep": lockstep}, "log.every": 64 * workers}
        keys |= {"env.kwargs.claim": f"{folder}/claim"} if one_is_slower else {}
        return timed_run(SLEEPING, keys, seconds)[0]


def uneven(args: argparse.Namespace) -> None:
    count, how = args.workers or 8, (args.lockstep, args.seconds)
    usual, slower = (sleeping_rate(1, is_slower, *how) for is_slower in (False, True))
    apart, together = (count - 1) * usual + slower, sleeping_rate(count, True, *how)
    print(f"Alone, a worker gives {usual:.1f} steps/s, and the slower one {slower:.1f}")
    print(f"  {count} workers: {together:.0f} steps/s, {together / apart:.1%} of their {apart:.0f}")


def scaling(args: argparse.Namespace) -> None:
    count = args.workers or 16
    one, many = (sleeping_rate(n, False, args.lockstep, args.seconds) for n in (1, count))
    print(f"1 worker {one:.1f} steps/s, {count} workers {many:.0f}: {many / one:.2f}x")


def atari(args: argparse.Namespace) -> None:
    from oarlock.cluster.job import build_worker
    from oarlock.cluster.remote import RemoteWorkers
    from oarlock.cluster.shared_memory import SharedMemory
    from oarlock.cluster.worker_handle import worker_seed
    from oarlock.config import files
    from oarlock.config.checking import check

    keys = {"cluster": {"workers": 1, "lockstep": True}}  # each round sends the weights, and waits
    config = check(files.merge(files.read(files.find(args.config)), keys))
    oarlock.configure("cpu", threads=1)
    local = build_worker(config, worker_seed(0, 0), [])
    team, seed = local.envs.team, np.random.SeedSequence(0)
    learner = config.build_learner(config.build_agent(team, seed), team, seed)
    with ExitStack() as stack:
        sides: dict[str, Any] = {"in process": local}
        sides["same machine"] = stack.enter_context(
            closing(RemoteWorkers(config, learner, team, 0))
        )
        with mock.patch.object(SharedMemory, "create", SharedMemory):
            sides["sockets"] = stack.enter_context(closing(RemoteWorkers(config, learner, team, 0)))
        seconds: dict[str, list[float]] = {name: [] for name in sides}
        moved: list[int] = []
        spent: dict[str, list[float]] = {name: [] for name in sides}
        for _ in range(args.rounds + 5):
            local.agent.set_weights(before := learner.agent.get_weights())  # for the same games
            for name, side in sides.items():
                pids = [os.getpid(), *(handle.pid for handle in getattr(side, "handles", ()))]
                used, started = sum(map(cpu_seconds, pids)), time.perf_counter()
                rollout, _ = side.collect(learner.rollout_steps)
                seconds[name].append(time.perf_counter() - started)
                spent[name].append(sum(map(cpu_seconds, pids)) - used)
            learner.update(rollout)  # untimed: it decides which weights must be sent
            after = learner.agent.get_weights()
            if args.every_weight:
                learner.agent.set_weights(
                    after := {k: np.nextafter(x, 1) for k, x in after.items()}
                )
            moved.append(sum(np.count_nonzero(x != before[name]) for name, x in after.items()))

    steps = learner.rollout_steps * config.env.copies
    weights = sum(array.nbytes for array in learner.agent.acting_weights().values())
    print(
        f"{args.config}: {steps} steps a round, and {weights / 1e6:.1f} MB of weights, of which an "
        f"update changes {4 * statistics.mean(moved[4:-1]) / weights:.0%}"
    )
    base, base_cpu = (statistics.mean(each["in process"][5:]) for each in (seconds, spent))
    for name, times in seconds.items():
        mean, cpu = statistics.mean(times[5:]), statistics.mean(spent[name][5:])
        print(
            f"  {name:<13}{1000 * mean:6.1f} ms {steps / mean:6.0f} steps/s {mean / base - 1:+6.1%}"
            f"   CPU of both ends {1000 * cpu:6.1f} ms  {cpu / base_cpu - 1:+6.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmarks", nargs="+", choices=["atari", "uneven", "scaling"])
    parser.add_argument("--rounds", type=int, default=100, help="for atari: how many are timed")
    parser.add_argument("--config", default="examples/a2c-atari.yaml", help="for atari")
    parser.add_argument("--every-weight", action="store_true", help="for atari: the worst case")
    parser.add_argument("--workers", type=int, help="in place of eight, or sixteen")
    parser.add_argument("--seconds", type=float, default=15, help="of each run that are timed")
    parser.add_argument("--lockstep", action="store_true")
    args = parser.parse_args()
    for name in args.benchmarks:
        {"atari": atari, "uneven": uneven, "scaling": scaling}[name](args)


if __name__ == "__main__":
    main()
