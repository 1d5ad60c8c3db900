"""A model of a large cluster with no barrier: its rates are predictions, and not measurements.

    python benchmarks/cluster_model.py impala-pong sleeping

It measures a config's costs with one worker, all through the encrypted sockets, and the master's
for each host. In rollouts a second, W workers then give the least of:

    workers   W / (a rollout's seconds, from order to answer)
    learner   1 / (its CPU seconds for a rollout: the update, the weights and the wire), on one core
    network   the learner's link / the larger of the weights and a rollout, since it is duplex
    cores     on this machine only: the cores / (the learner's and a worker's CPU seconds)

The master carries no rollout, and is a limit only once heartbeats fill its core. The model leaves
out latency, and how much less is learned from a step as the lag grows. Linux only.
"""

import argparse
import os
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

from cluster_speed import ENDLESS, SLEEPING, cpu_seconds, timed_run

import oarlock
from oarlock.config import files

CONFIGS = {"sleeping": files.merge(SLEEPING, ENDLESS)}
CHECKED = {"sleeping": [8], "impala-pong": [1, 3]}  # numbers of workers
WARM_ROUNDS, MORE_HOSTS = 8, 4


class Costs(NamedTuple):
    """Of one rollout."""

    steps: int
    weight_bytes: float
    rollout_bytes: float
    seconds: float
    worker_cpu: float
    learner_cpu: float

    def limits(self, workers: int, gigabits: float | None) -> dict[str, float]:
        """Steps a second. With no ``gigabits``, all run on this machine."""
        rates = {"workers": workers / self.seconds, "learner": 1 / self.learner_cpu}
        if gigabits:
            rates["network"] = gigabits * 1e9 / 8 / max(self.weight_bytes, self.rollout_bytes)
        else:
            rates["cores"] = len(os.sched_getaffinity(0)) / (self.worker_cpu + self.learner_cpu)
        return {name: rate * self.steps for name, rate in rates.items()}


def through_sockets() -> Any:
    from oarlock.cluster.shared_memory import SharedMemory

    return mock.patch.object(SharedMemory, "create", SharedMemory)


def with_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    """Adds what a run on one worker would choose, so that all the checks have the same rollouts."""
    from oarlock.runs.sources import read_source
    from oarlock.training.defaults import with_every_default

    _, by_rule = with_every_default(read_source(files.merge(keys, {"cluster.workers": 1})))
    return files.merge(keys, by_rule)


def measure(keys: dict[str, Any], seconds: float) -> Costs:
    """In lockstep, so that no cost hides behind another."""
    from oarlock.cluster.buffers import Attachments
    from oarlock.cluster.remote import RemoteWorkers
    from oarlock.config.building_envs import build_envs
    from oarlock.config.checking import check
    from oarlock.training.trainer import build_learner

    config = check(files.merge(keys, ENDLESS | {"cluster": {"workers": 1, "lockstep": True}}))
    with closing(build_envs(config, 1, ())) as envs:
        learner = build_learner(config, envs.team, ())
    sums, put, take = Counter[str](), Attachments.put, Attachments.take

    def counted(name: str, parcel: Any) -> Any:
        sums[name] += len(parcel.pickled) + sum(parcel.sizes)
        return parcel

    def one_round() -> None:
        rollout = workers.collect(learner.rollout_steps)[0]
        learner.agent.steps += len(rollout) * config.env.copies
        learner.update(rollout)
        sums.update(rounds=1, seconds=workers.handles[0].seconds)

    counting = {
        "put": lambda link, value: counted("weights", put(link, value)),
        "take": lambda link, parcel: take(link, counted("rollout", parcel)),
    }
    with ExitStack() as stack:
        stack.enter_context(through_sockets())
        stack.enter_context(mock.patch.multiple(Attachments, **counting))
        workers = stack.enter_context(closing(RemoteWorkers(config, learner, envs.team, 0)))
        for _ in range(WARM_ROUNDS):
            one_round()
        sums.clear()
        pids, began = (workers.handles[0].pid, os.getpid()), time.monotonic()
        before = [cpu_seconds(pid) for pid in pids]
        while time.monotonic() - began < seconds:
            one_round()
        spent = [cpu_seconds(pid) - then for pid, then in zip(pids, before, strict=True)]
    totals = (sums["weights"], sums["rollout"], sums["seconds"], *spent)
    return Costs(learner.rollout_steps * config.env.copies, *(x / sums["rounds"] for x in totals))


def master_share() -> float:
    """The share of a core that the master spends on each further host, here of one slot."""
    from oarlock.cluster.private import PrivateCluster

    def share() -> float:
        before = cpu_seconds(master.pid)
        time.sleep(20)  # two of xparl's heartbeats
        return (cpu_seconds(master.pid) - before) / 20

    with closing(PrivateCluster(1)) as cluster:
        master = cluster._nodes[0]
        alone = share()
        for _ in range(MORE_HOSTS):
            cluster._launch(replace(cluster._nodes[1], pid=0))
        return (share() - alone) / MORE_HOSTS


def describe(name: str, keys: dict[str, Any], master: float, args: argparse.Namespace) -> None:
    costs = measure(keys, args.seconds)
    print(
        f"{name}, measured for a rollout of {costs.steps} steps: {1e3 * costs.seconds:.1f} ms; "
        f"{costs.weight_bytes / 1e3:,.0f} kB of weights, {costs.rollout_bytes / 1e3:,.0f} kB back; "
        f"CPU {1e3 * costs.worker_cpu:.1f} ms (worker), {1e3 * costs.learner_cpu:.1f} (learner)"
    )
    for workers in CHECKED.get(name, [1]) if args.check is None else args.check:
        rate, limit = min((rate, name) for name, rate in costs.limits(workers, None).items())
        with through_sockets():
            settings = {"cluster": {"workers": workers, "lockstep": False}}
            found = timed_run(keys, settings | {"log.every": 4 * costs.steps}, args.seconds)[0]
        print(
            f"  check, {workers} here: predicted {rate:,.0f} steps/s ({limit}), measured "
            f"{found:,.0f}, {found / rate - 1:+.0%}"
        )
    for workers in (64, 1024):
        limits = costs.limits(workers, args.gigabits)
        limits |= {"master": 0} if master * workers >= 1 else {}
        first, second = sorted(limits, key=limits.__getitem__)[:2]
        print(
            f"  model, {workers:,} workers at {args.gigabits:g} Gbit/s: {limits[first]:,.0f} "
            f"steps/s, limited by the {first}; next the {second}, at {limits[second]:,.0f}. "
            f"The master is {master * workers:.1%} busy"
        )
    print(f"  model: the learner is full at {costs.seconds / costs.learner_cpu:.0f} workers")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("configs", nargs="+", help="shipped names, files, or: sleeping")
    parser.add_argument("--gigabits", type=float, default=10, help="the learner's link")
    parser.add_argument("--seconds", type=float, default=12, help="of each measurement")
    parser.add_argument("--check", type=int, nargs="*", help="numbers of workers to run here")
    args = parser.parse_args()
    oarlock.configure("cpu", threads=1)
    master = master_share()
    print(f"The master, measured: {1e6 * master:.0f} us of CPU a second for each host")
    for name in args.configs:
        keys = CONFIGS.get(name) or files.read(files.find(name))
        describe(name, with_defaults(keys), master, args)


if __name__ == "__main__":
    main()
