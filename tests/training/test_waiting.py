"""A run says once that it is compiling, and that wait is not among its seconds."""

import time

import numba

from oarlock.backend.waiting import clock, compiling_noticed


def test_compiling_is_said_once_and_is_left_off_the_clock():
    said, began, counted = [], time.perf_counter(), clock()
    with compiling_noticed(said.append):
        assert [numba.njit(lambda x: x + 1)(1), numba.njit(lambda x: 2 * x)(2)] == [2, 4]
    assert said == ["Compiling for this machine. Later runs start at once."]
    assert clock() - counted < 0.9 * (time.perf_counter() - began)
