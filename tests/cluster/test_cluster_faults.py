"""Workers that die, hang or are cut off, envs that raise, and the loss of master or learner."""

import json
import os
import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from cluster_tools import (
    OARLOCK,
    SMALL,
    Standing,
    cluster_processes,
    eventually,
    remote_workers,
)

import oarlock
from oarlock.cluster import connection
from oarlock.cluster.pool import Pool
from oarlock.errors import ClusterError
from oarlock.runs import storage

PID, AGE = 0, 1  # Moody's observation


def sample(workers, learner):
    """One round. Returns the process id behind each copy."""
    rollout, _ = workers.collect(4)
    learner.update(rollout)
    return rollout[0].obs.values[:, PID].astype(int).tolist()


def back_to_strength(workers, learner):
    def full():
        pids = sample(workers, learner)
        return pids if len(pids) == len(workers.handles) else None

    return eventually(full)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two workers on a private cluster, with no spare slot."""
    orders = tmp_path_factory.mktemp("orders")
    keys = {"env.kwargs": {"orders": str(orders)}, "replay.n_step": 3, "replay.capacity": 100_000}
    with remote_workers(SMALL | keys | {"cluster": {"workers": 2, "timeout": 3}}) as (*both, _):
        yield *both, orders


@pytest.mark.parametrize("fault", ["killed", "stopped", "hangs"])
@pytest.mark.quick("killed", "hangs")
def test_a_lost_worker_is_noticed_and_replaced(pair, fault, caplog):
    workers, learner, orders = pair
    victim, survivor = back_to_strength(workers, learner)
    process = psutil.Process(victim)
    {"killed": process.kill, "stopped": process.suspend}.get(
        fault, (orders / f"hang-{victim}").touch
    )()

    started = time.monotonic()
    assert sample(workers, learner) == [survivor]
    assert time.monotonic() - started < 15
    assert ("died" if fault == "killed" else "gave no answer in 3 s") in caplog.text
    successor, same = back_to_strength(workers, learner)
    assert same == survivor
    assert successor != victim
    assert not process.is_running()

    sample(workers, learner)
    stored = learner.replay.sample(5000)
    np.testing.assert_array_equal(stored["next_obs"][:, PID], stored["obs"][:, PID])
    ages = stored["next_obs"][:, AGE] - stored["obs"][:, AGE]
    np.testing.assert_array_equal(ages, stored["horizon"][:, 0])


@pytest.mark.slow
def test_a_private_cluster_gets_over_the_death_of_its_host(pair):
    workers, learner, _ = pair
    before = back_to_strength(workers, learner)
    psutil.Process(before[0]).parent().kill()
    eventually(lambda: not {job.pid for job in cluster_processes("/", "job")} & set(before))
    assert not set(back_to_strength(workers, learner)) & set(before)


def test_the_deadline_follows_recent_rollouts_and_is_longer_for_the_first():
    pool = Pool(None, [None], timeout=None)
    old, new = (SimpleNamespace(seconds=0, is_new=is_new) for is_new in (False, True))
    for times, deadlines in (([], (300, 300)), ([0.01], (15, 75)), ([1, 4, 2], (40, 100))):
        for seconds in times:
            pool.note_time(seconds)
        assert (pool.deadline(old), pool.deadline(new)) == deadlines
    assert pool.deadline(SimpleNamespace(seconds=9, is_new=False)) == 90  # far slower than the rest


def test_a_run_goes_on_without_a_host_and_ends_without_its_master(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "MASTER_SECONDS", 8)
    keys = SMALL | {"cluster.workers": 2, "cluster.timeout": 3}
    with closing(Standing(tmp_path, "--cpus", 1)) as cluster:
        (first_host,) = cluster.processes("host")
        join = ("join", "--master", cluster.address, "--cpus", 1)
        cluster.run(*join)
        with remote_workers(keys | cluster.keys) as (workers, learner, _):
            (job,) = first_host.children()
            (survivor,) = set(sample(workers, learner)) - {job.pid}
            for process in (first_host, job):  # silent, as behind a cut link
                process.suspend()
            assert [sample(workers, learner) for _ in range(20)] == [[survivor]] * 20
            cluster.run(*join)
            assert survivor in back_to_strength(workers, learner)

            cluster.processes("master")[0].suspend()
            with pytest.raises(ClusterError, match=r"master at .* was lost: it gave no answer"):
                eventually(lambda: not sample(workers, learner), seconds=40)
    assert not cluster.processes()


@pytest.mark.slow
def test_a2c_solves_cartpole_on_two_workers_though_a_job_is_killed(tmp_path, caplog):
    def kill_a_job():
        metrics = tmp_path / "run" / "metrics.jsonl"
        eventually(lambda: metrics.exists() and metrics.read_text().count("\n") >= 5)
        cluster.processes("job")[0].kill()

    with closing(Standing(tmp_path, "--cpus", 2)) as cluster:
        killer = threading.Thread(target=kill_a_job)
        killer.start()
        keys = cluster.keys | {"cluster.workers": 2}
        run = oarlock.train("a2c-cartpole", keys, out=tmp_path / "run", progress=False)
        killer.join()
    assert "died, and will be replaced" in caplog.text
    assert run.score >= 475


def test_an_exception_in_the_env_arrives_with_its_traceback(tmp_path):
    keys = {"env.kwargs": {"mood": "raises", "after": 70}, "cluster.workers": 1}
    keys["env.copies"] = 1
    with pytest.raises(ClusterError) as caught:
        oarlock.train(SMALL | keys, out=tmp_path / "run", progress=False)
    for part in (
        'moody_env.py", line',
        "ZeroDivisionError: the gearbox jammed",
        "step 64 is saved",
    ):
        assert part in str(caught.value)


@pytest.mark.slow
def test_an_env_that_always_crashes_is_not_retried_for_ever():
    keys = SMALL | {"env.kwargs": {"mood": "crashes"}, "cluster.workers": 1}
    with remote_workers(keys) as (workers, _, _), pytest.raises(ClusterError, match="3 in a row"):
        workers.collect(1)


@contextmanager
def learner_process(folder, lockstep=False):
    """``oarlock train`` on a private cluster, once it has logged a line."""
    (folder / "tmp").mkdir()
    keys = SMALL | {"cluster.workers": 1, "log.every": 64, "warmup_steps": 10**6}
    keys["cluster.timeout"] = 3  # a signal waits this long for a job that is suspended
    keys["cluster.lockstep"] = lockstep
    (folder / "config.yaml").write_text(json.dumps(keys))
    with subprocess.Popen(
        [*OARLOCK, "train", folder / "config.yaml", "--out", folder / "run"],
        env=os.environ | {"TMPDIR": str(folder / "tmp")},
        stderr=subprocess.PIPE,
        text=True,
    ) as learner:
        try:
            metrics = folder / "run" / "metrics.jsonl"
            eventually(lambda: learner.poll() or (metrics.exists() and metrics.stat().st_size))
            assert learner.poll() is None, learner.stderr.read()
            assert len(cluster_processes(folder)) == 3
            yield learner
        finally:
            learner.kill()
    eventually(lambda: not cluster_processes(folder), seconds=10)
    eventually(lambda: not list((folder / "tmp").glob("oarlock-*")), seconds=10)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=repr)
@pytest.mark.quick("*SIGKILL*")
def test_no_process_of_a_private_cluster_outlives_its_learner(tmp_path, number):
    with learner_process(tmp_path, lockstep=number == signal.SIGINT) as learner:
        cluster_processes(tmp_path, "job")[0].suspend()  # not even one that cannot act
        learner.send_signal(number)
        assert "Traceback" not in learner.communicate(timeout=60)[1]


@pytest.mark.slow
def test_the_learner_saves_its_state_and_exits_when_the_master_is_lost(tmp_path):
    with learner_process(tmp_path) as learner:
        cluster_processes(tmp_path, "master")[0].kill()
        errors = learner.communicate(timeout=60)[1]
    assert learner.returncode == 1
    assert "was lost" in errors
    assert "Traceback" not in errors
    saved = storage.read_state(max((tmp_path / "run" / "checkpoints").glob("step-*")))
    step = saved["agent"]["steps"]
    assert f"state at step {step:,} is saved" in errors
    assert step >= oarlock.Run(tmp_path / "run").metrics[-1]["step"]
