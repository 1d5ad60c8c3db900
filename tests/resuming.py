"""What the tests of resuming share."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import oarlock
from oarlock.config import files

TESTS = Path(__file__).parent
DRIFT = f"{TESTS / 'resume_envs.py'}:Drift"
COMMON = files.merge(
    {},
    {
        "total_steps": 300,
        "env.copies": 3,
        "hidden": [8],
        "checkpoint": {"every": 70, "keep": 9},
        "log.every": 40,
        "eval": {"every": 105, "episodes": 2},
    },
)
REPLAY = {"warmup_steps": 30, "batch_size": 8, "updates_per_step": 0.3, "replay.capacity": 50}
REPLAY["replay.n_step"] = 1
DDPG = files.merge(COMMON, {"algorithm": "ddpg", "env.id": DRIFT, **REPLAY})


def train(out, keys=DDPG, changes=None, **options):
    return oarlock.train(keys, changes, out=out, progress=False, **options)


def cut(run, out, step):
    """A copy of the run, with no checkpoint after ``step``: what a kill then would leave."""
    shutil.copytree(run, out)
    for path in (out / "checkpoints").glob("step-*"):
        if int(path.name.removeprefix("step-")) > step:
            shutil.rmtree(path)
    for name in ("policy.safetensors", "curve.png"):
        (out / name).unlink()
    with (out / "metrics.jsonl").open("a") as file:
        file.write('{"step": 9')
    return out


def outcome(run):
    """All that must be the same after resuming: only the clock may differ."""
    run = oarlock.Run(run)
    lines = [{k: v for k, v in line.items() if "second" not in k} for line in run.metrics]
    assert len(lines) == len((run.path / "metrics.jsonl").read_text().splitlines())
    return lines, *((run.path / f"{name}.safetensors").read_bytes() for name in ("policy", "best"))


@contextmanager
def as_a_stranger():
    """Within it, there is no record of the runs that the tests have trained."""
    with (
        tempfile.TemporaryDirectory() as home,
        mock.patch.dict(os.environ, HOME=home, USERPROFILE=home),
    ):
        yield
