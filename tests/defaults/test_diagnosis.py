"""A run that did not learn says so, and why."""

import numpy as np
import pytest
from commands import succeed

import oarlock
from oarlock.errors import readable
from oarlock.runs.diagnosis import diagnosis

KEYS = {"entropy_bonus", "learning_rate"}
NOISE = np.tile([1.0, -1.0], 10)


def lines_of(score=0.0, error=1.0, **series):
    series = {"return": NOISE, "entropy": np.ones(20), "value_loss": np.ones(20)} | series
    lines = [{f"train/{name}": x[i] for name, x in series.items() if len(x)} for i in range(20)]
    last = {"eval/return": score, "eval/random_return": 0.0, "eval/gain_standard_error": error}
    return [*lines[:-1], lines[-1] | last | {"updates": 9, "episodes": len(series["return"])}]


@pytest.mark.parametrize(
    ("lines", "hint"),
    [
        (lines_of(), "show no cause"),
        (lines_of(**{"return": np.zeros(20)}), "No reward was ever seen"),
        (lines_of(**{"return": []}), "No training episode ended"),
        (lines_of(**{"return": np.arange(20) + NOISE}), "still rising"),
        (lines_of(entropy=np.linspace(1, 0.01, 20)), "entropy is gone"),
        (lines_of(value_loss=2.0 ** np.arange(20)), "diverging"),
        (lines_of(score=1.5), "Raise eval.episodes"),
    ],
)
def test_each_symptom_gets_its_own_hint(lines, hint):
    verdict, only_hint = diagnosis(lines, KEYS).split("\n")
    assert "cannot be told apart from random play's" in verdict
    assert hint in only_hint


def test_a_clear_gain_needs_no_word_and_a_clear_loss_is_named():
    assert diagnosis(lines_of(score=2.1), KEYS) is None
    assert "-2.10 is below random play's 0.00" in diagnosis(lines_of(score=-2.1), KEYS)


def test_a_run_that_never_met_its_goal_says_so(tmp_path, capsys):
    keys = {"algorithm": "a2c", "total_steps": 512, "eval.episodes": 2}
    run = oarlock.train("MountainCar-v0", keys, out=tmp_path / "run")
    assert run.metrics[-1]["eval/random_return"] == -200
    assert "This run did not learn" in (said := capsys.readouterr().err)
    assert "training always scored -200.00" in said


def test_the_command_shows_random_play_beside_the_score(tmp_path):
    keys = "algorithm=a2c", "total_steps=16", "eval.episodes=200", "eval.sample=false"
    said = succeed("train", "CartPole-v1", *keys, "--out", tmp_path / "run")
    random = float(said.partition("Random play: ")[2].split()[0])
    assert 19 < random < 26  # a pole stays up for about 22 random pushes


def test_small_scores_do_not_print_as_zero():
    assert [*map(readable, (0, 5.4e-5, -0.004, 1234.567))] == [
        "0.00",
        "5.4e-05",
        "-0.004",
        "1234.57",
    ]
