"""The ``oarlock cluster`` commands."""

from types import ModuleType
from typing import Annotated

import typer

app = typer.Typer(help="Start, join, inspect or stop an xparl cluster.", no_args_is_help=True)

MAX_CPUS = 1024

Port = Annotated[
    int | None, typer.Option(min=1, max=65535, help="The master's port, if several clusters run.")
]
Master = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The master's address.")]
Key = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The cluster's key. [default: ~/.oarlock/clusters/PORT/key]"),
]
Monitor = Annotated[
    str | None,
    typer.Option(
        metavar="[HOST:]PORT", help="Serve xparl's web pages, on loopback unless HOST is given."
    ),
]
HOST = typer.Option(metavar="ADDRESS", help="The one address of this machine to listen on.")


def _standing() -> ModuleType:
    from oarlock.cluster import require_parl, require_posix

    require_posix("A cluster")
    require_parl("A cluster")
    from oarlock.cluster import standing

    return standing


@app.command()
def start(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The master's port.")] = 8010,
    cpus: Annotated[
        int | None, typer.Option(min=0, max=MAX_CPUS, help="Slots here. [default: one a core]")
    ] = None,
    host: Annotated[str, HOST] = "127.0.0.1",
    key: Key = None,
    monitor: Monitor = None,
) -> None:
    """Start a cluster, and return once it is ready."""
    print(_standing().start(port, cpus, host, key, monitor))


@app.command()
def join(
    master: Annotated[str, typer.Option(metavar="HOST:PORT", help="The master's address.")],
    cpus: Annotated[
        int | None, typer.Option(min=1, max=MAX_CPUS, help="Slots here. [default: one a core]")
    ] = None,
    host: Annotated[str | None, HOST] = None,
    key: Key = None,
    monitor: Monitor = None,
) -> None:
    """Add this machine's CPUs to a cluster."""
    print(_standing().join(master, cpus, host, key, monitor))


@app.command()
def status(port: Port = None, master: Master = None, key: Key = None) -> None:
    """Show a cluster's hosts, CPUs and jobs."""
    print(_standing().status(port, master, key))


@app.command()
def stop(port: Port = None, master: Master = None) -> None:
    """End this machine's processes of one cluster, and no others."""
    print(_standing().stop(port, master))
