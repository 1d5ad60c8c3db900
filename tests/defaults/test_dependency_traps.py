"""Paddle, numba and a Windows console do what a user expects of them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import paddle
import pytest

from oarlock.backend import streams


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_tensor_of_one_value_is_a_number():
    assert float(paddle.to_tensor([1.5])) == 1.5 and int(paddle.to_tensor([[3]])) == 3
    assert "abc"[paddle.to_tensor([1])] == "b"


def test_a_name_outside_the_code_page_is_printed():
    stream = streams._usable(io.TextIOWrapper(io.BytesIO(), "cp1252", "surrogateescape"))
    print("实验", end="", file=stream, flush=True)
    assert stream.buffer.getvalue() == rb"\u5b9e\u9a8c"


def test_machine_code_is_compiled_again_when_a_neighbour_changes():
    header = "from oarlock.backend.compiled import compiled\n"
    Path("world.py").write_text(f"{header}from draws import draw\nstep = compiled(lambda: draw())")
    for number in (1, 22):
        Path("draws.py").write_text(f"{header}draw = compiled(lambda: {number})")
        command = [sys.executable, "-c", "import world; print(world.step())"]
        assert json.loads(subprocess.check_output(command)) == number
