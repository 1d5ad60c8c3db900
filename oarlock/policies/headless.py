"""Lets envs that draw through pygame, pyglet or MuJoCo do so with no display."""

import logging
import os
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes.util import find_library

from oarlock.errors import InputError

# For each way of drawing, the libraries that it loads, with their packages in Debian and Ubuntu.
_EGL = {"EGL": "libegl1"}
_NEEDS = {
    "pyglet": _EGL | {"GL": "libgl1", "GLU": "libglu1-mesa", "fontconfig": "libfontconfig1"},
    "mujoco": _EGL | {"GL": "libgl1"},
}
_DRIVER = "libegl-mesa0 libgl1-mesa-dri"
_NO_CONTEXT = re.compile(r"NoSuchConfigException|ContextException|EGL")


@contextmanager
def headless() -> Iterator[None]:
    """Make and draw the env in this block. A choice that the user has made is left alone."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    # lbforaging renders rgb_array without declaring it. An env that cannot raises later.
    warnings.filterwarnings("ignore", ".*not in the possible render_modes")
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        yield
        return
    os.environ.setdefault("PYGLET_HEADLESS", "1")
    logging.getLogger("OpenGL").setLevel(logging.WARNING)
    only_osmesa = not find_library("EGL") and find_library("OSMesa")
    os.environ.setdefault("MUJOCO_GL", "osmesa" if only_osmesa else "egl")
    try:
        yield
    except Exception as error:
        if cure := _cure(error):
            sys.unraisablehook = lambda _: None  # a half-made viewer raises again as it is freed
            raise InputError(cure) from error
        raise


def _cure(error: BaseException | None) -> str | None:
    """Advice on which system libraries to install, if their absence broke pyglet or MuJoCo."""
    while error is not None:
        frames = traceback.walk_tb(error.__traceback__)
        packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames}
        if os.environ["MUJOCO_GL"] != "egl":
            packages.discard("mujoco")
        for package in _NEEDS.keys() & packages:
            missing = {k: v for k, v in _NEEDS[package].items() if not find_library(k)}
            if missing or _NO_CONTEXT.search(repr(error)):
                names = " and ".join(f"lib{name}" for name in missing) or "a driver for EGL"
                install = " ".join(["apt install", *missing.values(), _DRIVER])
                return f"With no display, {package} needs {names}. On Debian or Ubuntu: {install}"
        error = error.__cause__ or error.__context__
    return None
