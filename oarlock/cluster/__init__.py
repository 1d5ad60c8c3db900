"""Starting, finding and using xparl clusters (docs/clusters.md).

A cluster is one master, and on each host one xparl worker that keeps a job process for each slot.
``master``, ``host`` and ``client`` extend PARL's classes, so import them after ``require_parl``.
"""

import sys
from importlib.util import find_spec

from oarlock.bridge import hook
from oarlock.bridge.loader import CLUSTER_PACKAGES
from oarlock.errors import InputError


def require_posix(purpose: str) -> None:
    """Raises on Windows: clusters need process groups to end jobs, and file modes for keys."""
    if sys.platform == "win32":
        raise InputError(f"{purpose} cannot work on Windows: run it on Linux, or in WSL.")


def require_parl(purpose: str) -> None:
    """If PARL or what it imports is missing, raises an InputError that says how to add it."""
    missing = [package for module, package in CLUSTER_PACKAGES.items() if not find_spec(module)]
    commands = [f"pip install {' '.join(missing)}"] if missing else []
    if hook.installed_version() != hook.PARL_VERSION:
        commands.append(hook.ADD_PARL)
    if commands:
        raise InputError(
            f"{purpose} needs PARL {hook.PARL_VERSION} and its cluster packages. Add them with: "
            + " && ".join(commands)
        )
