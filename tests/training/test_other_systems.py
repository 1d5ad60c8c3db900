"""What Windows and macOS do differently, played on any system."""

import errno
import io
import os
import pathlib
import stat
import sys
from unittest import mock

import numpy as np
import paddle
import pytest
from commands import refusal
from resuming import TESTS, cut, outcome, train

import oarlock
from oarlock.backend import streams
from oarlock.errors import command_line
from oarlock.runs import checkpoints, storage
from oarlock.sampling.global_seed import seed_paddle


@pytest.mark.filterwarnings("ignore:When training")
def test_dropout_resumes_exactly_where_paddle_cannot_store_its_generator(tmp_path, monkeypatch):
    monkeypatch.setattr(paddle, "get_rng_state", lambda *_: [object()])
    keys = {"model": f"{TESTS / 'plain_models.py'}:NormalisedModel", "total_steps": 90}
    whole = train(tmp_path / "whole", changes=keys)
    resumed = oarlock.resume(cut(whole, tmp_path / "cut", 80), progress=False)
    assert outcome(resumed) == outcome(whole)

    often = keys | {"checkpoint.every": 20, "eval.every": 30, "log.every": 3}
    watched = train(tmp_path / "watched", changes=often, callbacks=[lambda _: paddle.rand([3])])
    assert outcome(watched)[1] == outcome(whole)[1]


def test_paddles_streams_differ_by_seed_and_by_step():
    def first_draws(seed, count):
        seed_paddle(seed, count)
        return tuple(paddle.rand([2]).tolist())

    pairs = [(seed, count) for seed in (0, 1, 2, 2**63) for count in range(50)]
    assert len({first_draws(*pair) for pair in pairs}) == len(pairs)
    assert first_draws(1, 7) == first_draws(1, 7)


def in_use():
    error = PermissionError(errno.EACCES, "Access is denied")
    error.winerror = 5
    return error


def test_a_run_waits_for_a_reader_and_prunes_later_what_is_open(tmp_path, monkeypatch):
    replace, unlink, refused = pathlib.Path.replace, os.unlink, set()

    def refuse_once(real):
        def call(path, *arguments, **options):
            name = pathlib.Path(path).name
            stays_open = real is unlink and not name.startswith(("rows-", "state.json"))
            if stays_open or (real, name) in refused:
                return real(path, *arguments, **options)
            refused.add((real, name))
            raise in_use()

        return call

    monkeypatch.setattr(pathlib.Path, "replace", refuse_once(replace))
    monkeypatch.setattr(os, "unlink", refuse_once(unlink))
    run = train(tmp_path, changes={"checkpoint.keep": 2})
    assert {".partial", ".policy.safetensors.partial", "state.json"} <= {n for _, n in refused}
    assert list(checkpoints.stored(run.path / "checkpoints")) == [282, 300]


def test_a_file_that_stays_open_is_left_whole(tmp_path, monkeypatch):
    storage.write_arrays(tmp_path / "policy", {"w": np.ones(1)})
    monkeypatch.setattr(storage, "IN_USE_SECONDS", 0.1)
    monkeypatch.setattr(pathlib.Path, "replace", mock.Mock(side_effect=in_use()))
    with pytest.raises(PermissionError):
        storage.write_arrays(tmp_path / "policy", {"w": np.zeros(1)})
    assert storage.read_arrays(tmp_path / "policy") == {"w": 1}


def test_a_disk_that_cannot_sync_a_folder_takes_a_run_beside_finders_file(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    (tmp_path / ".DS_Store").touch()
    assert train(tmp_path, changes={"total_steps": 3}).metrics[-1]["step"] == 3


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("win32", r'eval runs\a "C:\José Ω\it' + "'" + r's" "a&b" "k=\"v\""'),
        ("darwin", r"""eval 'runs\a' 'C:\José Ω\it'"'"'s' 'a&b' 'k="v"'"""),
    ],
)
def test_a_hint_is_quoted_for_the_systems_shell(monkeypatch, system, expected):
    monkeypatch.setattr(sys, "platform", system)
    assert command_line("eval", r"runs\a", r"C:\José Ω\it's", "a&b", 'k="v"') == expected


def test_a_name_outside_a_pipes_code_page_is_still_printed(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252")
    with mock.patch.multiple(sys, stdout=pipe, stderr=pipe):
        streams.make_lenient()
        print("é桨", end="", flush=True)
    assert pipe.buffer.getvalue() == b"\xe9\\u6868"


def test_a_cluster_says_in_a_line_that_it_cannot_work_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr("oarlock.cluster.sys", mock.Mock(platform="win32"))
    workers = ["train", "a2c-cartpole", "cluster.workers=2", "--out", tmp_path]
    for arguments in (["cluster", "start"], workers):
        (line,) = refusal(*arguments).splitlines()
        assert "cannot work on Windows" in line


def test_a_sweep_refuses_folders_that_differ_only_in_case(tmp_path):
    grid = ["--grid", "env.kwargs.name=a,A", "--out", tmp_path]
    assert "repeats a value" in refusal("sweep", "a2c-cartpole", *grid)
