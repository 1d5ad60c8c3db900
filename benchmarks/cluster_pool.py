"""IMPALA on a pool that changes, and under a learner that cannot keep up.

    python benchmarks/cluster_pool.py churn memory

churn   impala-cartpole on four workers of a standing cluster. A fifth of the way through, a host
        with one of them is killed, and another host joins
memory  impala-pong on two workers, with each update made to take ten times as long

Both end by checking that no process is left.
"""

import argparse
import os
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
from cluster_speed import ENDLESS

import oarlock
from oarlock.cluster import keys, nodes, standing
from oarlock.config import files

LOOPBACK, SLOWER = "127.0.0.1", 10


def family() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


@contextmanager
def leaving_nothing() -> Iterator[set[psutil.Process]]:
    """The block adds the processes that it sees, since an orphan would no longer be our child."""
    seen: set[psutil.Process] = set()
    yield seen
    seen.update(family())
    left = [x for x in psutil.wait_procs(seen, 5)[1] if x.status() != psutil.STATUS_ZOMBIE]
    print(f"  {len(left)} of {len(seen)} processes are left")
    if left:
        raise SystemExit(1)


def churned(seed: int, port: int, folder: Path, seen: set[psutil.Process]) -> float:
    """The cluster has a host with three slots, and one with one."""
    address, changed = f"{LOOPBACK}:{port}", dict[str, int]()
    settings = {"cluster": {"address": address, "workers": 4}, "seed": seed, "eval.episodes": 100}
    total = files.read(files.find("impala-cartpole"))["total_steps"]

    def watch(report: Any) -> None:
        if report.step >= total // 5 and not changed:
            hosts = nodes.recorded(keys.clusters_folder() / str(port))
            (victim,) = (node for node in hosts if node.cpus == 1 and node.process())
            seen.update(family())
            victim.stop()  # with SIGKILL
            standing.join(address, 1, None, None, None)
            changed["at"] = report.step
        if changed and report.metrics["cluster/workers"] < 4:
            time.sleep(0.3)  # so short a run could end before the newcomer has imported Paddle

    settings |= {"eval.every": 0, "threads": 1}
    run = oarlock.train("impala-cartpole", settings, out=folder, progress=False, callbacks=[watch])
    lines = [line for line in run.metrics if line["step"] > changed["at"]]
    short = [line["step"] for line in lines if line["cluster/workers"] < 4]
    later = [line for line in lines if short and line["step"] > short[-1]]
    names = [f"cluster/steps_per_second/{index}" for index in range(4)]
    if not all(any(line[name] for line in later) for name in names):
        raise SystemExit("The run did not lose a worker, or did not use the one that joined.")
    lag = statistics.mean(line["cluster/lag"] for line in run.metrics)
    print(
        f"  seed {seed}: {run.score:.1f}; three workers from step {changed['at']:,} to "
        f"{short[-1]:,} of {total:,}; mean lag {lag:.1f}",
        flush=True,
    )
    return run.score


def churn(args: argparse.Namespace) -> None:
    print("impala-cartpole on four workers, while one host is killed and another joins")
    scores = []
    with leaving_nothing() as seen:
        for seed in args.seeds:
            with socket.create_server((LOOPBACK, 0)) as probe:
                port = probe.getsockname()[1]
            # The key and the records of the cluster go to this home folder.
            with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, HOME=home):
                try:
                    standing.start(port, 3, LOOPBACK, None, None)
                    standing.join(f"{LOOPBACK}:{port}", 1, None, None, None)
                    scores.append(churned(seed, port, Path(home, "run"), seen))
                finally:
                    seen.update(family())
                    standing.stop(port, None)
        print(f"  median {statistics.median(scores):.1f}")


def memory(args: argparse.Namespace) -> None:
    from oarlock.agents import RolloutLearner

    update, marks = RolloutLearner.update, list[tuple[float, int, float, dict[str, Any]]]()

    def slowly(learner: Any, rollout: Any) -> Any:
        began = time.perf_counter()
        metrics = update(learner, rollout)
        if learner.updates > 1:  # the first also compiles
            time.sleep((SLOWER - 1) * (time.perf_counter() - began))
        return metrics

    def watch(report: Any) -> None:
        seen.update(family())
        held = 0
        for process in family():
            with suppress(psutil.Error):
                held += process.memory_info().rss
        marks.append((psutil.Process().memory_info().rss, report.step, held, report.metrics))
        if len(marks) == args.lines:
            report.stop()

    print(f"impala-pong on two workers, with the learner {SLOWER} times slower")
    print("     step  learner MB  cluster MB  lag  learner waits  workers wait")
    with leaving_nothing() as seen, tempfile.TemporaryDirectory() as folder:
        settings = ENDLESS | {"cluster.workers": 2, "log.every": 5120}
        with mock.patch.object(RolloutLearner, "update", slowly):
            oarlock.train("impala-pong", settings, out=folder, progress=False, callbacks=[watch])
        for own, step, others, line in marks:
            waits = (line[f"cluster/{who}_wait_per_second"] for who in ("learner", "worker"))
            figures = (step, own / 1e6, others / 1e6, line["cluster/lag"], *waits)
            print("{:9,}{:12.0f}{:12.0f}{:5.1f}{:15.0%}{:14.0%}".format(*figures))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmarks", nargs="+", choices=["churn", "memory"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="for churn")
    parser.add_argument("--lines", type=int, default=10, help="for memory: each is 10 rollouts")
    args = parser.parse_args()
    for name in args.benchmarks:
        {"churn": churn, "memory": memory}[name](args)


if __name__ == "__main__":
    main()
