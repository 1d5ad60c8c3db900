"""Which Paddle an installation depends on, and what ``oarlock doctor`` finds."""

import runpy
import site
from pathlib import Path
from unittest import mock

import pytest
from commands import command
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from oarlock.cli import doctor

ROOT = Path(__file__).parents[1]


@pytest.fixture
def dependencies(tmp_path, monkeypatch):
    """As setup.py gives them, in an environment whose packages are in ``tmp_path``."""
    monkeypatch.delenv("OARLOCK_PADDLE", raising=False)
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path)])
    monkeypatch.setattr(site, "ENABLE_USER_SITE", False)

    def read():
        with mock.patch("setuptools.setup") as setup:
            runpy.run_path(str(ROOT / "setup.py"))
        needs = map(Requirement, setup.call_args.kwargs["install_requires"])
        return {canonicalize_name(need.name): need.specifier for need in needs}

    return read


def test_it_depends_on_the_paddle_that_is_there_or_the_one_asked_for(
    dependencies, tmp_path, monkeypatch
):
    def paddles():
        return [name for name in dependencies() if name.startswith("paddle")]

    assert paddles() == ["paddlepaddle"]
    (tmp_path / "paddlepaddle_gpu-2.6.2.dist-info").mkdir()
    assert paddles() == ["paddlepaddle-gpu"]
    monkeypatch.setenv("OARLOCK_PADDLE", "cpu")
    assert paddles() == ["paddlepaddle"]


def test_each_dependency_has_a_pin_within_its_bounds(dependencies):
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = [line.split("==") for line in lines if not line.startswith("#")]
    versions = {canonicalize_name(name): version for name, version in pins}
    assert len(versions) == len(pins)
    for name, bounds in dependencies().items():
        assert versions[name] in bounds, name


def test_doctor_finds_two_paddles(monkeypatch):
    both = {"paddlepaddle": "3.3.1", "paddlepaddle-gpu": "2.6.2"}
    monkeypatch.setattr(doctor, "installed_versions", lambda: both)
    result = command("doctor")
    assert result.status == 1
    assert "pip uninstall paddlepaddle paddlepaddle-gpu" in result.out


def test_doctor_finds_a_device_that_does_not_update(monkeypatch):
    losses = doctor._losses

    def stuck(keys, name, kernels):
        return losses(keys | {"critic_lr": 1e-9} if kernels == "tuned" else keys, name, kernels)

    monkeypatch.setattr(doctor, "_losses", stuck)
    with pytest.raises(RuntimeError, match="the losses of ddpg are"):
        doctor._updates("cpu")


def test_the_convolutional_update_for_gpus_runs():
    assert len(doctor._losses(doctor._CONVOLUTIONAL, "cpu", "stock")) >= 4
