"""``oarlock check`` on envs whose faults are known."""

import re

import pytest
from commands import refusal, succeed
from resuming import TESTS

from oarlock.cli import env_check

ENVS = TESTS / "process_envs.py"


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(env_check, "ENOUGH_STEPS", 300)
    monkeypatch.setattr(env_check, "ENOUGH_EPISODES", 10)


def check(*arguments):
    parts = re.findall(r"^(\S.{12})(.*(?:\n .*)*)", succeed("check", *arguments), re.MULTILINE)
    return {label.strip(): " ".join(text.split()) for label, text in parts}


def test_a_sound_env():
    found = check(f"{ENVS}:Walk")
    assert found["Agents"] == "agent: observation Box(-99, 99, (2,), float32), action Discrete(3)"
    assert found["Repeats"].startswith("yes, from its seed")
    assert found["Problems"] == "none found"
    assert float(found["Random play"].split()[0]) == pytest.approx(4.5 / 3, abs=0.3)
    assert "Start with dqn. not crossq" in found["Algorithms"]


def test_a_configs_team():
    found = check("maddpg-spread", "env.kwargs.N=5")
    assert found["Agents"].startswith("agent_0 to agent_4 (5): ")
    assert "episodes of 25 steps" in found["Random play"]
    able, refused = found["Algorithms"].split("Start with mappo.")
    assert "matd3" in able
    assert "ppo" in refused


@pytest.mark.parametrize(
    ("arguments", "label", "words"),
    [
        ("Walk env.kwargs.dice=global", "Repeats", "only with `random` and `np.random` seeded"),
        ("Walk env.kwargs.dice=unseeded", "Repeats", "no: the same seed and actions differ at re"),
        ("Walk env.kwargs.dice=carried", "Repeats", "depends on those before it"),
        ("Walk env.kwargs.length=6", "Problems", "set env.time_limit=6."),
        ("Walk env.kwargs.length=6 env.time_limit=6", "Problems", "none found"),
        ("Walk env.kwargs.length=99 --seconds 0", "Random play", "no episode ended"),
        ("Walk env.kwargs.fate=slow --seconds 0", "Speed", "env.processes"),
        ("Shared", "Problems", "all copies share Shared.place"),
    ],
)
def test_it_finds(arguments, label, words):
    name, *rest = arguments.split()
    assert words in check(f"{ENVS}:{name}", *rest)[label]


def test_what_training_would_refuse_it_refuses():
    assert "holds nan" in refusal("check", f"{ENVS}:Walk", "env.kwargs.fate=nan")
    assert "CartPole-v1" in refusal("check", "CartPol-v1")
