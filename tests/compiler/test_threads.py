"""Threads may act at once, and may act while another thread's method is traced."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
from compiler_tools import eagerly, warnings_heard
from own_algorithm import Base, plain

import oarlock


def test_eight_threads_get_the_right_actions_from_one_policy(tmp_path):
    keys = {"total_steps": 50, "warmup_steps": 48, "eval.episodes": 1}
    run = oarlock.train("ddpg-pendulum", keys, out=tmp_path / "run", progress=False)
    policy = oarlock.load(run.path)
    rows = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
    with eagerly():
        expected = oarlock.load(run.path).predict(rows)

    def largest_error(seed):
        starts, sizes = np.random.default_rng(seed).integers(1, 24, (2, 1500))
        parts = map(slice, starts, starts + sizes)
        return max(abs(policy.predict(rows[part]) - expected[part]).max() for part in parts)

    with ThreadPoolExecutor(8) as pool, warnings_heard() as heard:
        assert max(pool.map(largest_error, range(8))) < 1e-4 * expected.std()
    assert not heard


def test_a_thread_that_acts_sees_nothing_of_tracing():
    algorithm, done = type("Own", (Base,), {"learn": oarlock.compile(plain)})(), threading.Event()

    def act():
        kinds = set()
        while not done.wait(0.001):
            with paddle.no_grad():
                kinds.add(type(algorithm.model(paddle.to_tensor([[1.0, 2.0, 3.0]]))))
        return kinds

    algorithm.model.eval()
    with ThreadPoolExecutor(1) as pool, warnings_heard() as heard:
        acting = pool.submit(act)
        try:
            for rows in range(1, 9):
                algorithm.learn(paddle.ones([rows, 3]), 0.0)
        finally:
            done.set()
        assert acting.result() == {paddle.Tensor}
    assert not heard
