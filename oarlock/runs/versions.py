"""The versions of what a result depends on."""

import platform
from contextlib import suppress
from importlib import metadata

import oarlock

PACKAGES = (
    *("paddlepaddle", "paddlepaddle-gpu", "parl", "numpy", "scipy", "numba"),
    *("gymnasium", "pettingzoo", "mpe2", "ale-py", "box2d", "mujoco"),
)


def installed_versions() -> dict[str, str]:
    versions = {"oarlock": oarlock.__version__, "python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
