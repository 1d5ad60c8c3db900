"""Trains three-line configs, and scores each by the share of a gap that it closes.

    python benchmarks/gauntlet.py --held-out --sb3 PYTHON

The gap runs from random play to a reference. Each finished run is noted under --out, so the same
command goes on after a stop. It needs `pip install box2d minigrid`. PYTHON is that of a venv with
those and Stable-Baselines3, whose defaults then get the same steps.
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from statistics import mean, median
from typing import Any

import operations
from gauntlet_tasks import TASKS, Task

from oarlock.config import files
from oarlock.runs.claim import is_run

EPISODES = 100
ENOUGH = 0.85


def output_of(*command: object) -> dict[str, Any]:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return json.loads(done.stdout[done.stdout.find("{") :]) if "{" in done.stdout else {}


def ours(task: Task, algorithm: str, seed: int, folder: Path) -> dict[str, float]:
    keys = {"algorithm": algorithm, "env": task.env(algorithm)}
    config, run = folder / "config.yaml", folder / "run"
    config.write_text(files.dump(keys | {"total_steps": task.steps[algorithm]}), "utf-8")
    oarlock = sys.executable, "-m", "oarlock"
    if is_run(run):
        output_of(*oarlock, "resume", run)
    else:
        output_of(*oarlock, "train", config, f"seed={seed}", "threads=1", "--out", run)
    score = (*oarlock, "eval", run, "--json", "--episodes", EPISODES)
    last = json.loads((run / "metrics.jsonl").read_text("utf-8").splitlines()[-1])
    result = {"score": output_of(*score)["team_return"], "seconds": last["seconds"]}
    if not (known := folder.parent / "random.json").exists():
        known.write_text(str(output_of(*score, "--with", "*=random")["team_return"]), "utf-8")
    return result | {"random": float(known.read_text("utf-8"))}


def theirs(python: Path, task: Task, algorithm: str, seed: int) -> dict[str, float]:
    script, env = Path(__file__).with_name("peers") / "sb3_defaults.py", task.env(algorithm)
    return output_of(python, script, algorithm, json.dumps(env), task.steps[algorithm], seed)


@cache
def script_score(name: str, discrete: bool) -> float:
    env, total = vars(operations)[name](discrete), 0.0
    for seed in range(10 * EPISODES):
        env.reset(seed=seed)
        ended = False
        while not ended:
            _, reward, terminated, truncated, _ = env.step(env.script())
            total, ended = total + reward, terminated or truncated
    return total / (10 * EPISODES)


def report(cells: list[tuple[Task, str]], out: Path) -> None:
    """A Markdown table of the medians over the seeds that have finished."""
    print("| task | algorithm | steps | seeds | seconds | random | reference | score | gap | SB3 |")
    print("| --- " * 10 + "|")
    shares: dict[bool, list[tuple[float, float | None]]] = {False: [], True: []}
    for task, algorithm in cells:
        own, peer = (
            [json.loads(x.read_text("utf-8")) for x in out.glob(f"{task.name}/{algorithm}/{name}")]
            for name in ("*/oarlock.json", "*/sb3.json")
        )
        if not own:
            continue
        low, high = own[0]["random"], task.reference or script_score(task.name, algorithm == "dqn")
        score, seconds = (median(x[key] for x in own) for key in ("score", "seconds"))
        share = (score - low) / (high - low)
        other = (median(x["score"] for x in peer) - low) / (high - low) if peer else None
        shares[task.is_held_out].append((share, other))
        row = [task.name, algorithm, f"{task.steps[algorithm]:,}", len(own), f"{seconds:.0f}"]
        row += [f"{x:,.0f}" if 1e3 <= abs(x) < 1e7 else f"{x:.3g}" for x in (low, high, score)]
        row += [f"{share:.2f}", "" if other is None else f"{other:.2f}"]
        print("|", " | ".join(map(str, row)), "|")
    for is_held_out, pairs in shares.items():
        if pairs:
            closed = sum(share >= ENOUGH for share, _ in pairs)
            print(f"\n{'Held out' if is_held_out else 'Tuned on'}: {closed} of {len(pairs)} cells")
            print(f"close {ENOUGH:.0%} of their gap. The mean is {mean(x for x, _ in pairs):.2f}.")
        if both := [(share, other) for share, other in pairs if other is not None]:
            one, two = (mean(column) for column in zip(*both, strict=True))
            print(f"Over the {len(both)} that SB3 ran, it is {one:.2f} against {two:.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the defaults on many tasks.")
    parser.add_argument("only", nargs="*", help="tasks or algorithms; by default, all")
    parser.add_argument("--held-out", action="store_true", help="only the tasks not tuned on")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2], help="none: only report")
    parser.add_argument("--sb3", type=Path, metavar="PYTHON")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--out", type=Path, default=Path("runs/gauntlet"))
    flags = parser.parse_args()

    cells = [(task, name) for task in TASKS for name in task.steps]
    names = {task.name for task in TASKS}, {name for _, name in cells}
    for unknown in set(flags.only) - names[0] - names[1]:
        parser.error(f"{unknown} is no task or algorithm of the gauntlet")
    tasks, algorithms = (known & set(flags.only) or known for known in names)
    cells = [
        (task, name)
        for task, name in cells
        if task.name in tasks and name in algorithms and (task.is_held_out or not flags.held_out)
    ]

    def measure(job: tuple[int, Task, str]) -> None:
        seed, task, algorithm = job
        folder = flags.out / task.name / algorithm / f"seed{seed}"
        folder.mkdir(parents=True, exist_ok=True)
        if not (file := folder / "oarlock.json").exists():
            file.write_text(json.dumps(ours(task, algorithm, seed, folder)), "utf-8")
        if flags.sb3 and not task.is_team and not (file := folder / "sb3.json").exists():
            file.write_text(json.dumps(theirs(flags.sb3, task, algorithm, seed)), "utf-8")

    with ThreadPoolExecutor(flags.jobs) as pool:
        list(pool.map(measure, [(seed, *cell) for seed in flags.seeds for cell in cells]))
    report(cells, flags.out)


if __name__ == "__main__":
    main()
