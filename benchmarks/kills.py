"""Kills training with SIGKILL at random instants, and checks that no run is lost or changed.

    python benchmarks/kills.py

A run is killed and resumed until it is finished, and must then equal one that was left alone. Every
other kill is aimed at a checkpoint that is being written. Each life is a new process, forked from a
server that has imported Paddle, so that the kills fall in training and not in start-up.
"""

import argparse
import multiprocessing
import os
import random
import signal
import tempfile
import time
from pathlib import Path

import oarlock
from oarlock.runs.claim import is_run
from oarlock.runs.run import has_ended

KEYS = {
    "algorithm": "matd3",
    "env": {"id": "simple_spread", "kwargs": {"continuous_actions": True}, "copies": 8},
    "total_steps": 12_000,
    "warmup_steps": 300,
    "updates_per_step": 0.05,
    "noise.kind": "ou",
    "replay": {"capacity": 2000, "prioritised": True, "n_step": 3},
    "checkpoint.every": 210,
    "log.every": 90,
    "eval": {"every": 1000, "episodes": 1},
}


def train_or_resume(folder: Path, seed: int) -> None:
    if is_run(folder):
        oarlock.resume(folder, progress=False)
    else:
        oarlock.train(KEYS, {"seed": seed}, out=folder, progress=False)


def outcome(folder: Path) -> tuple[object, ...]:
    lines = [{k: v for k, v in m.items() if "second" not in k} for m in oarlock.Run(folder).metrics]
    return lines, *((folder / f"{name}.safetensors").read_bytes() for name in ("policy", "best"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Kills training, and checks that nothing is lost.")
    parser.add_argument("--kills", type=int, default=100)
    wanted = parser.parse_args().kills
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["oarlock", "oarlock.training.trainer", "mpe2.all_modules"])
    rng, kills, in_saves, runs, same = random.Random(0), 0, 0, 0, 0

    while kills < wanted:
        with tempfile.TemporaryDirectory() as scratch:
            calm, killed = Path(scratch, "calm"), Path(scratch, "killed")
            train_or_resume(calm, runs)
            while not (is_run(killed) and has_ended(oarlock.Run(killed))):
                life = processes.Process(target=train_or_resume, args=(killed, runs))
                before, saved = _stamp(killed), _checkpoints(killed)
                life.start()
                while life.is_alive() and _stamp(killed) == before and rng.random() > 0.0002:
                    time.sleep(0.001)  # now and then it dies before it has opened the run
                while kills % 4 and life.is_alive() and _checkpoints(killed) <= saved:
                    time.sleep(0.001)  # most lives get as far as training
                life.join(rng.uniform(0, 0.5) if kills < wanted else None)
                while kills % 2 and life.is_alive() and not _is_saving(killed):
                    time.sleep(rng.uniform(0, 0.002))
                if life.is_alive() and life.pid:
                    os.kill(life.pid, signal.SIGKILL)
                life.join()
                if life.exitcode not in (0, -signal.SIGKILL):
                    raise SystemExit(f"After {kills} kills, a run could not go on.")
                kills += life.exitcode != 0
                in_saves += life.exitcode != 0 and _is_saving(killed)
            runs, same = runs + 1, same + (outcome(killed) == outcome(calm))
    print(f"{kills} kills, {in_saves} of them leaving a file half written")
    print(f"{same} of {runs} runs ended with the weights and metrics of one left alone")
    raise SystemExit(0 if same == runs else 1)


def _stamp(folder: Path) -> int | None:
    """Changes when a process opens the run."""
    config = folder / "config.yaml"
    return config.stat().st_mtime_ns if config.exists() else None


def _checkpoints(folder: Path) -> set[Path]:
    return set(folder.glob("checkpoints/step-*"))


def _is_saving(folder: Path) -> bool:
    return any(any(folder.glob(f"{under}.*partial")) for under in ("", "checkpoints/", "*/replay/"))


if __name__ == "__main__":
    main()
