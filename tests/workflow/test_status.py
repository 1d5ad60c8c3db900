"""`oarlock status`: on runs that end in each way, and on folders that are written by hand."""

import json
import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest
from commands import refusal, succeed

import oarlock
from oarlock.errors import Interrupted
from oarlock.runs import liveness
from oarlock.study.status import statuses


def fake(folder, lines=(), **note):
    folder.mkdir(parents=True)
    (folder / "run.json").write_text("{}")
    (folder / "config.yaml").write_text("algorithm: never_import.py:A\ntotal_steps: 10000\n")
    text = "".join(json.dumps(line) + "\n" for line in lines)
    (folder / "metrics.jsonl").write_text(text + '{"step": 99999, "eval/return": 5')
    if note:
        (folder / liveness.FILE).write_text(json.dumps(note))
    return folder


def state(folder):
    (status,) = statuses([folder])
    return status.state, status.cause


def test_a_run_is_seen_running_and_then_as_it_ended(tmp_path):
    keys = {"algorithm": "a2c", "env.id": "CartPole-v1", "total_steps": 64, "compile": False}
    keys |= {"eval": {"every": 0, "episodes": 1, "max_steps": 1}}
    run, seen = tmp_path / "run", []

    def snapshot():
        return {path: path.stat().st_mtime_ns for path in (run, *run.glob("[!t]*"))}

    def ending_with(error):
        def callback(report):
            before = snapshot()
            seen.append((state(run), snapshot() == before))
            raise error

        return {"progress": False, "callbacks": [callback]}

    with pytest.raises(ZeroDivisionError):
        oarlock.train(keys, out=run, **ending_with(ZeroDivisionError("no luck")))
    assert state(run) == ("failed", "ZeroDivisionError: no luck")
    with pytest.raises(Interrupted):
        oarlock.resume(run, **ending_with(Interrupted()))
    assert state(run) == ("stopped", "by Ctrl-C or a signal")
    assert seen == [(("running", ""), True)] * 2
    oarlock.resume(run, progress=False, callbacks=[lambda report: report.stop()])
    assert state(run) == ("stopped", "by a callback or eval.stop_at")
    assert not (run / liveness.FILE).exists()
    (run / "config.yaml").write_text(f"total_steps: {statuses([run])[0].step}\n")
    assert state(run) == ("done", "")


def test_a_process_that_is_gone_or_whose_id_is_reused_was_killed(tmp_path):
    liveness.note_start(ours := fake(tmp_path / "ours"))
    note = liveness.read_note(ours)
    assert (
        state(fake(tmp_path / "reused", **note | {"started": note["started"] - 60}))[0] == "killed"
    )
    shifted = {name: note[name] - 60 for name in ("started", "booted")}
    assert state(fake(tmp_path / "clock", **note | shifted))[0] == "running"
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as child:
        own = {"pid": child.pid, "started": psutil.Process(child.pid).create_time()}
        assert state(run := fake(tmp_path / "child", **note | own))[0] == "running"
        child.kill()
    assert state(run)[0] == "killed"


def test_a_run_on_another_host_is_judged_by_when_it_last_wrote(tmp_path):
    run = fake(tmp_path / "a", state="running", host=f"not-{socket.gethostname()}", pid=1)
    assert state(run)[0] == "running"
    for path in run.iterdir():
        os.utime(path, (0, path.stat().st_mtime - 7200))
    assert state(run)[0] == "unknown"
    assert "silent for 2:00:" in state(run)[1]


def test_a_sweep_is_shown_with_hand_computed_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A step a second, and lately 4. The only score lies far from the end of the file.
    lines = [{"step": n, "seconds": n, "train/return": 1.5} for n in range(1, 2001)]
    lines[5]["eval/return"] = -3.25
    lines += [{"step": 2000 + 40 * n, "seconds": 2000 + 10 * n} for n in range(1, 11)]
    liveness.note_start(fake(tmp_path / "s" / "seed10", lines))
    fake(tmp_path / "s" / "seed2", [*lines[:2], "damaged"], state="failed", cause="A\n\x1b{b}")
    for seed in (2, 3):
        (tmp_path / "s" / f"seed{seed}.log").write_text("Error: No env.\nmore\n")
    (tmp_path / "s" / "seed4.log").write_text("")
    assert [" ".join(line.split()) for line in succeed("status", "s", "s/seed2").splitlines()] == [
        "run state step of steps/s score left",
        f"s{os.sep}seed2 failed 2 10,000 1 (1.50) A {{b}}",
        f"s{os.sep}seed3 failed 0 No env.",
        f"s{os.sep}seed10 running 2,400 10,000 4 -3.25 0:31:40",
        "2 failed, 1 running.",
    ]
    assert json.loads(succeed("status", "s/seed10", "--json"))[0]["seconds_left"] == 1900
    shutil.rmtree("s")
    assert "There is no run in or under s" in refusal("status", "s")
