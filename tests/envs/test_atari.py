"""Atari: names, what the learner sees beside what is reported, and FIRE."""

import time

import numpy as np
import psutil
import pytest

from oarlock import InputError
from oarlock.envs import make_envs
from oarlock.envs.atari import atari_names
from oarlock.sampling import evaluate


def press(envs, button):
    return np.eye(envs.team.action_size, dtype=np.float32)[[button] * envs.copies]


def play(envs, button, steps, seed=0):
    envs.reset(seed)
    return [envs.step(press(envs, button)) for _ in range(steps)]


def test_closing_ends_the_emulators_threads():
    def threads():
        return {thread.id for thread in psutil.Process().threads()}

    before = threads()
    envs = make_envs("PongNoFrameskip-v4", 2, threads=2)
    started = threads() - before
    assert started
    for _ in range(2):
        envs.close()
    deadline = time.monotonic() + 10  # the system lists a thread for a moment after it is joined
    while started & threads():
        assert time.monotonic() < deadline


def test_each_name_has_the_sticky_actions_that_gymnasium_gives_it():
    import ale_py
    import gymnasium

    gymnasium.register_envs(ale_py)
    registered = [name for name in atari_names() if name in gymnasium.registry]
    assert {"ALE/MsPacman-v5", "PongNoFrameskip-v4"} <= set(registered)
    for name in registered:
        settings = gymnasium.spec(name).kwargs
        assert atari_names()[name] == (settings["game"], settings["repeat_action_probability"])
    assert atari_names()["pong"] == atari_names()["PongNoFrameskip-v4"]


def test_frames_are_uint8_belong_to_the_caller_and_follow_the_seed():
    envs = make_envs("pong", 2, {"frame_size": 42}, threads=2)
    first = envs.reset(0).values
    kept = first.copy()
    runs = [np.array([step.obs.values for step in play(envs, 2, 30, seed)]) for seed in (1, 1, 2)]
    assert (first.dtype, first.shape, envs.team.frame_shape) == (np.uint8, (2, 7056), (4, 42, 42))
    assert np.array_equal(first, kept)
    assert np.array_equal(runs[0], runs[1])
    assert not np.array_equal(runs[0], runs[2])


def test_a_new_games_stack_repeats_its_first_frame_and_rows_can_be_cut():
    options = {"frame_size": 42, "max_frames": 60}
    whole, cut = (make_envs("pong", 2, options | rows) for rows in ({}, {"frame_rows": [7, 39]}))
    steps = list(zip(play(whole, 2, 40), play(cut, 2, 40), strict=True))
    assert any(step.ended.any() for step, _ in steps)
    for one, other in steps:
        frames = one.obs.values.reshape(2, 4, 42, 42)
        assert frames.max(axis=(2, 3)).min() > 0
        assert (frames[one.ended] == frames[one.ended][:, -1:]).all()
        assert np.array_equal(frames[:, :, 7:39].reshape(2, -1), other.obs.values)
    with pytest.raises(InputError, match=r"frame_rows must be .* within \[0, 84\]"):
        make_envs("pong", 1, {"frame_rows": [7, 99]})


def test_a_policy_that_never_fires_plays_breakout_to_the_end():
    envs = make_envs("BreakoutNoFrameskip-v4")
    steps = play(envs, 0, 400)
    game = steps[: next(i for i, step in enumerate(steps) if step.ended[0]) + 1]
    assert sum(step.terminated[0, 0] for step in game) == 5  # the learner sees each lost life
    score = evaluate(lambda obs: press(envs, 0), envs, episodes=1, seed=0)
    assert score["episode_length"] == len(game)


def test_the_learner_gets_clipped_rewards_and_the_report_true_ones():
    envs = make_envs("space_invaders", kwargs={"max_frames": 1200})
    steps = play(envs, 1, 300)
    game = steps[: next(i for i, step in enumerate(steps) if step.ended[0]) + 1]
    total = sum(step.score.item() for step in game)
    assert {step.reward.item() for step in game} == {0, 1}
    assert total > 2 * sum(step.reward.item() for step in game)
    assert evaluate(lambda obs: press(envs, 1), envs, episodes=1, seed=0)["return"] == total


def test_a_time_limit_keeps_the_last_frames_and_other_copies_keep_theirs():
    envs = make_envs("pong", 4, {"max_frames": 200})
    steps = play(envs, 0, 60)
    assert any(step.ended.any() for step in steps)
    for before, step in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        old, final = (obs.values.reshape(4, 4, -1) for obs in (before.obs, step.final))
        assert np.array_equal(final[:, :3], old[:, 1:])  # the stack moved on by one frame
        assert not step.terminated.any()


def test_an_action_out_of_range_raises_and_does_not_hang():
    envs = make_envs("pong")
    envs.reset(0)
    with pytest.raises(ValueError, match=r"shape \(1, 18\), not \(1, 6\)"):
        envs.step(np.eye(18)[[17]])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ALE/Pnog-v5", {}, "Did you mean 'ALE/Pong-v5'"),
        ("brekout", {}, "Did you mean 'breakout'"),
        ("pong", {"frame_sise": 42}, "Did you mean 'frame_size'"),
        ("pong", {"frame_size": 0}, "frame_size must lie in"),
        ("pong", {"repeat_action_probability": 2}, "repeat_action_probability must lie in"),
    ],
)
def test_bad_input_is_named(name, options, message):
    with pytest.raises(InputError, match=message):
        make_envs(name, 1, options)


@pytest.mark.parametrize("terminal", [False, True])
def test_a_lost_point_can_be_terminal_and_the_game_goes_on(terminal):
    steps = play(make_envs("pong", 1, {"terminal_on_point_loss": terminal}), 0, 120)
    lost = [step.score[0, 0] < 0 for step in steps]
    assert sum(lost) >= 2
    assert [step.terminated[0, 0] for step in steps] == [terminal and each for each in lost]
    assert not any(step.ended[0] for step in steps)


@pytest.mark.parametrize("name", ["Pong-v4", "ALE/Pong", "ale_py:ALE/Pong-v5", "Pong"])
def test_every_spelling_is_preprocessed(name):
    assert make_envs(name).team.frame_shape == (4, 84, 84)


def test_other_envs_keep_their_names_and_options_can_ask_for_the_plain_game(caplog):
    assert make_envs("Blackjack").team.frame_shape is None
    assert make_envs("ale_py:ALE/Pong-v5", 1, {"obs_type": "ram"}).team.obs_size == 128
    assert make_envs("pong", 1, {"obs_type": "grayscale"}).team.frame_shape == (210, 160)
    assert not caplog.records
    assert make_envs("Pong-v4", 1, {"difficulty": 1}).team.frame_shape == (210, 160, 3)
    assert "raw colour frames" in caplog.text


def test_breakout_serves_under_sticky_actions():
    envs = make_envs("ALE/Breakout-v5", 4, {"frame_size": 10, "repeat_action_probability": 0.6})
    lives_lost = sum(step.terminated[:, 0] for step in play(envs, 0, 110))
    assert lives_lost.min() >= 2
