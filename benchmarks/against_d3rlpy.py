"""Records a half-trained agent, and learns from its log with td3bc and with d3rlpy's TD3+BC.

    python benchmarks/against_d3rlpy.py RUN PYTHON

RUN is a run on a Gymnasium env. PYTHON is that of a venv with d3rlpy and the env. Both sides have
their own defaults, one thread, and the number of updates that ours chooses.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from gauntlet import output_of
from speed import peer_report

import oarlock
from oarlock.config import files

ROWS, EPISODES = 200_000, 20

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Scores td3bc against d3rlpy's.")
    parser.add_argument("run")
    parser.add_argument("python")
    flags = parser.parse_args()
    env = files.read(Path(flags.run, "config.yaml"))["env"]["id"]
    for sample, words in ((True, "as it was recorded"), (False, "by its best actions")):
        score = oarlock.evaluate(flags.run, EPISODES, sample=sample)["return"]
        print(f"the agent, {words}: {score:,.0f}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.npz")
        record = sys.executable, "-m", "oarlock", "record", flags.run, "--sample"
        output_of(*record, "--steps", ROWS, "--out", log)
        keys = {"algorithm": "td3bc", "env.id": env, "data": str(log), "threads": 1}
        began = time.process_time()
        run = oarlock.train(keys | {"eval.every": 0}, out=Path(folder, "run"), progress=False)
        updates = run.metrics[-1]["updates"]
        rate, score = updates / (time.process_time() - began), oarlock.evaluate(run, EPISODES)
        print(f"td3bc: {score['return']:,.0f}, after {updates:,} updates at {rate:,.0f} a second")
        theirs = peer_report("d3rlpy_td3bc.py", log, env, updates, EPISODES, python=flags.python)
    print(f"d3rlpy: {theirs['score']:,.0f}, at {theirs['rate']:,.0f} a second")
