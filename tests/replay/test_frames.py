"""A replay that holds each frame once, against one that holds every row whole."""

import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.agents.learners.replay import ReplayLearner
from oarlock.envs import ActionShape, EnvBatch, Observation, Step, Team
from oarlock.envs.codec import Codec
from oarlock.envs.shaping import ShapedBatch
from oarlock.replay import NStepWindow, PrioritisedReplayBuffer, ReplayBuffer
from oarlock.replay.frames import bytes_per_step
from oarlock.runs import journal
from oarlock.sampling.experience import Experience


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


VECTOR = spaces.Box(-1, 1, (3,))
SEEN = {
    "grey": [image(40, 41)],
    "channels first": [image(3, 32, 33)],
    "channels last": [image(30, 31, 3)],
    "floats": [spaces.Box(0, 1, (30, 31, 2))],
    "dict": [spaces.Dict(a=VECTOR, b=image(30, 31, 3), c=VECTOR, d=image(2, 14, 15))],
    "team": [image(30, 31, 3), VECTOR, spaces.Dict(a=image(40, 41), b=VECTOR)],
}


class Noise(EnvBatch):
    """No frame comes twice. A step ends its episode with the chance ``ending``."""

    def __init__(self, seen, copies, ending):
        agents = {f"a{at}": (space, spaces.Discrete(2)) for at, space in enumerate(seen)}
        self.codec = Codec(agents, by_name=len(seen) > 1)
        self.team, self.copies, self.ending = self.codec.team, copies, ending

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        return Observation(self.draw())

    def draw(self):
        rows = self.rng.random((self.copies, self.team.obs_size), np.float32)
        for each in self.team.images:
            rows[:, self.team.obs_slices[each.agent]][:, each.columns] *= (
                256 if each.is_bytes else 1
            )
            if each.is_bytes:
                rows[:, self.team.obs_slices[each.agent]][:, each.columns] //= 1
        return rows.astype(self.team.obs_dtype)

    def step(self, action):
        final, ended = self.draw(), self.rng.random(self.copies) < self.ending
        obs = np.where(ended[:, None], self.draw(), final)
        reward = self.rng.random((self.copies, len(self.team)), np.float32)
        return Step(
            Observation(obs), reward, ended[:, None] & (reward < 0.5), ended, Observation(final)
        )


def play(learners, envs, steps, seed=0):
    obs, action = envs.reset(seed), np.zeros((envs.copies, envs.team.action_size), np.float32)
    for _ in range(steps):
        step = envs.step(action)
        for learner in learners:
            learner.store(Experience(obs, action, step, {}))
        obs = step.obs
    for learner in learners:
        learner.regroup()


def learner_of(replay, n_step):
    return ReplayLearner(
        SimpleNamespace(replayed_notes=()), replay, batch_size=1, window=NStepWindow(n_step, 0.9)
    )


def assert_same_draws(*replays):
    first, *others = (replay.sample(30) for replay in replays)
    for other in others:
        assert other.keys() == first.keys()
        for name, values in first.items():
            np.testing.assert_array_equal(other[name], values, name, strict=True)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seen=st.sampled_from(list(SEEN)),
    stack=st.integers(1, 4),
    n_step=st.integers(1, 3),
    kind=st.sampled_from([ReplayBuffer, PrioritisedReplayBuffer]),
    capacity=st.integers(1, 40),
    spells=st.lists(st.tuples(st.integers(1, 4), st.integers(1, 8)), min_size=1, max_size=3),
)
def test_it_draws_what_a_plain_replay_does_and_so_do_its_saved_forms(
    tmp_path_factory, seen, stack, n_step, kind, capacity, spells
):
    team = ShapedBatch(Noise(SEEN[seen], 1, 0), stack, None).team
    plain, *compact = (
        kind(capacity, seed=0, team=given, frame_stack=stack) for given in (None, *[team] * 4)
    )
    replay, from_state, from_journal, from_plain = compact
    written = journal.Journal(tmp_path_factory.mktemp("rows"), replay)
    learners = [learner_of(each, n_step) for each in (plain, replay)]
    for seed, (copies, steps) in enumerate(spells):  # as when workers come and go
        play(learners, ShapedBatch(Noise(SEEN[seen], copies, 0.2), stack, None), steps, seed)
        assert_same_draws(plain, replay)
        written.write_all()

    from_state.load_state_dict(replay.state_dict())
    from_plain.load_state_dict(plain.state_dict())
    with written.rows_left_out():
        state = replay.state_dict()
    assert state["fields"] == {}
    from_journal.load_state_dict(state)
    journal.Journal(written.folder, from_journal).refill(written.segments)
    assert_same_draws(plain, *compact)


@pytest.mark.parametrize(
    ("seen", "stack", "n_step"), [(seen, 4, 3) for seen in SEEN] + [("dict", 1, 1)]
)
@pytest.mark.quick("team-*")
def test_memory_and_disk_hold_what_the_memory_check_counts(tmp_path, seen, stack, n_step):
    envs = ShapedBatch(Noise(SEEN[seen], 2, 0.01), stack, None)
    counted = 300 * bytes_per_step(envs.team, stack)
    new = sum(
        x.columns.stop - x.start << (0 if x.is_bytes else 2) for x in envs.unwrapped.team.images
    )
    assert 300 * new < counted < 1.2 * 300 * new

    tracemalloc.start()
    replay = ReplayBuffer(300, team=envs.team, frame_stack=stack)
    play([learner_of(replay, n_step)], envs, 400)
    del envs
    gc.collect()  # which also empties Python's lists of spare tuples
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held == pytest.approx(counted, rel=0.15)
    journal.Journal(tmp_path, replay).write_all()
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < held


def test_a_stack_that_the_env_made_itself_is_found():
    frames = np.random.default_rng(0).integers(256, size=(54, 32 * 32), dtype=np.uint8)
    replay = ReplayBuffer(50, team=Team(("a",), (4096,), (ActionShape(1),), (4, 32, 32)))
    for at in range(50):
        obs, next_obs = frames[at : at + 4].reshape(1, -1), frames[at + 1 : at + 5].reshape(1, -1)
        replay.add(obs, [[0]], [[0]], next_obs, [[False]])
    assert replay.state_dict()["fields"]["frames.content"].size == frames.size


def test_numbers_that_are_no_bytes_come_back_as_they_were():
    team = Noise(SEEN["dict"], 1, 0).team
    obs = np.ones((5, team.obs_size), np.float32)
    obs[1:, 10] = [0.5, 256, -1, np.nan]
    replays = [ReplayBuffer(5, 0, team=given) for given in (None, team)]
    for replay in replays:
        replay.add(obs, obs[:, :1], obs[:, :1], obs[::-1], obs[:, :1])
    assert_same_draws(*replays)
    with pytest.raises(ValueError, match=rf"obs is shaped \(5, 9\), not \(5, {team.obs_size}\)"):
        ReplayBuffer(5, team=team).add(*[obs[:, :9]] * 5)
