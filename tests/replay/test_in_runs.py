"""Frames, notes and sequences in whole runs."""

from pathlib import Path

import numpy as np
import paddle
import pytest
from resuming import DDPG, cut, outcome, train

import oarlock
from oarlock.agents import OffPolicyAgent
from oarlock.algorithms import Algorithm
from oarlock.config import OffPolicyConfig, files
from oarlock.envs import ActionShape, Team
from oarlock.runs import journal

OWN = Path(__file__).with_name("own_parts.py")
KEYS = files.merge(DDPG, {"env.id": f"{OWN}:Specks", "env.kwargs.counts": True, "total_steps": 150})


def test_a_run_on_stacked_pictures_writes_each_once_and_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 2**14)
    keys = {"env.frame_stack": 3, "replay.n_step": 2, "replay.prioritised": True}
    whole = train(tmp_path / "whole", KEYS, keys)
    written = sum(path.stat().st_size for path in whole.path.glob("checkpoints/replay/*"))
    assert written < 2 * 150 * 12 * 13 * 3  # whole rows would take 24 times a frame's bytes
    resumed = oarlock.resume(cut(whole, tmp_path / "cut", 100), progress=False)
    assert outcome(resumed) == outcome(whole)


def test_an_own_algorithm_gets_sequences_with_its_notes_and_resumes_exactly(tmp_path):
    keys = files.merge(KEYS, {"algorithm": f"{OWN}:Sequences"})
    whole = train(tmp_path / "whole", keys)
    last = whole.metrics[-1]
    assert (last["train/apart"], last["train/wrong"]) == (0, 0)
    assert 0.5 < last["train/valid"] < 1
    resumed = oarlock.resume(cut(whole, tmp_path / "cut", 100), progress=False)
    assert outcome(resumed) == outcome(whole)
    with pytest.raises(oarlock.InputError, match=r"cannot take replay\.n_step"):
        train(tmp_path / "refused", keys, {"replay.n_step": 2})


def test_the_memory_check_counts_one_frame_for_a_step_of_a_game(monkeypatch):
    needs = {}
    monkeypatch.setattr(
        "oarlock.config.off_policy.require_memory", lambda size, _, key: needs.update({key: size})
    )
    config = OffPolicyConfig(algorithm="own", env={"id": "pong"}, total_steps=10**7)
    team = Team(("a",), (4 * 84 * 84,), (ActionShape(6),), (4, 84, 84))
    agent = OffPolicyAgent(Algorithm(paddle.nn.Layer()), team)
    config.build_learner(agent, team, np.random.SeedSequence(0))
    assert 10**6 * 84 * 84 < needs["replay.capacity"] < 1.04 * 10**6 * 84 * 84
