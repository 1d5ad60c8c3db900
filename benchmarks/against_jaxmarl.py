"""MAPPO on SMAX's 2s3z, as a ratio to JaxMARL's own, at its settings. Run it on a quiet machine.

    python benchmarks/against_jaxmarl.py CHECKOUT PYTHON

peers/jaxmarl_mappo.py says what those are. Each side has one core, and compiling is not timed.
"sequences of 16" is Oarlock with gradients that go back 16 steps, as by default, and not 128.
"""

import argparse
import time
from functools import partial
from statistics import median

from speed import compare, ours, peer

from oarlock.envs import make_envs
from oarlock.sampling.experience import mask_absent
from oarlock.sampling.joint_policy import at_random

COPIES = ROLLOUT = 128
KEYS = (
    f"env.copies={COPIES} rollout_steps={ROLLOUT} epochs=4 minibatches=4 "
    "recurrent=128 hidden=[128,128]"  # they have one dense layer on each side of the GRU
)


def env_alone() -> float:
    envs = make_envs("jaxmarl:HeuristicEnemySMAX", COPIES, {"map_name": "2s3z"}, state=True)
    act, obs, seconds = at_random(envs.team, 0), envs.reset(0), []
    for _ in range(ROLLOUT + 1):
        action, began = act(mask_absent(envs.team, obs)), time.perf_counter()
        obs = envs.step(action).obs
        seconds.append(time.perf_counter() - began)
    return COPIES / median(seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="MAPPO's speed as a ratio to JaxMARL's.")
    parser.add_argument("checkout")
    parser.add_argument("python")
    parser.add_argument("--rounds", type=int, default=3)
    flags, steps = parser.parse_args(), COPIES * ROLLOUT
    sides = {
        "Oarlock": partial(ours, "mappo-smax", 2 * steps, 2 * steps, f"{KEYS} sequence_steps=128"),
        "JaxMARL": partial(peer, "jaxmarl_mappo.py", f"{flags.checkout} {2 * steps}", flags.python),
        "sequences of 16": partial(ours, "mappo-smax", 2 * steps, 2 * steps, KEYS),
        "the env alone": env_alone,  # so the ratio is the env's share of our time
    }
    compare("MAPPO on 2s3z, with a GRU of 128", sides, flags.rounds)
