"""Checks the addresses that users give. xparl knows only IPv4."""

import ipaddress
import socket
from typing import NamedTuple

from oarlock.errors import InputError


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def split(text: str) -> Address:
    """Parses ``HOST:PORT`` without resolving the host."""
    host, _, port = text.partition(":")
    if not (host and port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise InputError(f"An address is HOST:PORT, such as 10.0.0.1:8010, not {text!r}.")
    return Address(host, int(port))


def parse(text: str) -> Address:
    host, port = split(text)
    return Address(_resolve(host), port)


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback


def own_host(name: str) -> str:
    """The numeric form of an address that this machine can listen on."""
    host = _resolve(name)
    if ipaddress.ip_address(host).is_unspecified:
        raise InputError(
            f"{name!r} means every interface. Name the one address by which other hosts reach this."
        )
    with socket.socket() as probe:
        try:
            probe.bind((host, 0))
        except OSError:
            raise InputError(f"{name} is not an address of this machine.") from None
    return host


def host_facing(master: Address) -> str:
    """This machine's address on the route to ``master``. No packet is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(master)
        except OSError as error:
            raise InputError(f"{master} cannot be reached: {error.strerror}.") from None
        return probe.getsockname()[0]


def _resolve(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise InputError(f"The host {host!r} is unknown, or has no IPv4 address.") from None
