"""Videos on a Linux machine with no display."""

import os
import sys

import pytest

import oarlock
from oarlock.policies import headless

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems have a display")


@pytest.fixture
def libraries(monkeypatch):
    there = {"EGL", "GL", "GLU", "fontconfig"}
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    monkeypatch.setattr(headless, "find_library", there.__contains__)
    return there


def raise_in(module, error):
    with headless.headless():
        try:
            exec("raise error", {"__name__": module, "error": error})
        except ImportError:
            raise ImportError("the env's own advice") from None


def test_it_chooses_a_way_to_draw_only_where_the_user_has_not(libraries):
    def chosen(**given):
        os.environ.clear()
        os.environ.update(given)
        with headless.headless():
            return os.environ.get("MUJOCO_GL"), os.environ.get("PYGLET_HEADLESS")

    assert chosen() == ("egl", "1")
    assert chosen(DISPLAY=":0") == (None, None)
    assert chosen(MUJOCO_GL="glfw") == ("glfw", "1")
    libraries ^= {"EGL", "OSMesa"}
    assert chosen() == ("osmesa", "1")


def test_one_line_names_what_is_missing_and_other_faults_pass_through(libraries):
    with pytest.raises(ZeroDivisionError):
        raise_in("pyglet.window", ZeroDivisionError())
    with pytest.raises(oarlock.InputError, match="mujoco needs a driver for EGL"):
        raise_in("mujoco.egl", ImportError("Cannot initialize a EGL device display."))
    libraries.remove("GLU")
    with pytest.raises(oarlock.InputError, match=r"pyglet needs libGLU\..*install libglu1-mesa"):
        raise_in("pyglet.lib", ImportError())
    with pytest.raises(ZeroDivisionError):
        raise_in("my_env", ZeroDivisionError())
