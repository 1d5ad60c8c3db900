"""What scripts written for PARL, NumPy 1 and Paddle 2.4 rely on."""

import json
import subprocess
import sys

import numpy as np
import paddle
import pytest

parl = pytest.importorskip("parl")

SCRIPT = """
import json, sys, threading
seen = {"imported early": "paddle" in sys.modules}

import numba, numpy as np, paddle

made = [np.zeros(None), np.ones(None), np.empty(shape=None), np.full(None, 7, dtype=np.int)]
seen["scalars"] = [[each.shape for each in made], made[1].item(), made[3].item()]
seen["arrays"] = np.full((1, 2), 3, np.float).tolist()
seen["names"] = [np.float is float, np.bool is np.bool_, np.Inf > 1e308, int(np.product([2, 3]))]
seen["compiled"] = numba.njit(lambda size: np.zeros(size))(2).tolist()

def batches():
    for step in range(3):
        yield [np.full((2, 1), step, "float32"), np.array([step > 0, False])]

def learn():
    loader = paddle.io.DataLoader.from_generator(capacity=2)
    loader.set_batch_generator(batches)
    seen["batches"] = [[float(paddle.sum(obs)), done.tolist()] for obs, done in loader()]

learner = threading.Thread(target=learn)
learner.start()
learner.join()
print(json.dumps(seen))
"""


def test_a_script_gets_what_numpy_and_paddle_have_removed(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    # As in a job, NumPy is imported before the script comes, and Paddle after.
    code = "import numpy, oarlock.cli; oarlock.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "run", tmp_path / "script.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "imported early": False,
        "scalars": [[[]] * 4, 1.0, 7],
        "arrays": [[3.0, 3.0]],
        "names": [True, True, True, 6],
        "compiled": [0.0, 0.0],
        "batches": [[0.0, [False, False]], [2.0, [True, False]], [4.0, [True, False]]],
    }, done.stderr


def test_numpy_and_paddle_are_left_alone_outside_that_command():
    assert "float" not in vars(np)
    assert not hasattr(np.zeros, "__wrapped__")
    assert not hasattr(paddle.io.DataLoader, "from_generator")


def test_parls_own_model_takes_float64_weights():
    model = parl.Model()
    model.single = paddle.nn.Linear(1, 1, bias_attr=False)
    model.exact = model.create_parameter([1], dtype="float64")
    given = {"single.weight": np.array([[0.1]]), "exact": np.array([0.1])}
    model.set_weights(given)
    held = model.get_weights()
    assert held["single.weight"].item() == np.float32(0.1).item()
    assert held["exact"].item() == 0.1
    assert given["single.weight"].dtype == np.float64
    with pytest.raises(AssertionError, match=r"single\.weight"):
        model.set_weights({"other": given["single.weight"], "exact": given["exact"]})


def test_a_heartbeat_that_comes_too_late_is_dropped():
    from parl.remote.grpc_heartbeat.heartbeat_server import futures

    with futures.ThreadPoolExecutor(max_workers=1) as pool:
        assert pool.submit(abs, -2).result() == 2
    assert not pool.submit(abs, -2).done()
