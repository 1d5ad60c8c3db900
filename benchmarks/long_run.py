"""How memory and time grow with a run's length, and what its checkpoints cost.

    python benchmarks/long_run.py

Each run has a process of its own. The cost is all the time spent on checkpoints and policies, and
on writing the replay between them, at the default interval.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from typing import Any

import psutil

import oarlock


def measure(config: str, keys: dict[str, Any]) -> str:
    from oarlock.runs.checkpoints import Checkpoints
    from oarlock.training.checkpointer import Checkpointer

    pauses: list[float] = []
    memory: list[float] = []

    def timed(method: Callable[[Any], None]) -> Callable[[Any], None]:
        def call(self: Any) -> None:
            start = time.perf_counter()
            method(self)
            pauses.append(time.perf_counter() - start)

        return call

    def note_memory(report: oarlock.Report) -> None:
        memory.append(psutil.Process().memory_info().rss / 2**20)

    Checkpointer.checkpoint, Checkpoints.keep_up = (
        timed(Checkpointer.checkpoint),
        timed(Checkpoints.keep_up),
    )
    with tempfile.TemporaryDirectory() as folder:
        run = oarlock.train(config, keys, out=folder, progress=False, callbacks=[note_memory])
        last = run.metrics[-1]
    return (
        f"{last['step']:>10,} steps in {last['seconds']:5.1f} s; {memory[len(memory) // 2]:.0f} MB "
        f"half-way, {memory[-1]:.0f} MB at the end; saving {sum(pauses) / last['seconds']:.1%}, "
        f"longest pause {1000 * max(pauses):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="A run beside one ten times as long.")
    parser.add_argument("--config", default="maddpg-spread")
    parser.add_argument("--steps", type=int, default=60_000, help="of the shorter run")
    flags = parser.parse_args()
    # The replay is full before either is half done. Evaluation would hide the training's time.
    small = {"replay.capacity": flags.steps * 2 // 5, "warmup_steps": flags.steps // 100}
    for name, keys in (
        ("short", {**small, "total_steps": flags.steps}),
        ("long", {**small, "total_steps": 10 * flags.steps}),
        ("as shipped", {}),
    ):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            line = pool.apply(measure, (flags.config, keys | {"eval.every": 0, "eval.episodes": 1}))
        print(f"{name:<10} {line}", flush=True)


if __name__ == "__main__":
    main()
