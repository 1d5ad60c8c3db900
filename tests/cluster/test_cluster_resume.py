"""Resuming a run that samples on a cluster."""

from resuming import DDPG, cut, outcome, train

import oarlock
from oarlock.config import files


def test_a_synchronous_cluster_resumes_exactly_and_another_shape_says_that_it_cannot(
    tmp_path, caplog
):
    keys = {"cluster": {"workers": 2, "rollout_steps": 5}, "noise.kind": "ou", "replay.n_step": 2}
    whole = train(tmp_path / "whole", files.merge(DDPG, keys), {"env.kwargs.chance": "global"})
    moved = cut(whole, tmp_path / "moved", 200)
    assert outcome(oarlock.resume(moved, progress=False)) == outcome(whole)
    assert "afresh" not in caplog.text

    oarlock.resume(moved, {"total_steps": 360, "cluster.workers": 1}, progress=False)
    assert "afresh: the number of workers has changed" in caplog.text
    oarlock.resume(moved, {"total_steps": 420, "cluster.workers": 0}, progress=False)
    assert "afresh: they were on a cluster's workers" in caplog.text
    assert oarlock.Run(moved).metrics[-1]["updates"] == 117
