"""A2C learns CartPole on two hosts, while the link between them is cut and restored.

    python benchmarks/cluster_link.py

The hosts are two network namespaces joined by a veth pair, with one worker in each. They live in a
user namespace of their own, so this needs Linux, but not root, and touches no real network.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import oarlock

NEAR, FAR = "10.0.0.1", "10.0.0.2"
MASTER = f"{NEAR}:8010"
OARLOCK = [sys.executable, "-m", "oarlock"]
SOLVED = 475


def run(*command: object) -> None:
    subprocess.run([str(part) for part in command], check=True)


def wait_for(what: str, condition: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Waited {seconds:.0f} s in vain for {what}.")
        time.sleep(0.1)


def make_far_host(stack: ExitStack) -> list[str]:
    """Returns the prefix that runs a command there."""
    holder = stack.enter_context(
        subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
    )
    network, ours = Path(f"/proc/{holder.pid}/ns/net"), Path("/proc/self/ns/net").readlink()
    wait_for("the second namespace", lambda: network.readlink() != ours)
    far = ["nsenter", f"--net={network}"]
    run("ip", "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", holder.pid)
    for prefix, device, address in (([], "near", NEAR), (far, "far", FAR)):
        run(*prefix, "ip", "address", "add", f"{address}/24", "dev", device)
        run(*prefix, "ip", "link", "set", device, "up")
        run(*prefix, "ip", "link", "set", "lo", "up")
    return far


def experiment(stack: ExitStack, home: Path, cut_seconds: float, seed: int) -> None:
    far = make_far_host(stack)
    stack.callback(run, *OARLOCK, "cluster", "stop")
    run(*OARLOCK, "cluster", "start", "--host", NEAR, "--cpus", 1)
    run(*far, *OARLOCK, "cluster", "join", "--master", MASTER, "--host", FAR, "--cpus", 1)

    # No end is set: the run must outlast the cut, however fast the machine is.
    keys = f"cluster.address={MASTER} cluster.workers=2 seed={seed} total_steps={10**9}"
    keys += " log.every=2000 eval.every=20000 checkpoint.every=0"
    log = home / "log"
    learner = subprocess.Popen(
        [*OARLOCK, "train", "a2c-cartpole", *keys.split(), "--out", str(home / "run")],
        stderr=stack.enter_context(log.open("w")),
    )
    stack.callback(learner.wait)
    stack.callback(learner.terminate)

    def metrics() -> list[dict[str, float]]:
        if learner.poll() is not None:
            raise SystemExit(f"The learner ended:\n{log.read_text()}")
        return oarlock.Run(home / "run").metrics if (home / "run/metrics.jsonl").exists() else []

    def report(event: str) -> float:
        step = metrics()[-1]["step"]
        returns = [line["train/return"] for line in metrics() if "train/return" in line]
        seconds = time.monotonic() - started
        print(f"{seconds:4.0f} s  step {step:>9,}  return {returns[-1]:3.0f}  {event}", flush=True)
        return step

    def said(text: str) -> Callable[[], bool]:
        return lambda: bool(metrics()) and text in log.read_text()

    wait_for("training to start", metrics)
    started = time.monotonic()
    run(*OARLOCK, "cluster", "status")
    run(*far, "ip", "link", "set", "far", "down")
    report("the link is cut")
    wait_for("the loss to be noticed", said("1 of 2 workers are sampling"))
    noticed = report("the far worker is given up")
    time.sleep(max(5, started + cut_seconds - time.monotonic()))
    run(*far, "ip", "link", "set", "far", "up")
    if report("the link is restored") <= noticed:
        raise SystemExit("The run stood still while the link was cut.")
    wait_for("the far worker to return", said(f"on {FAR} has started afresh. 2 of 2"))
    back = report("the far worker is back")

    def scores() -> list[float]:
        return [line.get("eval/return", 0) for line in metrics() if line["step"] > back]

    wait_for(f"a score of {SOLVED}", lambda: max(scores(), default=0) >= SOLVED, seconds=600)
    report(f"an evaluation scores {max(scores()):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cut-seconds", type=float, default=45, help="xparl bears 30")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.isolated:
        isolate = ["unshare", "--map-root-user", "--net"]
        if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
            raise SystemExit("This needs Linux's unshare, nsenter and ip.")
        os.execvp("unshare", [*isolate, sys.executable, *sys.argv, "--isolated"])
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        os.environ["HOME"] = home  # the key and the records of the cluster go here
        experiment(stack, Path(home), args.cut_seconds, args.seed)


if __name__ == "__main__":
    main()
