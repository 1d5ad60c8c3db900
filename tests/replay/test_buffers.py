"""Replay against plain Python lists and cumulative sums."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock.replay import PrioritisedReplayBuffer, ReplayBuffer
from oarlock.replay.sum_tree import SumTree


def add(buffer, numbers, **optional):
    """Rows in which every field tells the row's number."""
    n = np.array(numbers, float)[:, None]
    return buffer.add(n * [1, 1], n + 0.25, n + 0.5, n + 1, n % 2 == 0, **optional)


@given(st.integers(1, 20), st.lists(st.integers(1, 30), min_size=1, max_size=6), st.booleans())
def test_exactly_the_newest_rows_are_drawn_and_stay_whole(capacity, counts, prioritised):
    buffer = (PrioritisedReplayBuffer if prioritised else ReplayBuffer)(capacity, seed=0)
    for index, count in enumerate(counts):
        add(buffer, range(sum(counts[:index]), sum(counts[:index]) + count))
    rows, newest = buffer.sample(600), list(range(sum(counts)))[-capacity:]
    n = rows["obs"][:, :1]
    assert (len(buffer), set(n.ravel())) == (len(newest), set(newest))
    for name, expected in (("action", n + 0.25), ("reward", n + 0.5), ("terminal", n % 2 == 0)):
        np.testing.assert_array_equal(rows[name], expected)


def test_single_transitions_go_in_and_come_out_as_with_parls_memory():
    buffer = ReplayBuffer(4, seed=0)
    for n in range(6):
        buffer.append(np.array([n, n]), np.array([n + 0.25]), n + 0.5, [n + 1], n % 2 == 0)
    obs, action, reward, next_obs, terminal = buffer.sample_batch(100)
    n = obs[:, 0]
    assert (buffer.size(), set(n)) == (4, {2, 3, 4, 5})
    found = [x.ravel() for x in (action, reward, next_obs, terminal)]
    np.testing.assert_array_equal(found, [n + 0.25, n + 0.5, n + 1, n % 2 == 0])


def test_an_optional_field_is_ones_wherever_it_was_not_given():
    buffer = ReplayBuffer(4, seed=0)
    add(buffer, [0, 1], alive=None)
    assert "alive" not in buffer.sample(1)
    add(buffer, [2, 3], alive=np.zeros((2, 1), bool))
    add(buffer, [4, 5, 6])
    rows = buffer.sample(100)
    assert set(rows["obs"][~rows["alive"][:, 0], 0]) == {3}


def test_bad_rows_are_refused_and_change_nothing():
    buffer = ReplayBuffer(4)
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)
    add(buffer, [7])
    with pytest.raises(ValueError, match=r"alive is shaped \(1, 1\), not \(2, 1\)"):
        add(buffer, [0, 1], alive=np.ones((1, 1), bool))
    assert (len(buffer), buffer.sample(1)["obs"].tolist()) == (1, [[7, 7]])


values = st.sampled_from([0.0, 0.0, 1.0, 2.0, 3.0, 1024.0])  # their sums are exact


@given(st.sampled_from([1, 2, 7, 8, 9, 64, 65, 513]), st.data())
def test_the_tree_agrees_with_a_cumulative_sum(size, data):
    tree, plain = SumTree(size), np.zeros(size)
    changes = st.lists(st.tuples(st.integers(0, size - 1), values), min_size=1, max_size=20)
    for batch in data.draw(st.lists(changes, min_size=1, max_size=4)):
        tree.set(*zip(*batch, strict=True))
        for index, value in batch:
            plain[index] = value
    assert (tree.total, tree.values.tolist()) == (plain.sum(), plain.tolist())
    if plain.any():
        masses = np.arange(0, plain.sum(), 0.5)  # whole numbers fall on the borders
        expected = np.searchsorted(plain.cumsum(), masses, "right")
        indices, drawn = tree.draw(np.zeros(len(masses)))
        assert (indices.tolist(), drawn.tolist()) == (expected.tolist(), plain[expected].tolist())
        assert tree.draw(np.array([1.001]))[0].tolist() == [plain.nonzero()[0][-1]]


def test_a_huge_value_leaves_no_trace_once_replaced():
    tree = SumTree(100)
    tree.set(range(100), [0.125] * 100)
    tree.set([3], [1e30])
    tree.set([3], [0.125])
    assert tree.total == 12.5


@pytest.mark.parametrize(("index", "value"), [(5, 1), (-1, 1), (0, -1), (0, np.nan), (0, np.inf)])
def test_the_tree_refuses_what_would_corrupt_it(index, value):
    with pytest.raises(ValueError, match="Indices must be below 5"):
        SumTree(5).set([index], [value])


def prioritised(td_errors, alpha=1.0, **optional):
    buffer = PrioritisedReplayBuffer(len(td_errors), alpha, seed=0)
    add(buffer, range(len(td_errors)), **optional)
    assert buffer.sample(len(td_errors))["obs"][:, 0].tolist() == list(range(len(td_errors)))
    buffer.update_priorities(np.array(td_errors, np.float32))
    return buffer


def test_draws_follow_the_td_error_and_weights_undo_that():
    rows = prioritised([1, -4, 9, -16], alpha=0.5).sample(10_000, beta=0.5)
    n = rows["obs"][:, 0].astype(int)
    np.testing.assert_allclose(np.bincount(n) / 10_000, [0.1, 0.2, 0.3, 0.4], atol=1e-3)
    np.testing.assert_allclose(rows["weight"][:, 0], (n + 1) ** -0.5, rtol=1e-5)


def test_a_teams_priority_is_the_mean_over_present_agents():
    buffer = prioritised([[1, -3], [5, 1000]], alive=np.array([[True, True], [True, False]]))
    assert buffer.tree.values == pytest.approx([2, 5], abs=1e-5)


def test_zero_and_infinite_errors_leave_a_buffer_that_works():
    assert set(prioritised([0, 0, 0]).sample(30)["obs"][:, 0]) == {0, 1, 2}
    buffer = prioritised([0, np.inf, 1])
    rows = buffer.sample(8)
    assert (set(rows["obs"][:, 0]), set(rows["weight"][:, 0])) == ({1}, {1})
    buffer.update_priorities(np.full(8, 2.0))  # one index, eight times
    add(buffer, [3])  # the spike is over, so a new row does not inherit it
    assert buffer.tree.values == pytest.approx([2, 2, 1], abs=1e-5)


@pytest.mark.parametrize("unsaved", ["fields", "added", "obs", "alive", "rng", "capacity", "tree"])
def test_what_a_subclass_lists_is_not_saved_and_the_replay_still_works(unsaved):
    kind = type("Own", (PrioritisedReplayBuffer,), {"not_saved": (unsaved,)})
    buffer, back = kind(8, seed=0), kind(8, seed=1)
    add(buffer, [0, 1, 2], alive=np.zeros((3, 1), bool))
    state = buffer.state_dict()
    assert unsaved not in {*state, *state.get("fields", ())}
    back.load_state_dict(state)
    add(back, [3], alive=np.ones((1, 1), bool))
    rows = back.sample(40)
    kept = set() if unsaved in ("fields", "added", "obs") else {0, 1, 2}
    assert set(rows["obs"][:, 0]) == kept | {3}
    assert set(rows["obs"][~rows["alive"][:, 0], 0]) == (set() if unsaved == "alive" else kept)
