"""Clusters that outlast a run: what ``oarlock cluster`` does. Each function returns its report."""

import os
import shlex
from pathlib import Path

from oarlock.bridge.wire import LOOPBACK
from oarlock.cluster import addresses, keys
from oarlock.cluster.contact import reach
from oarlock.cluster.nodes import Node, launch, recorded
from oarlock.errors import InputError


def start(port: int, cpus: int | None, host: str, key: str | None, monitor: str | None) -> str:
    host, pages = addresses.own_host(host), _pages_address(monitor)
    address, folder, key_file = f"{host}:{port}", _folder(port), keys.locate(key, port)
    if key_file is None:
        raise InputError("A cluster that Oarlock starts always has a key. Leave out --key none.")
    if any(node.role == "master" and node.process() for node in recorded(folder)):
        raise InputError(
            f"A cluster is already running on port {port}. End it with: oarlock cluster stop "
            f"--port {port}"
        )
    keys.create(key_file)
    keys.read(key_file)
    for node in recorded(folder):
        if node.master == address:  # left by a master that died
            node.stop()

    master = launch(Node("master", address, host, str(key_file), pages=pages), folder)
    cpus = _core_count() if cpus is None else cpus
    if cpus:
        logs = pages and f"{pages.partition(':')[0]}:0"
        try:
            launch(Node("host", address, host, str(key_file), cpus, logs), folder)
        except BaseException:
            master.stop()
            raise

    named_key = f" cluster.key={shlex.quote(str(key_file))}" if key else ""
    lines = [
        f"The cluster at {address} is ready, with {_count(cpus, 'CPU')}.",
        f"Its key is {key_file}. Whoever can read that can run code on the cluster.",
        f"Use it:  oarlock train CONFIG cluster.address={address}{named_key} cluster.workers=N",
    ]
    if not addresses.is_loopback(host):
        lines.append(f"Add a host:  oarlock cluster join --master {address} --host IP --key COPY")
    if pages:
        lines.append(f"Watch it:  http://{pages}")
    return "\n".join([*lines, f"End it:  oarlock cluster stop --port {port}"])


def join(
    master: str, cpus: int | None, host: str | None, key: str | None, monitor: str | None
) -> str:
    own, pages = addresses.own_host(host or LOOPBACK), _pages_address(monitor)
    contact = reach(master, key)
    contact.check_versions()
    address = contact.address
    if addresses.is_loopback(own) and not addresses.is_loopback(address.host):
        raise InputError(
            f"The cluster at {address} cannot reach jobs that listen on {own}. Name this "
            f"machine's address: --host {addresses.host_facing(address)}"
        )
    cpus, key_file = cpus or _core_count(), str(contact.key) if contact.key else None
    launch(Node("host", str(address), own, key_file, cpus, pages), _folder(address.port))
    return (
        f"Joined the cluster at {address} with {_count(cpus, 'CPU')}.\n"
        f"Leave it:  oarlock cluster stop --master {address}"
    )


def status(port: int | None, master: str | None, key: str | None) -> str:
    nodes = _chosen(port, master)
    if nodes:
        master, key = nodes[0].master, key or nodes[0].key or keys.NO_KEY
    elif not (master or port):
        raise InputError("No cluster was started or joined here. Name one: --master HOST:PORT")
    contact = reach(master or f"{LOOPBACK}:{port}", key)
    hosts = contact.status()["workers"]
    free = sum(host["vacant_cpus"] for host in hosts.values())
    busy = sum(host["used_cpus"] for host in hosts.values())
    lines = [
        f"The cluster at {contact.address} has {_count(len(hosts), 'host')} and "
        f"{_count(free + busy, 'CPU')}: {free} free, {_count(busy, 'job')} running.",
        f"{'host':<17}{'CPUs':>4}{'jobs':>6}  process ids of the jobs",
    ]
    for address, host in hosts.items():
        name, jobs = address.partition(":")[0], host["used_cpus"]
        pids = " ".join(map(str, host.get("busy_pids", [])))
        lines.append(f"{name:<17}{jobs + host['vacant_cpus']:>4}{jobs:>6}  {pids}".rstrip())
    lines += [
        f"On this machine: {node.role}, process {node.pid}, logs in {node.folder}"
        for node in nodes
        if node.process()
    ]
    return "\n".join(lines)


def stop(port: int | None, master: str | None) -> str:
    nodes = _chosen(port, master)
    for node in nodes:
        node.stop()
    if not nodes:
        return "No such cluster has a process on this machine."
    return f"Ended this machine's part of the cluster at {nodes[0].master}."


def _chosen(port: int | None, master: str | None) -> list[Node]:
    """This machine's nodes of one cluster: the one that is named, or the only one."""
    if port and master:
        raise InputError("Give --port or --master, not both.")
    nodes = [node for folder in keys.clusters_folder().glob("*") for node in recorded(folder)]
    if master:
        address = str(addresses.parse(master))
        return [node for node in nodes if node.master == address]
    nodes = [node for node in nodes if port in (None, addresses.split(node.master).port)]
    masters = sorted({node.master for node in nodes if node.process()})
    if len(masters) > 1:
        raise InputError(f"Several clusters run here. Name one with --master: {', '.join(masters)}")
    return sorted(nodes, key=lambda node: node.master not in masters)


def _pages_address(monitor: str | None) -> str | None:
    if monitor is None:
        return None
    host, port = addresses.split(monitor if ":" in monitor else f"{LOOPBACK}:{monitor}")
    return f"{addresses.own_host(host)}:{port}"


def _folder(port: int) -> Path:
    return keys.clusters_folder() / str(port)


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
