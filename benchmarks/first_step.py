"""Seconds from the command to the end of its first update, with and without compiled kernels.

It also checks that the process which compiles the kernels learns the same weights as one that loads
them. Otherwise a machine's first run would not resume exactly.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIRST_UPDATE = """
import os, sys, oarlock
stop = lambda report: report.metrics["updates"] and os._exit(0)
keys = {"warmup_steps": 1, "log.every": 1}
oarlock.train("sac-pendulum", keys, out=sys.argv[1], progress=False, callbacks=[stop])
"""
MANY_UPDATES = """
import sys, oarlock
keys = {"total_steps": 1200, "env.copies": 10, "warmup_steps": 500, "eval.episodes": 1}
keys |= {"max_grad_norm": 0.01, "replay.prioritised": True}
oarlock.train("maddpg-spread", keys, out=sys.argv[1], progress=False)
"""


def cold_and_warm(script: str, folder: Path) -> list[float]:
    """The seconds of two runs, into the folders "cold" and "warm"."""
    settings, seconds = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}, []
    for name in ("cold", "warm"):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", script, folder / name], env=settings, check=True)
        seconds.append(time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print("cold: {:.1f} s, warm: {:.1f} s".format(*cold_and_warm(FIRST_UPDATE, Path(folder))))
    with tempfile.TemporaryDirectory() as folder:
        cold_and_warm(MANY_UPDATES, Path(folder))
        cold, warm = (Path(folder, x, "policy.safetensors").read_bytes() for x in ("cold", "warm"))
        if cold != warm:
            raise SystemExit("The two processes learned different weights.")
        print("Both learn the same weights.")
