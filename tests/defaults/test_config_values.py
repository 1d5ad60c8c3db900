"""A config's values reach the env as they were meant, or are refused in plain words."""

from pathlib import Path

import pytest
from two_cars import Cars, config_of

import oarlock
from oarlock.config import files
from oarlock.config.checking import config_class, key_names
from oarlock.config.names import translation
from oarlock.envs import make_envs
from oarlock.flags import with_words_as


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def takes_anything(named=None, mode="on", **options):
    env = Cars()
    env.options = {"named": named, "mode": mode, **options}
    return env


def test_yes_and_no_are_flags_unless_text_is_meant():
    text = "{named: no, mode: off, a: No, b: {c: [yes, off]}, d: 'no', e: [dk, no]}"
    keys = files.merge({}, files.parse_overrides([f"env.kwargs={text}"]))
    expected = {"named": False, "mode": "off", "a": False, "b": {"c": [True, False]}}
    for way in (
        keys,
        files.parse(
            files.dump(config_of("ppo", **{"env.kwargs": keys["env"]["kwargs"]}).model_dump())
        ),
    ):
        options = make_envs(takes_anything, 1, way["env"]["kwargs"]).envs[0].options
        assert options == expected | {"d": "no", "e": ["dk", "no"]}
        assert options["a"] is False and options["mode"] and options["e"][1]


@pytest.mark.parametrize(
    "value", [0.5, "no", "a: b", None, [1, 2], (3, 4), {"a": ["x"]}, Path("a/b"), "1e3", "C:\\new"]
)
def test_an_override_comes_back_as_it_was(value):
    assert files.parse_overrides([files.as_override("env.kwargs.x", value)]) == {
        "env.kwargs.x": value
    }


def test_an_object_among_the_options_is_refused_by_name():
    keys = {"algorithm": "a2c", "total_steps": 1, "env.kwargs": {"market": {"prices": object()}}}
    with pytest.raises(
        oarlock.InputError, match=r"env\.kwargs\.market\.prices is of the type object.*env="
    ):
        oarlock.train(keys, env=Cars)


@pytest.mark.parametrize(
    ("algorithm", "key", "difference"),
    [
        ("ppo", "vf_coef", "twice"),
        ("ppo", "batch_size", "a count"),
        ("ppo", "eval_freq", "all copies"),
        ("ppo", "save_freq", "all copies"),
        ("sac", "ent_coef", "tune_alpha"),
        ("mappo", "q_nstep", "not a count"),
        ("mappo", "standardise_rewards", "not the rewards"),
        ("maddpg", "standardise_returns", "does not have"),
    ],
)
def test_a_hint_says_where_our_key_means_something_else(algorithm, key, difference):
    assert difference in translation(key, list(key_names(config_class(algorithm))))


def test_a_word_for_no_is_a_flag_in_a_group_beside_text():
    words = files.parse("kwargs: {layers: [{use: no}, plain], countries: [dk, no]}")["kwargs"]
    assert with_words_as(bool, words) == {
        "layers": [{"use": False}, "plain"],
        "countries": ["dk", "no"],
    }
