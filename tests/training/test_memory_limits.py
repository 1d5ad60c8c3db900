"""The memory check adds up a run's parts, and holds them to the tightest limit."""

import sys

import psutil
import pytest

import oarlock
from oarlock.backend import limits

MIB = 2**20


def test_parts_that_fit_alone_are_refused_together(monkeypatch):
    monkeypatch.setattr(limits, "machine_memory", lambda: 1024 * MIB)
    with limits.memory_budget():
        for _ in range(2):  # built twice, held once
            limits.require_memory(768 * MIB, "A replay", "replay.capacity")
        limits.require_memory(MIB, "A batch", "batch_size")
        message = r"A replay .*0.75 GiB.*run 0.50 GiB.*1.00 GiB.*Lower replay.capacity or hidden\.$"
        with pytest.raises(oarlock.InputError, match=message):
            limits.require_memory(512 * MIB, "Networks", "hidden")
    limits.require_memory(512 * MIB, "Networks", "hidden")


def test_a_run_adds_its_replay_to_its_networks(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "machine_memory", lambda: 40 * MIB)
    keys = {"replay.capacity": 10**6, "total_steps": 10**6, "batch_size": 8}  # 33 bytes a row
    with pytest.raises(oarlock.InputError, match=r"the rest of the run.*replay.capacity or hidden"):
        oarlock.train("ddpg-pendulum", keys | {"hidden": [600, 600]}, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_what_the_process_holds_counts_against_its_container(monkeypatch):
    held = psutil.Process().memory_info().rss
    monkeypatch.setattr(limits, "cgroup_limits", lambda: [held + limits.RESERVE_BYTES + 100 * MIB])
    limits.require_memory(50 * MIB, "A replay", "replay.capacity")
    with pytest.raises(oarlock.InputError, match="container"):
        limits.require_memory(150 * MIB, "A replay", "replay.capacity")


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "700\n"}, [700]),
        ("0::/", {"memory.max": "max\n"}, []),
        ("0::/a/b/c", {"a/b/c/memory.max": "max", "a/memory.max": "5", "z/memory.max": "1"}, [5]),
        ("0::/docker/unseen", {"memory.max": "9"}, [9]),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job:1\n0::/",
            {f"memory/{k}memory.limit_in_bytes": v for k, v in (("slurm/job:1/", "8"), ("", "99"))},
            [8, 99],
        ),
        (None, {}, []),
    ],
)
@pytest.mark.skipif(sys.platform == "win32", reason="a colon cannot be in a name")
def test_each_control_group_above_the_process_is_read(tmp_path, groups, files, expected):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert limits.cgroup_limits(tmp_path) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these")
@pytest.mark.parametrize(("name", "field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit_holds_this_process_and_not_its_workers(monkeypatch, name, field):
    monkeypatch.setattr(limits, "machine_memory", lambda: 2**40)
    process, kind = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), field) + 1024 * MIB, before[1]))
    try:
        limits.require_memory(512 * MIB, "A replay", "replay.capacity")
        limits.require_memory(4096 * MIB, "16 workers", "cluster.workers", in_process=False)
        with pytest.raises(oarlock.InputError, match=r"ulimit leaves 0\.8"):
            limits.require_memory(1000 * MIB, "A replay", "replay.capacity")
    finally:
        process.rlimit(kind, before)
