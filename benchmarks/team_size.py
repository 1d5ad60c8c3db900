"""How MADDPG's time and memory grow with the team, for both critics, on simple_spread.

    python benchmarks/team_size.py 3 6 12 30 60 100 --figure team_size.png

Each point trains `maddpg-spread` on one thread, in a process of its own: with agents that see
everything, or only the five nearest agents and landmarks. It times the CPU over whole episodes,
after the first updates. A team whose weights and update need more than --memory is not run.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import oarlock
from oarlock.backend import limits
from oarlock.config import files
from oarlock.config.checking import check
from oarlock.envs import make_envs
from oarlock.sampling.worker import Worker

COPIES, EPISODE = 25, 25  # one update for each step of the copies
SIGHTS = {"all": {}, "5 nearest": {"num_agent_neighbors": 5, "num_landmark_neighbors": 5}}
COLOURS = {"joint": "tab:red", "pooled": "tab:blue"}
Point = tuple[float, float] | None  # steps a second and peak megabytes, if it fits


def measure(agents: int, critic: str, sight: str, flags: argparse.Namespace) -> Point:
    from oarlock.training.trainer import build_learner

    keys = {"critic": critic, "env.kwargs": {"N": agents, **SIGHTS[sight]}, "env.copies": COPIES}
    keys |= {"warmup_steps": 4 * COPIES, "replay.capacity": COPIES * EPISODE}
    keys |= {"batch_size": 128, "updates_per_step": 1 / COPIES}
    keys |= {"critic_hidden": flags.pooled_hidden} if critic == "pooled" else {}
    config = check(files.merge(files.read(files.find("maddpg-spread")), keys))
    oarlock.configure("cpu", threads=1)
    limits.machine_memory = lambda: int(flags.memory * 2**30)
    envs = make_envs(config.env.id, COPIES, config.env.kwargs)
    try:
        with limits.memory_budget():
            learner = build_learner(config, envs.team, ())
    except oarlock.InputError as error:
        print(f"{agents} agents, {critic}, seeing {sight}: {error}", file=sys.stderr)
        return None
    worker = Worker(envs, learner.agent, seed=0)
    while learner.updates < 3:  # the first are traced
        learner.update(worker.collect(1)[0])
    start, steps = time.process_time(), 0
    while steps == 0 or time.process_time() - start < flags.seconds:
        for _ in range(EPISODE):
            learner.update(worker.collect(1)[0])
        steps += EPISODE * COPIES
    rate, peak = steps / (time.process_time() - start), resource.getrusage(resource.RUSAGE_SELF)
    return rate, peak.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def draw(points: dict[tuple[str, str], dict[int, Point]], memory: float, path: Path) -> None:
    figure = Figure(figsize=(10, 5), layout="constrained")
    timing, peaks = figure.subplots(1, 2, sharex=True)
    sizes = [*next(iter(points.values()))]
    for (sight, critic), line in points.items():
        fits = {size: point for size, point in line.items() if point}
        label = f"{critic} critic, agents see {sight}"
        if too_large := line.keys() - fits:
            label += f"\n(needs over {memory:g} GB from {min(too_large)} agents)"
        style: Any = {"color": COLOURS[critic], "linestyle": "--" if sight == "all" else "-"}
        timing.plot([*fits], [1000 / rate for rate, _ in fits.values()], marker="o", **style)
        peaks.plot([*fits], [peak for _, peak in fits.values()], marker="o", label=label, **style)
    timing.set(xscale="log", yscale="log", ylabel="milliseconds a step, with its share of updates")
    peaks.set(ylabel="peak memory, MB", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=2, handlelength=4)
    for axes in (timing, peaks):
        axes.set_xticks(sizes, map(str, sizes))
        axes.set_xticks([], minor=True)
        axes.set_xlabel("agents")
        axes.grid(alpha=0.3)
    figure.suptitle("MADDPG on simple_spread, one thread")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time and memory against the size of the team.")
    parser.add_argument("sizes", type=int, nargs="*", default=[3, 6, 12, 30, 60, 100])
    parser.add_argument("--seconds", type=float, default=3, help="the least to time at each point")
    parser.add_argument("--memory", type=float, default=4, help="in GB")
    parser.add_argument("--figure", type=Path, default=Path("team_size.png"))
    parser.add_argument("--pooled-hidden", type=int, nargs="+", help="its critic_hidden")
    flags = parser.parse_args()
    print("| agents | they see | joint, steps/s | peak MB | pooled, steps/s | peak MB | ratio |")
    print("| --- " * 7 + "|")
    points: dict[tuple[str, str], dict[int, Point]] = {key: {} for key in product(SIGHTS, COLOURS)}
    for sight, size in product(SIGHTS, sorted(flags.sizes)):
        for critic in COLOURS:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                job = process.submit(measure, size, critic, sight, flags)
                points[sight, critic][size] = job.result()
        joint, pooled = (points[sight, critic][size] for critic in COLOURS)
        cells = [f"{x[0]:,.0f} | {x[1]:,.0f}" if x else "too large | " for x in (joint, pooled)]
        ratio = f"{pooled[0] / joint[0]:.1f}" if joint and pooled else ""
        print(f"| {size} | {sight} | {' | '.join(cells)} | {ratio} |", flush=True)
    draw(points, flags.memory, flags.figure)


if __name__ == "__main__":
    main()
