"""``oarlock cluster``: who gets in, what listens where, and what bad input is told."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import requests
import zmq
from cluster_tools import (
    OARLOCK,
    SMALL,
    Standing,
    cli,
    eventually,
    free_port,
    remote_workers,
)

import oarlock
from oarlock import InputError
from oarlock.cluster import contact, keys, standing
from oarlock.cluster.nodes import Node, launch, recorded

NAMED = "127.0.0.2"  # on loopback too, but not the default


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pages = free_port()
    options = ("--cpus", 2, "--host", NAMED, "--monitor", pages)
    with closing(Standing(tmp_path_factory.mktemp("home"), *options, host=NAMED)) as cluster:
        cluster.pages = pages
        yield cluster


def listeners(processes):
    return {
        (link.laddr.ip.removeprefix("::ffff:"), link.laddr.port)
        for process in processes
        for link in process.net_connections()
        if link.status == "LISTEN"
    }


def first_bytes(address):
    """ZeroMQ and gRPC speak first, each in its own way."""
    with socket.create_connection(address, timeout=30) as link:
        return link.recv(1)


def shakes_hands(address, server_secret, client_secret):
    events = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
    with zmq.Context() as context, context.socket(zmq.REQ) as line:
        line.linger = 0
        if client_secret:
            line.curve_serverkey = zmq.curve_public(server_secret)
            line.curve_secretkey = client_secret
            line.curve_publickey = zmq.curve_public(client_secret)
        with line.get_monitor_socket(events) as monitor:
            line.connect("tcp://{}:{}".format(*address))
            assert monitor.poll(30_000)
            event = int.from_bytes(monitor.recv_multipart()[0][:2], sys.byteorder)
            line.disable_monitor()
    return event == zmq.EVENT_HANDSHAKE_SUCCEEDED


def test_only_the_named_address_listens_and_the_pages_stay_on_loopback(cluster):
    found = listeners(cluster.processes())
    assert {host for host, _ in found} == {NAMED, "127.0.0.1"}
    ports = {port for host, port in found if host != NAMED}
    (logs,) = ports - {cluster.pages}
    with requests.Session() as browser:
        browser.trust_env = False
        assert browser.get(f"http://127.0.0.1:{cluster.pages}/").ok
        assert "No job_id" in browser.get(f"http://127.0.0.1:{logs}/get-log").text


def test_every_socket_that_unpickles_demands_the_key(cluster):
    secret, other = keys.read(cluster.key), zmq.curve_keypair()[1]
    named = [address for address in listeners(cluster.processes()) if address[0] == NAMED]
    sockets = [address for address in named if first_bytes(address) == b"\xff"]
    assert len(sockets) == 1 + 2 + 2 * 2  # the master's, the host's and each job's
    for address in sockets:
        assert shakes_hands(address, secret, secret)
        assert not shakes_hands(address, None, None)
        assert not shakes_hands(address, other, other)
        assert not shakes_hands(address, secret, other)  # the public half is not enough
    assert cluster.key.stat().st_mode & 0o777 == 0o600


def test_status_shows_hosts_cpus_and_jobs_and_slots_come_back(cluster):
    assert "1 host and 2 CPUs: 2 free, 0 jobs running" in cluster.run("status")
    me = [psutil.Process()]
    before = listeners(me)
    with remote_workers(SMALL | cluster.keys | {"cluster.workers": 1}) as (workers, _, _):
        summary, _, host, *_ = cluster.run("status", "--port", cluster.port).splitlines()
        assert summary.endswith("1 free, 1 job running.")
        assert host.split() == [NAMED, "2", "1", str(workers.handles[0].pid)]
        assert {host for host, _ in listeners(me) - before} == {"127.0.0.1"}
        with pytest.raises(InputError, match="has 1 free of 2 slots"):
            oarlock.train(SMALL | cluster.keys | {"cluster.workers": 2})
    eventually(lambda: "2 free" in cluster.run("status"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nothing listening", "Nothing is listening at 127.0.0.1"),
        ("wrong key", "refused the key in"),
        ("no key", "demands a key"),
        ("missing key", "There is no key at"),
        ("damaged key", "is not a key"),
        ("open key", "chmod 600"),
        ("too many", "cluster.workers=3, but the cluster at .* of 2 slots"),
        ("another Python", "runs Python 3.1.*this is Python 3.99"),
        ("another Oarlock", f"runs Oarlock {oarlock.__version__}, and this is Oarlock 99"),
        ("every interface", "means every interface"),
    ],
)
def test_bad_input_is_named_within_15_seconds(cluster, tmp_path, monkeypatch, fault, message):
    key, changes = tmp_path / "key", {}
    if fault.endswith("key"):
        changes["cluster.key"] = "none" if fault == "no key" else str(key)
    if fault == "nothing listening":
        changes["cluster.address"] = f"127.0.0.1:{free_port()}"
    elif fault == "wrong key":
        keys.create(key)
    elif fault == "damaged key":
        key.write_text("hunter2")
    elif fault == "open key":
        shutil.copy(cluster.key, key)
        key.chmod(0o644)
    elif fault == "too many":
        changes["cluster.workers"] = 3
    elif fault == "another Python":
        monkeypatch.setattr(contact, "sys", type("sys", (), {"version_info": (3, 99)}))
    elif fault == "another Oarlock":
        monkeypatch.setattr(oarlock, "__version__", "99")
    elif fault == "every interface":
        changes["cluster.host"] = "0.0.0.0"

    started = time.monotonic()
    with pytest.raises(InputError, match=message):
        oarlock.train(SMALL | cluster.keys | {"cluster.workers": 1} | changes, out=tmp_path / "run")
    assert time.monotonic() - started < 15
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_an_address_that_jobs_cannot_reach_is_named(tmp_path):
    # In a network of our own, with only loopback, a process may listen where no route leads.
    prepare = "ip link set lo up && echo 1 > /proc/sys/net/ipv4/ip_nonlocal_bind"
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*isolated, prepare]).returncode:
        pytest.skip("this machine allows no network namespace")
    script = f"""{prepare}
        "$@" cluster start --cpus 1
        "$@" cluster join --master 127.0.0.1:8010 --host 192.0.2.1 --cpus 1 & joining=$!
        "$@" train config.yaml; echo "train: $?"
        wait $joining; echo "join: $?"
        "$@" cluster stop"""
    cluster = {"workers": 1, "address": "127.0.0.1:8010", "host": "192.0.2.1"}
    (tmp_path / "config.yaml").write_text(json.dumps(SMALL | {"cluster": cluster}))
    done = subprocess.run(
        [*isolated, script, "sh", *OARLOCK],
        env=os.environ | {"HOME": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert "train: 2\njoin: 2\n" in done.stdout, done.stderr
    assert "cannot reach this machine at 192.0.2.1" in done.stderr
    assert "cannot reach this host at 192.0.2.1" in done.stderr


def test_commands_refuse_what_cannot_work(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(cluster.home))
    with pytest.raises(InputError, match="already running"):
        standing.start(cluster.port, 1, NAMED, None, None)
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match="always has a key"):
        standing.start(cluster.port, 1, NAMED, "none", None)
    with pytest.raises(InputError, match="No cluster was started"):
        standing.status(None, None, None)
    done = cli(tmp_path, "cluster", "start", "--port", cluster.port, "--host", NAMED)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "Address already in use" in done.stderr
    assert not recorded(keys.clusters_folder() / str(cluster.port))


def test_stop_ends_only_its_own_cluster_and_a_host_waits_for_a_new_master(cluster, tmp_path):
    others = {process.pid for process in cluster.processes()}
    with closing(Standing(cluster.home, "--cpus", 0)) as second:
        join = ("cluster", "join", "--master", second.address, "--key", second.key, "--cpus", 1)
        try:
            assert cli(tmp_path, *join).returncode == 0
            assert "Several clusters" in cli(cluster.home, "cluster", "stop").stderr
            # A record whose process id has since gone to another process.
            (master,) = recorded(second.key.parent)
            stale = replace(master, folder=str(second.key.parent / "host-old"), pid=min(others))
            Path(stale.folder).mkdir()
            stale.write()

            second.close()
            assert not second.processes()
            assert {process.pid for process in cluster.processes()} == others
            second.run("start", "--port", second.port, "--cpus", 0)
            reached = contact.reach(second.address, str(second.key))
            eventually(lambda: reached.slots() == (1, 1))
        finally:
            cli(tmp_path, "cluster", "stop")


def test_a_keyless_cluster_takes_an_explicit_setting(tmp_path):
    master = launch(Node("master", "127.0.0.1:0", "127.0.0.1", key=None), tmp_path)
    join = ("cluster", "join", "--master", master.master, "--cpus", 1)
    try:
        assert "There is no key" in cli(tmp_path, *join).stderr
        keys.create(tmp_path / "key")
        assert (
            "keyless cluster, give 'none'" in cli(tmp_path, *join, "--key", tmp_path / "key").stderr
        )
        assert cli(tmp_path, *join, "--key", "none").returncode == 0
        cluster = {"workers": 1, "address": master.master, "key": "none"}
        with remote_workers(SMALL | {"cluster": cluster}) as (workers, _, _):
            assert len(workers.collect(3)[0]) == 3
    finally:
        cli(tmp_path, "cluster", "stop")
        master.stop()


@pytest.mark.parametrize(
    "arguments",
    [["cluster", "start"], ["run", "script.py"], ["train", "ddpg-pendulum", "cluster.workers=2"]],
    ids=lambda arguments: arguments[0],
)
def test_without_parl_the_command_that_adds_it_is_printed(tmp_path, arguments):
    code = """if True:
        from oarlock import cli
        from oarlock.bridge import hook
        hook.installed_version = lambda: None
        cli.main()"""
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert done.stderr.endswith("pip install --no-deps parl==2.2.1\n")
