"""Checks a run's cluster settings against the live cluster, without importing Paddle."""

import os
import time
from typing import TYPE_CHECKING

from oarlock.cluster import require_parl, require_posix
from oarlock.config.schema import ClusterSection, Config
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.cluster.contact import Contact

_RECYCLING_SECONDS = 6  # the slots of a run that has just ended take a moment to come back


def check_cluster(config: Config) -> None:
    settings = config.cluster
    require_posix("cluster.workers")
    require_parl("cluster.workers")
    if os.environ.get("XPARL") == "True":  # or each job would start a cluster of its own
        raise InputError(
            "Importing your code starts a run on a cluster. Put that call under "
            '`if __name__ == "__main__":`.'
        )
    if settings.address:
        usable_cluster(settings.address, settings, slots_needed(config))


def slots_needed(config: Config) -> int:
    """Lockstep needs a slot per worker. Other runs start with one and add more as they free up."""
    return config.cluster.workers if config.in_lockstep() else 1


def usable_cluster(address: str, settings: ClusterSection, slots: int) -> tuple["Contact", str]:
    """A master that has enough free slots, and the address at which its jobs should find us."""
    from oarlock.cluster.contact import reach  # needs ZeroMQ

    contact = reach(address, settings.key)
    contact.check_versions()
    host = contact.host_for_callbacks(settings.host)
    _await_slots(contact, slots, settings.workers)
    return contact, host


def _await_slots(contact: "Contact", needed: int, workers: int) -> None:
    deadline = time.monotonic() + _RECYCLING_SECONDS
    while (slots := contact.slots())[0] < needed:
        free, total = slots
        if total < needed or time.monotonic() > deadline:
            advice = "Ask for fewer, or add" if needed > 1 else "Add"
            raise InputError(
                f"cluster.workers={workers}, but the cluster at {contact.address} has {free} free "
                f"of {total} slots. {advice} slots: oarlock cluster join --cpus N"
            )
        time.sleep(0.2)
