"""How much faster PARL's examples run under `oarlock run` than with --no-compile, on one thread.

    python benchmarks/parl_scripts.py PARL/examples [DDPG DQN ...]

Each script runs unchanged, in a copy of its folder. The clock runs between two calls of its agent's
`learn`, past its warm-up, so it takes in the env, the replay, the logs and the evaluations.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# The script's arguments, and the calls of `learn` at which the clock starts and stops.
EXAMPLES = {
    "DDPG": ([], 100, 5100),  # with one of its evaluations, which come every 5,000 steps
    "TD3": ([], 100, 5100),
    "SAC": ([], 100, 5100),
    "DQN": (["--max_episode", "100000"], 200, 5200),
    "MADDPG": ([], 54_000, 74_000),  # each of two agents calls it at each step
    "PPO": (["--env", "HalfCheetah-v4", "--continuous_action"], 1, 6),
}
TIMER = """
import itertools, os, runpy, sys, time
import parl

first, last, calls, clock = int(sys.argv.pop(1)), int(sys.argv.pop(1)), itertools.count(), {}

def time_learning(agent):
    def learn(*args, learn=agent.learn):
        call = next(calls)
        if call in (first, last):
            clock[call] = time.perf_counter()
        if call == last:
            print("seconds", clock[last] - clock[first], flush=True)
            os._exit(0)
        return learn(*args)

    agent.learn = learn

parl.Agent.__init_subclass__ = classmethod(time_learning)
runpy.run_path("train.py", run_name="__main__")
"""


def seconds(folder: Path, *options: str) -> float:
    arguments, first, last = EXAMPLES[folder.name]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch, folder.name)))
        (copy / "timer.py").write_text(TIMER)
        command = [sys.executable, "-m", "oarlock", "run", *options, "timer.py", str(first)]
        done = subprocess.run(
            [*command, str(last), *arguments],
            cwd=copy,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
    if done.returncode or "is not compiled" in done.stderr:
        raise SystemExit(done.stderr[-2000:])
    return float(done.stdout.rpartition("seconds")[2])


if __name__ == "__main__":
    print("| example | --no-compile | compiled | ratio |\n| --- | --- | --- | --- |")
    for name in sys.argv[2:] or EXAMPLES:
        example = Path(sys.argv[1], name)
        eager, compiled = seconds(example, "--no-compile"), seconds(example)
        print(f"| {name} | {eager:.1f} s | {compiled:.1f} s | {eager / compiled:.1f} |", flush=True)
