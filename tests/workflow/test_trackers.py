"""Callbacks, and trackers that work or fail."""

import json

import pytest
from resuming import outcome, train

import oarlock
from oarlock.training.trackers import TensorBoard


def test_a_callback_adds_metrics_and_stops_the_run_which_can_go_on(tmp_path):
    def watch(report):
        report.metrics["mine/double"] = 2 * report.step
        if report.step >= 120:
            report.stop()

    run = train(tmp_path / "run", callbacks=[watch])
    last = run.metrics[-1]
    assert (last["step"], last["mine/double"], "eval/return" in last) == (120, 240, True)
    assert oarlock.load(run).agent.normaliser.count[0] == 8 * last["updates"]
    assert outcome(oarlock.resume(run, progress=False))[1] == outcome(train(tmp_path / "whole"))[1]


def test_a_metric_must_be_a_number(tmp_path):
    with pytest.raises(oarlock.InputError, match="'note' must be one number"):
        train(tmp_path, callbacks=[lambda report: report.metrics.update(note="fine")])


@pytest.mark.parametrize("method", ["start", "write", "close"])
def test_a_failing_tracker_does_not_end_training(tmp_path, monkeypatch, caplog, method):
    monkeypatch.setattr(TensorBoard, method, lambda *_: 1 / 0)
    assert train(tmp_path).metrics[-1]["step"] == 300
    assert caplog.text.count("TensorBoard failed, and the run goes on") == 1


def test_weights_and_biases_gets_each_line_under_one_id(tmp_path, monkeypatch, caplog):
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    keys = {"wandb": {"project": "tests", "mode": "offline"}, "total_steps": 120}
    try:
        run = train(tmp_path / "run", changes=keys)
        oarlock.resume(run, {"total_steps": 240}, progress=False)
    finally:
        wandb.teardown()
    assert "failed" not in caplog.text

    ids, steps = set(), []
    for path in run.path.glob("wandb/offline-run-*/*.wandb"):
        for record in map(Record.FromString, records(path.read_bytes())):
            ids |= {record.run.run_id} - {""}
            steps += filter(None, [record.history.step.num])
    assert ids == {json.loads((run.path / "run.json").read_text())["id"]}
    assert sorted(steps) == [line["step"] for line in run.metrics]


def records(content):
    """LevelDB's log format: blocks of 32 KiB, and pieces with a header of 7 bytes."""
    place, pieces = 7, b""
    while place + 7 <= len(content):
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        pieces, place = pieces + content[place + 7 : place + 7 + length], place + 7 + length
        if kind in (1, 4):  # whole, or the last piece
            yield pieces
            pieces = b""
        place += -place % 2**15 * (-place % 2**15 < 7)
