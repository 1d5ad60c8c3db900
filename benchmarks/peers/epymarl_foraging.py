"""Steps a second of EPyMARL's own training loop on Level-Based Foraging, from a checkout of it.

The settings are its own files', with the changes that its paper makes for Foraging, or none for
qmix-defaults. It is spared Sacred, logging, test episodes and saving. MAPPO's runner steps ten envs
in ten processes, so the clock is the CPU time of all processes together: one core's worth, with no
waiting counted. Runs on one thread, in the venv that requirements.txt beside it describes.
"""

import argparse
import json
import logging
import sys
import time
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import harness

PAPER = {
    "mappo": {"use_rnn": False, "standardise_rewards": False},
    "qmix": {
        "use_rnn": True,
        "lr": 3e-4,
        "epsilon_anneal_time": 200_000,
        "target_update_interval_or_tau": 0.01,
    },
    "qmix-defaults": {},
}
WARM_UP = 2000  # steps. QMIX's updates begin after 32 episodes of 50
UNUSED = ("smaclite", "einops", "torch_scatter")  # it imports these for other envs and algorithms


def settings(source: Path, algorithm: str, env: str, steps: int) -> SimpleNamespace:
    import yaml

    keys: dict[str, Any] = {}
    for name in ("default", "envs/gymma", f"algs/{algorithm.removesuffix('-defaults')}"):
        keys |= yaml.safe_load((source / "config" / f"{name}.yaml").read_text())
    keys |= {key: 10**12 for key in keys if key.endswith(("log_interval", "test_interval"))}
    keys |= {"t_max": WARM_UP + steps, "test_nepisode": 1, "use_cuda": False, "device": "cpu"}
    keys["env_args"] |= {"key": f"lbforaging:{env}", "time_limit": 50, "seed": 0}
    return SimpleNamespace(**keys | PAPER[algorithm])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of github.com/uoe-agents/epymarl")
    parser.add_argument("algorithm", choices=list(PAPER))
    parser.add_argument("--env", default="Foraging-8x8-2p-2f-coop-v3")
    parser.add_argument("--steps", type=harness.positive, default=5000, help="timed, 500 or more")
    flags = parser.parse_args()
    source = flags.checkout.expanduser().resolve() / "src"
    if not (source / "run.py").is_file():
        parser.error(f"{flags.checkout} is no checkout of EPyMARL: it has no src/run.py")
    harness.use_threads(1)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(source))
    sys.modules.update({name: MagicMock() for name in UNUSED})

    import multiprocessing

    import psutil
    import run
    import torch
    from utils.logging import Logger

    multiprocessing.set_start_method("fork")  # so that its envs' processes have the stand-ins too
    torch.set_num_threads(1)
    torch.set_num_interop_threads(1)
    torch.manual_seed(0)
    args = settings(source, flags.algorithm, flags.env, max(flags.steps, 500))
    marks = []  # before each round past the warm-up: steps, the learner's seconds, its envs'

    class Timed(run.r_REGISTRY[args.runner]):
        def run(self, test_mode: bool = False) -> Any:
            if self.t_env >= WARM_UP:
                envs = (psutil.Process(each.pid).cpu_times() for each in getattr(self, "ps", ()))
                marks.append((self.t_env, time.process_time(), sum(sum(t[:2]) for t in envs)))
            return super().run(test_mode)

    run.r_REGISTRY[args.runner] = Timed
    run.run_sequential(args, Logger(logging.getLogger("epymarl")))
    steps, own, envs = (last - first for first, last in zip(marks[0], marks[-1], strict=True))
    result = {
        "steps_per_second": steps / (own + envs),
        "learner_steps_per_second": steps
        / own,  # if each env's process had a core and took no time
        "steps": steps,
        "cpu_seconds": own + envs,
        "versions": {package: version(package) for package in ("torch", "lbforaging", "numpy")},
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
