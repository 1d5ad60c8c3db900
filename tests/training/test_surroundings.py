"""A run outlives its envs, its terminal and its streams, and its processes end with it."""

import gc
import json
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from commands import command, refusal
from resuming import TESTS

import oarlock
from oarlock import cli
from oarlock.runs import checkpoints
from oarlock.training import signals

ENVS = TESTS / "unruly_envs.py"
KEYS = {
    "algorithm": "ddpg",
    "env.id": f"{ENVS}:Unruly",
    "total_steps": 40,
    "hidden": [4],
    "warmup_steps": 20,
    "batch_size": 4,
    "threads": 1,
    "log.every": 10,
    "eval": {"every": 0, "episodes": 1},
    "checkpoint.every": 0,
}
TRAIN = ("train", "keys.json", "--out", "run")
forks = pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has Paddle in it")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True, scope="module")
def no_garbage():
    """A fork that freed another test's unclosed emulator would wait for threads that it lacks."""
    gc.collect()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("keys.json").write_text(json.dumps(KEYS))


@pytest.fixture
def start():
    """Runs the command in a fork, which spares Paddle's import. It writes to the file ``said``."""
    started = []

    def main(arguments, prepare):
        for number in signals.STOP_SIGNALS:  # a CI may ignore some
            signal.signal(number, signal.SIG_DFL)
        redirect(os.open("said", os.O_WRONLY | os.O_CREAT))
        sys.argv = ["oarlock", *arguments]
        prepare()
        cli.main()

    def start(*arguments, prepare=lambda: None):
        context = multiprocessing.get_context("fork")
        started.append(context.Process(target=main, args=(arguments, prepare)))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        if process.is_alive():
            handle = psutil.Process(process.pid)
            signals.end_processes([handle, *handle.children(recursive=True)])


def redirect(descriptor):
    for number in (1, 2):
        os.dup2(descriptor, number)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", closefd=False) for number in (1, 2))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def status(process):
    wait_for(lambda: process.exitcode is not None)
    return process.exitcode


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def saved_step(run="run"):
    return max(checkpoints.stored(Path(run, "checkpoints")))


def finish(run="run"):
    return oarlock.resume(run, progress=False).metrics[-1]["step"]


@pytest.mark.parametrize("env", ["Unruly", "UnrulyBatch"])
@pytest.mark.parametrize(
    ("deed", "kind"), [("eof", EOFError), ("pipe", BrokenPipeError), ("exit", RuntimeError)]
)
def test_an_envs_exception_names_it_and_saves_the_run(env, deed, kind, caplog):
    with pytest.raises(kind) as caught:
        oarlock.train(KEYS, {"env.id": f"{ENVS}:{env}", "env.kwargs.deed": deed}, out="run")
    assert env in caught.value.env_name
    assert "The run's state at step 24 is saved." in caught.value.__notes__
    assert (saved_step(), finish()) == (24, 40)
    assert "episodes start afresh: a rollout was cut short" in caplog.text


def test_an_exception_in_evaluation_leaves_the_run_exact(caplog):
    keys = {"env.kwargs": {"deed": "eof", "at": 8}, "eval.every": 5}
    with pytest.raises(EOFError):
        oarlock.train(KEYS, keys, out="run")
    assert (saved_step(), finish()) == (5, 40)
    assert "afresh" not in caplog.text


@pytest.mark.parametrize(("deed", "cause"), [("eof", "no answer"), ("pipe", "socket closed")])
def test_the_command_does_not_take_an_envs_exception_for_its_own(deed, cause):
    result = command(*TRAIN, f"env.kwargs.deed={deed}")
    assert result.status == 1
    for text in ("Traceback", "in misbehave", cause, ":Unruly.", "step 24 is saved"):
        assert text in result.errors


def test_an_envs_full_disk_is_not_taken_for_the_runs():
    with pytest.raises(OSError, match="the simulator's disk"):
        command(*TRAIN, "env.kwargs.deed=full")


def test_code_that_exits_on_import_does_not_pass_for_success():
    Path("quitter.py").write_text("import sys\nsys.exit(0)\n")
    result = command(*TRAIN, "model=quitter.py:Model")
    assert result.status != 0
    assert "quitter.py" in result.errors


@forks
def test_an_env_can_terminate_its_child_however_soon_after_the_fork(start):
    Path("reached").touch()
    assert status(start(*TRAIN, "env.kwargs.child=true", "eval.episodes=5")) == 0
    assert saved_step() == 40


@forks
def test_an_envs_child_does_not_keep_a_killed_run_locked(start):
    assert status(start(*TRAIN, "env.kwargs.child=true", "env.kwargs.deed=kill")) == -9
    orphan = psutil.Process(int(Path("child").read_text()))
    try:
        assert finish() == 40
    finally:
        orphan.kill()


def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    redirect(writer)


def full_disk():
    redirect(os.open("/dev/full", os.O_WRONLY))


def closed_from_the_start():
    sys.stdout = sys.stderr = None
    os.closerange(1, 3)


@forks
@pytest.mark.parametrize("prepare", [broken_pipe, full_disk, closed_from_the_start])
def test_a_run_ends_well_with_nowhere_to_print(start, prepare):
    assert status(start(*TRAIN, "env.kwargs.deed=print", prepare=prepare)) == 0
    assert saved_step() == 40


@forks
@pytest.mark.parametrize(("prepare", "expected"), [(broken_pipe, 0), (full_disk, 1)])
def test_a_result_that_a_full_disk_lost_is_a_failure(start, prepare, expected):
    assert status(start("list", prepare=prepare)) == expected


@forks
@pytest.mark.parametrize("deed", ["hangup", "echo"])
def test_one_request_that_arrives_twice_stops_the_run_at_a_whole_step(start, deed, caplog):
    assert status(start(*TRAIN, f"env.kwargs.deed={deed}")) == 1
    assert (saved_step(), finish()) == (25, 40)
    assert "afresh" not in caplog.text


@forks
def test_under_nohup_a_hangup_is_ignored(start):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    assert status(start(*TRAIN, "env.kwargs.deed=hangup", prepare=nohup)) == 0


@forks
def test_a_second_interrupt_saves_the_run_and_spares_a_notebook(start):
    def notebook():
        sys.modules.setdefault("ipykernel", None)
        with pytest.raises(KeyboardInterrupt, match="step 24 is saved"):
            oarlock.train(KEYS, {"env.kwargs.deed": "interrupt"}, out="run")

    assert status(start("--version", prepare=notebook)) == 0


def signal_twice(process, number):
    for _ in range(2):
        time.sleep(5 * signals.ECHO_SECONDS)
        os.kill(process.pid, number)


@forks
@pytest.mark.parametrize(("name", "step"), [("SIGTERM", 24), ("SIGINT", 0)])
def test_a_second_signal_ends_a_run_whose_env_hangs(start, monkeypatch, name, step):
    monkeypatch.setattr(signals, "GRACE_SECONDS", 0)
    process = start(*TRAIN, "env.kwargs.child=true", "env.kwargs.deed=block")
    wait_for(Path("reached").exists)
    child = psutil.Process(int(Path("child").read_text()))
    signal_twice(process, signal.Signals[name])
    assert (status(process), saved_step(), has_ended(child)) == (1, step, True)
    assert ("Unruly has not answered" in Path("said").read_text()) == (name == "SIGTERM")


@forks
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_no_process_outlives_a_sweep_and_its_hung_run_is_saved(start, name):
    keys = ["env.kwargs.child=true", "env.kwargs.deed=sleep"]
    sweep = start("sweep", "keys.json", *keys, "--seeds", "1", "--out", "sweep")
    wait_for(Path("reached").exists)
    below = psutil.Process(sweep.pid).children(recursive=True)
    try:
        assert len(below) == 2
        signal_twice(sweep, signal.Signals[name])
        assert status(sweep) == {"SIGTERM": 1, "SIGKILL": -9}[name]
        wait_for(lambda: all(map(has_ended, below)))
    finally:
        signals.end_processes(each for each in below if not has_ended(each))
    assert saved_step("sweep/keys/seed0") == 24


@pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's limits")
@pytest.mark.parametrize(
    "out", ["x" * 300, "x" * 300 + "/run", "/".join(["x" * 202] * 20), "keys.json/run"], ids=len
)
def test_an_out_that_cannot_hold_a_run_is_refused_in_a_line(out):
    for arguments in (["train", "keys.json"], ["sweep", "keys.json"]):
        if arguments[0] == "train" or len(out) < 4000:
            assert len(refusal(*arguments, "--out", out).splitlines()) == 1
    assert len(refusal("resume", out).splitlines()) == 1


@forks
def test_a_folder_that_may_not_be_entered_is_refused_in_a_line(start, tmp_path):
    def as_a_plain_user():  # root may enter any folder
        if os.getuid() == 0:
            os.seteuid(65534)

    tmp_path.chmod(0o755)
    Path("shut").mkdir(0o000)
    for arguments in (["train", "keys.json", "--out"], ["resume"], ["eval"]):
        assert status(start(*arguments, "shut/run", prepare=as_a_plain_user)) == 2
        assert "shut/run cannot be" in Path("said").read_text()
