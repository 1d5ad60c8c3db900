"""A kernel's cache on disk only ever saves time."""

import importlib.util
import sys

import numpy as np
import pytest

from oarlock.backend.compiled import compiled

SOURCE = """
from oarlock.backend.compiled import compiled

@compiled
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:40], lambda data: data[::-1]]
)
def test_a_damaged_file_is_compiled_again_and_replaced(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (tmp_path / "kernel.py").write_text(SOURCE)

    def was_cached():
        spec = importlib.util.spec_from_file_location("kernel", tmp_path / "kernel.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "kernel", module)
        spec.loader.exec_module(module)
        assert module.double(21) == 42
        return bool(module.double.stats.cache_hits)

    assert [was_cached(), was_cached()] == [False, True]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [was_cached(), was_cached()] == [False, True]


def test_a_kernel_keeps_the_order_of_a_sum(tmp_path, monkeypatch):
    """Otherwise the process that compiles it may round differently from one that loads it."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    @compiled
    def total(values):
        result = np.float32(0)
        for index in range(values.size):
            result += values[index]
        return result

    values = np.ones(1024, np.float32)
    values[0] = 2**24  # to which adding 1 makes no difference
    assert total(values) == 2**24
