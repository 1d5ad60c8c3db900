"""docs/architecture.md names the files that a step crosses, in order."""

import math
import re
import sys
from itertools import pairwise
from pathlib import Path

import oarlock
from oarlock.training import loop

ROOT = Path(__file__).resolve().parents[2]


def test_a_step_of_ddpg_crosses_the_files_that_the_manual_names(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHORE_SECONDS", math.inf)
    calls = []

    def hear(frame, event, _):
        if event == "call":
            calls.append(((frame.f_back or frame).f_code, frame.f_code))  # a kernel has no caller

    keys = {"total_steps": 20, "warmup_steps": 4, "log.every": 10, "threads": 1, "device": "cpu"}
    keys |= {"eval.episodes": 1, "eval.max_steps": 1}
    watch = [lambda report: sys.setprofile(hear if report.step == 10 else None)]
    try:
        oarlock.train("ddpg-pendulum", keys, out=tmp_path, progress=False, callbacks=watch)
    finally:
        sys.setprofile(None)
    starts = [at for at, (_, code) in enumerate(calls) if code.co_qualname == "Worker.collect"]
    step = calls[slice(*[*pairwise(starts)][-1])]
    paths = dict.fromkeys(Path(code.co_filename).resolve() for call in step for code in call)
    crossed = [
        path.relative_to(ROOT).as_posix()
        for path in paths
        if any(path.is_relative_to(ROOT / x) for x in ("runtime", "agents", "algorithms", "models"))
    ]
    manual = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = re.findall(r"^\| \d+ \| `(.+?)`", manual, re.MULTILINE)
    assert len(named) <= 15
    if sys.version_info >= (3, 12):  # there Numba's calls do not reach sys.setprofile
        named.remove("runtime/kernels/loop.py")
    assert crossed == named
