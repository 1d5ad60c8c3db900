"""Training on a device whose memory the host cannot read. It is no test of CUDA's own kernels."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import paddle
import pytest

import oarlock
from oarlock.backend import device
from oarlock.config.checking import ALGORITHMS

HERE = Path(__file__).parent
pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Paddle loads custom devices only on Linux"),
    pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler"),
    pytest.mark.skipif(bool(device.gpu_count()), reason="needs a machine with no GPU"),
    pytest.mark.slow,
]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    plugins, runs = tmp_path_factory.mktemp("plugins"), tmp_path_factory.mktemp("runs")
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{paddle.sysconfig.get_include()}"]
    subprocess.run(
        ["c++", *flags, HERE / "opaque_device.cc", "-o", plugins / "libopaque.so"], check=True
    )
    # Paddle has no fallback to the CPU for its kernels on strided views.
    settings = {"CUSTOM_DEVICE_ROOT": str(plugins), "FLAGS_use_stride_kernel": "0"}
    settings["PYTHONPATH"] = str(HERE.parent)
    done = subprocess.run(
        [sys.executable, HERE / "on_opaque_device.py", runs],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    return json.loads(done.stdout.splitlines()[-1]) | {"said": done.stderr, "runs": runs}


def test_every_algorithm_learns_on_the_device_and_resumes_there(outcome):
    assert set(outcome["legs"]) == {
        *ALGORITHMS,
        "extensions",
        "frames",
        "memory",
        "pooled",
        "replayed frames",
        "replayed memory",
        "traces",
    }
    for name, legs in outcome["legs"].items():
        places, updates = zip(*legs, strict=True)
        assert places == ("device", "device"), name
        assert 0 < updates[0] < updates[1], name


def test_auto_takes_the_device_only_for_wide_or_convolutional_models_and_says_so(outcome):
    assert outcome["auto"] == ["host", "device"]
    assert "Training on cpu: a model of 90 weights" in outcome["said"]  # 32 + 9, and 40 + 9
    assert "Training on gpu:0: the model has 530,946 weights" in outcome["said"]
    assert "Training on gpu:0: the model has convolutions" in outcome["said"]


def test_a_policy_is_loaded_and_scored_on_the_device_asked_for(outcome):
    assert outcome["loaded"] == ["host", "device", "device"]
    for values in (outcome["actions"], outcome["scores"]):
        assert values == pytest.approx([values[0]] * len(values), rel=1e-4)


@pytest.mark.parametrize("name", ["matd3", "ppo"])
def test_a_devices_run_goes_on_where_there_is_none(outcome, caplog, name):
    run = outcome["runs"] / name
    with pytest.raises(oarlock.InputError, match="device=gpu:0 is not available"):
        oarlock.resume(run, {"device": "gpu:0"})
    last = oarlock.resume(run, {"total_steps": 12}, progress=False).metrics[-1]
    assert last["updates"] > outcome["legs"][name][-1][1]
    assert "was on gpu:0, which is not here" in caplog.text
