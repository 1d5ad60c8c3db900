"""Sequences and notes, against lists of each copy's steps."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.agents.learners.replay import ReplayLearner
from oarlock.envs import Observation, Step
from oarlock.replay import NStepWindow, ReplayBuffer, SequenceReplayBuffer
from oarlock.replay.sequences import PrioritisedSequenceBuffer
from oarlock.runs import journal
from oarlock.sampling.experience import Experience


def experience(first, ended):
    """A step whose fields and notes tell each row's number."""
    n, ended = np.arange(first, first + len(ended))[:, None], np.array(ended)
    step = Step(Observation(n), n, n < 0, ended, Observation(n + 0.5))
    return Experience(Observation(n), n, step, {"memory": n * [1, -1], "unasked": n})


def learner_of(replay, notes=(), **options):
    agent = SimpleNamespace(steps=0, replayed_notes=notes, learn=lambda **rows: {"n": len(rows)})
    return ReplayLearner(agent, replay, batch_size=2, **options)


def drawn(replay, count=400):
    rows = replay.sample(count)
    numbers, valid = rows["obs"][..., 0].astype(int), rows["valid"]
    assert numbers.shape == valid.shape == (replay.length, count)
    np.testing.assert_array_equal(rows["next_obs"], rows["obs"] + 0.5)
    sequences = [tuple(numbers[valid[:, at], at].tolist()) for at in range(count)]
    for at, sequence in enumerate(sequences):
        assert set(numbers[len(sequence) - 1 :, at]) == {sequence[-1]}
    return sequences


spell = st.integers(1, 3).flatmap(
    lambda copies: st.lists(
        st.lists(st.sampled_from([False, False, False, True]), min_size=copies, max_size=copies),
        min_size=1,
        max_size=9,
    )
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 5), st.lists(spell, min_size=1, max_size=3))
def test_exactly_the_held_pieces_of_each_copys_episodes_are_drawn(capacity, length, spells):
    learner, episodes, added = learner_of(SequenceReplayBuffer(capacity, length, 0)), [], 0
    for steps in spells:
        under_way = [[] for _ in steps[0]]
        for ended in steps:
            learner.update([experience(added, ended)])
            for copy, end in enumerate(ended):
                under_way[copy].append(added + copy)
                if end:
                    episodes.append(under_way[copy])
                    under_way[copy] = []
            added += len(ended)
            resumed = learner_of(SequenceReplayBuffer(capacity, length))
            resumed.load_state_dict(learner.state_dict())
            learner = resumed
        episodes += under_way
        learner.regroup()
    pieces = [each[at : at + length] for each in episodes for at in range(0, len(each), length)]
    held = {tuple(row for row in piece if row >= added - capacity) for piece in pieces}
    assert set(drawn(learner.replay)) == held - {()}


def test_every_step_is_as_likely_as_any_other():
    learner = learner_of(SequenceReplayBuffer(20, 4, 0))
    learner.update([experience(2 * at, [at == 0, at == 6]) for at in range(10)])
    counts = np.bincount([row for sequence in drawn(learner.replay, 7000) for row in sequence])
    np.testing.assert_allclose(counts, np.full(20, 1000), rtol=0.1)


def test_no_sequence_crosses_rows_that_were_lost_from_the_disk(tmp_path):
    learner = learner_of(SequenceReplayBuffer(20, 4, 0))
    written = journal.Journal(tmp_path, learner.replay)
    for steps in (range(2), range(2, 6), range(6, 9)):
        learner.update([experience(at, [False]) for at in steps])
        written.write_all()
    (tmp_path / written.segments[1].name).unlink()
    salvaged = SequenceReplayBuffer(20, 4, 0)
    journal.Journal(tmp_path, salvaged).salvage(written.segments)
    assert set(drawn(salvaged)) == {(0, 1), (6, 7), (8,)}


def test_only_the_notes_that_the_agent_asks_for_are_replayed_with_their_own_step():
    for notes, replay, options in (
        ((), ReplayBuffer(9), {}),
        (("memory",), ReplayBuffer(9), {"window": NStepWindow(3, 0.5)}),
        (("memory",), SequenceReplayBuffer(9, 3), {}),
    ):
        learner_of(replay, notes, **options).update([experience(at, [False]) for at in range(12)])
        rows = replay.sample(20)
        assert rows.keys() & {"memory", "unasked"} == set(notes)
        for name in notes:
            np.testing.assert_array_equal(rows[name], rows["obs"] * [1, -1])


def test_slips_are_named():
    for name, message in (("value", r"noted only \['memory', "), ("mask", "a field of the replay")):
        with pytest.raises(ValueError, match=message):
            learner_of(ReplayBuffer(9), (name,)).update([experience(0, [False])])
    with pytest.raises(ValueError, match="takes no window"):
        learner_of(SequenceReplayBuffer(9, 3), window=NStepWindow(3, 0.5))
    with pytest.raises(ValueError, match=r"ended is shaped \(2, 1\)"):
        SequenceReplayBuffer(9, 3).add(*np.ones((5, 2, 1)), ended=np.ones((2, 1)))


def test_a_prioritised_sequence_is_drawn_by_its_steps_errors_and_its_weight_undoes_that():
    learner = learner_of(PrioritisedSequenceBuffer(7, 3, alpha=1, seed=0), warmup_steps=99)
    learner.update([experience(2 * at, [at == 1, False]) for at in range(4)])
    replay = learner.replay
    rows = replay.sample(200)
    replay.update_priorities(np.where(rows["valid"], rows["obs"][..., 0], 1e9).ravel())
    sums = {(2,): 2, (4, 6): 10, (1, 3, 5): 9, (7,): 7}  # row 0 has been overwritten
    counts = Counter(drawn(replay, 2800))
    assert counts == pytest.approx({key: 100 * total for key, total in sums.items()}, abs=2)
    rows = replay.sample(50)
    totals = (rows["obs"][..., 0] * rows["valid"]).sum(axis=0)
    np.testing.assert_allclose(rows["weight"][..., 0] * totals, 2, rtol=1e-5)
