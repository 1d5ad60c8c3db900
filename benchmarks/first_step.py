"""Seconds from the command to the end of its first update, with and without compiled kernels."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = """
import os, sys, oarlock
stop = lambda report: report.metrics["updates"] and os._exit(0)
keys = {"warmup_steps": 1, "log.every": 1}
oarlock.train("sac-pendulum", keys, out=sys.argv[1], progress=False, callbacks=[stop])
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, "kernels"))}
        for name in ("cold", "warm"):
            start = time.perf_counter()
            command = [sys.executable, "-c", SCRIPT, str(Path(folder, name))]
            subprocess.run(command, env=settings, check=True)
            print(f"{name}: {time.perf_counter() - start:.1f} s")
