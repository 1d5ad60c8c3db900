"""Videos, the window, cross-play and the tasks' own measures."""

import json

import imageio_ffmpeg
import numpy as np
import pytest
from commands import refusal, succeed
from PIL import Image, ImageSequence
from resuming import COMMON, DDPG, REPLAY, TESTS, train

import oarlock
from oarlock import extras
from oarlock.config import files
from oarlock.envs import make_envs
from oarlock.sampling import evaluate

EXAMPLES = TESTS.parent / "examples"
TEAM = files.merge(
    COMMON, {"algorithm": "maddpg", **REPLAY, "total_steps": 60, "eval.max_steps": 25}
)


@pytest.fixture(scope="module")
def tag(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tag")
    keys = {"env.id": "simple_tag"}
    return [train(folder / name, TEAM, {**keys, "algorithm": name}) for name in ("maddpg", "iddpg")]


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        ({"env.id": "simple_speaker_listener"}, (400, 400)),
        ({"env.id": "Pendulum-v1"}, (500, 500)),
        ({"env.id": f"{EXAMPLES}/pursuit_env.py:Pursuit"}, (400, 400)),
        ({"env.id": f"{EXAMPLES}/tennis_env.py:Tennis"}, (480, 320)),
        ({"env": {"id": "pong", "kwargs": {"frame_size": 10, "frame_stack": 1}}}, (480, 420)),
    ],
)
@pytest.mark.quick("keys[0-3]-*")
def test_each_kind_of_env_gives_a_gif_that_moves(tmp_path, monkeypatch, keys, size):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    run, out = train(tmp_path / "run", TEAM, keys), tmp_path / "new" / "video.gif"
    succeed("video", run.path, "--out", out, "--seconds", 1, "--fps", 20, "--trust")
    with Image.open(out) as gif:
        assert (gif.size, gif.n_frames > 2) == (size, True)
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 1000


def test_an_mp4_has_a_frame_for_each_step(tag, tmp_path):
    succeed("video", tag[0].path, "--out", tmp_path / "v.mp4", "--episodes", 1)
    about, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "v.mp4"))
    assert (about["size"], about["fps"], len(frames)) == ((400, 400), 10, 25)


def test_ataris_picture_is_of_the_game_that_the_policy_sees():
    envs, rng = (
        make_envs("ALE/Pong-v5", 1, {"frame_size": 80}, render=True),
        np.random.default_rng(0),
    )
    envs.reset(3)
    for _ in range(150):
        seen = envs.step(rng.random((1, 6))).obs.values.reshape(4, 80, 80)[-1]
    drawn = Image.fromarray(envs.render()).convert("L").resize((80, 80), Image.Resampling.BOX)
    assert np.abs(np.asarray(drawn, int) - seen)[15:72].max() < 40


def test_show_draws_each_step_in_a_window_or_says_that_it_cannot(tag, monkeypatch):
    import pygame

    flips = []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(
        pygame.display, "flip", lambda: flips.append(pygame.display.get_surface().get_size())
    )
    succeed("eval", tag[0].path, "--show", "--episodes", 1)
    assert flips == [(400, 400)] * 25
    monkeypatch.setattr(pygame.display, "get_driver", lambda: "offscreen")
    assert "needs a display" in refusal("eval", tag[0].path, "--show")


def test_what_cannot_be_recorded_is_named(tag, tmp_path, monkeypatch):
    assert ".mp4 or .gif" in refusal("video", tag[0].path, "--out", "v.avi")
    run = train(tmp_path / "run", DDPG, {"total_steps": 3})
    assert "render()" in refusal("video", run.path, "--out", tmp_path / "v.gif", "--trust")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    assert "pip install '.[video]'" in refusal("video", tag[0].path, "--out", "v.mp4")


def score(*arguments):
    return json.loads(succeed("eval", *arguments, "--json", "--episodes", 4))


def test_cross_play_takes_each_agent_from_its_own_run(tag):
    hunters, prey = tag
    mixed = score(hunters.path, "--with", f"agent_0={prey.path}")
    assert (
        mixed["per_agent"] == score(prey.path, "--with", f"adversary_*={hunters.path}")["per_agent"]
    )
    assert mixed not in (score(hunters.path), score(prey.path))
    assert score(hunters.path, "--with", f"*={prey.path}") == score(prey.path)
    assert score(hunters.path, "--with", "*=random") == score(prey.path, "--with", "*=random")


def test_runs_that_cannot_play_together_say_what_differs(tag, tmp_path):
    other = train(tmp_path, TEAM, {"env": {"id": "simple_tag", "kwargs": {"num_obstacles": 1}}})
    message = refusal("eval", tag[0].path, "--with", f"agent_0={other.path}")
    assert "env.kwargs.num_obstacles is unset against 1" in message
    assert "Did you mean 'agent_0'" in refusal("eval", tag[0].path, "--with", "agent0=random")
    assert "twice" in refusal("eval", tag[0].path, "--with", "*=random", "--with", "agent_0=random")


def measured(name, kwargs=None, episodes=30):
    envs, rng = make_envs(name, 3, kwargs, reference=True), np.random.default_rng(0)
    return evaluate(lambda obs: rng.random((3, envs.team.action_size)), envs, episodes, 0)


def test_measures_agree_with_mpe2s_rewards():
    tag = measured("simple_tag")
    assert tag["measures"]["touches"] == pytest.approx(tag["per_agent"]["adversary_0"] / 10) != 0
    spread = measured("simple_spread", {"local_ratio": 1.0})
    assert 2 * spread["measures"]["collisions"] == pytest.approx(-3 * spread["return"]) != 0
    once = {"max_cycles": 1}
    push = measured("simple_push", once)
    assert push["measures"]["distance"] == pytest.approx(-push["per_agent"]["agent_0"])
    deceit = measured("simple_adversary", once)
    assert deceit["measures"]["adversary_distance"] == pytest.approx(
        -deceit["per_agent"]["adversary_0"]
    )
    crypto = measured("simple_crypto", once)
    assert 2 * (1 - crypto["measures"]["eve_correct"]) == pytest.approx(
        -crypto["per_agent"]["eve_0"]
    )
    talk = measured("simple_speaker_listener", once, episodes=1)
    assert talk["measures"]["distance"] ** 2 == pytest.approx(-talk["return"])


def test_a_users_measures_reach_the_metrics(tmp_path):
    keys = {"env": {"id": f"{EXAMPLES}/pursuit_env.py:Pursuit", "kwargs": {"max_steps": 5}}}
    assert 0.5 < oarlock.Run(train(tmp_path, TEAM, keys)).metrics[-1]["eval/measure/distance"] < 6
