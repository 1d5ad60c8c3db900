"""How long ``oarlock plot`` takes over long runs, from the start of its process.

    python benchmarks/plot_speed.py

Each line has what a team of three logs, and one in a hundred has an evaluation.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

AGENTS = ("", "/agent_0", "/agent_1", "/agent_2")


def write_run(folder: Path, seed: int, lines: int) -> None:
    rng = random.Random(seed)
    folder.mkdir()
    keys = {"algorithm": "maddpg", "env": {"id": "simple_spread"}, "total_steps": 100 * lines}
    (folder / "config.yaml").write_text(json.dumps(keys | {"seed": seed}))
    (folder / "run.json").write_text('{"format_version": 1}')
    (folder / "curve.png").touch()
    with (folder / "metrics.jsonl").open("w") as file:
        for n in range(1, lines + 1):
            line = {"step": 100 * n, "updates": n, "episodes": 4 * n, "seconds": n / 100}
            names = ["steps_per_second", "train/critic_loss", "train/actor_loss"]
            for kind in ("train", "eval") if n % 100 == 0 else ("train",):
                names += [f"{kind}/return{agent}" for agent in AGENTS]
            line |= {name: rng.gauss(-20 / (1 + 9 * n / lines), 0.5) for name in names}
            file.write(json.dumps(line) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--lines", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.runs):
            write_run(Path(folder, f"seed{seed}"), seed, options.lines)
        plot = [sys.executable, "-m", "oarlock", "plot", folder, "--out", f"{folder}/figure.png"]
        for metric in ("eval/return", "train/return"):
            seconds = []
            for _ in range(options.repeats):
                start = time.perf_counter()
                subprocess.run([*plot, "--metric", metric], check=True, stdout=subprocess.DEVNULL)
                seconds.append(time.perf_counter() - start)
            size = f"{options.runs} runs of {options.lines:,} lines"
            print(f"{metric}, {size}: {statistics.median(seconds):.1f} s")


if __name__ == "__main__":
    main()
