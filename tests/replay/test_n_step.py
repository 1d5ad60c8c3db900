import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock.envs import Observation, Step
from oarlock.replay import NStepWindow
from oarlock.sampling.experience import Experience


@given(
    st.integers(2, 5), st.lists(st.tuples(st.booleans(), st.booleans()), min_size=5, max_size=12)
)
def test_returns_match_a_walk_along_each_copy(n, stops):
    rng, stops = np.random.default_rng(0), np.array(stops)  # [time, 2 copies]
    rewards = rng.normal(size=(len(stops), 2, 3))
    terminal = stops[..., None] & (rng.random(rewards.shape) < 0.5)
    window, joined = NStepWindow(n, 0.5), []
    for t, stop in enumerate(stops):
        time = np.full((2, 1), t)
        fields = {"obs": time, "reward": rewards[t], "next_obs": time + 1, "terminal": terminal[t]}
        fields["next_mask"] = np.zeros((2, 1), bool) if t % 2 else None
        joined.append(window.push(fields, stop))

    assert joined[: n - 1] == [None] * (n - 1)
    for t, row in enumerate(joined[n - 1 :]):
        for copy in range(2):
            end = next(u for u in range(t, t + n) if stops[u, copy] or u == t + n - 1)
            expected = sum(0.5 ** (u - t) * rewards[u, copy] for u in range(t, end + 1))
            assert row["reward"][copy] == pytest.approx(expected)
            assert (row["obs"][copy], row["next_obs"][copy]) == (t, end + 1)
            assert row["horizon"][copy] == end + 1 - t
            assert row["terminal"][copy].tolist() == terminal[end, copy].tolist()
            assert row["next_mask"][copy] == (end % 2 == 0)


def test_a_return_breaks_where_an_episode_ends_or_an_agent_goes():
    # Five copies: nothing happens, the episode ends, an agent terminates, one leaves, one joins.
    before = np.array([[1, 1], [1, 1], [1, 1], [1, 1], [1, 0]], bool)
    after = Observation(None, np.array([[1, 1], [1, 1], [1, 0], [1, 0], [1, 1]], bool))
    terminated = np.array([[0, 0], [0, 0], [0, 1], [0, 0], [0, 0]], bool)
    step = Step(after, None, terminated, np.arange(5) == 1, after)
    breaks = Experience(Observation(None, before), None, step, {}).breaks()
    assert breaks.tolist() == [False, True, True, True, False]
