"""The command line and the example scripts, as a user runs them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import command, refusal
from resuming import as_a_stranger

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )


def oarlock(line, cwd):
    return python("-m", "oarlock", *line.split(), cwd=cwd)


def test_train_then_eval_from_a_folder_with_the_users_own_code(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    shutil.copy(ROOT / "tests" / "plain_models.py", project / "models.py")
    shutil.copy(ROOT / "tests" / "probe_envs.py", project / "envs.py")
    keys = "algorithm: ddpg\nenv.id: envs.py:Constant\nmodel: models:PlainModel\ntotal_steps: 1e3\n"
    (project / "mine.yaml").write_text(keys)

    trained = oarlock("train project/mine.yaml warmup_steps=990 --out run", tmp_path)
    assert trained.returncode == 0, trained.stderr
    assert "Score: 4.00" in trained.stdout
    progress = trained.stderr.partition("This run did not learn")[0]
    progress = re.sub(r"Compiling for this machine.*\n", "", progress)  # if the cache is cold
    assert all("steps/s" in line and "\x1b" not in line for line in progress.splitlines())

    with as_a_stranger():
        assert "models:PlainModel, envs.py:Constant" in refusal("eval", tmp_path / "run")
    score = json.loads(oarlock("eval run --episodes 3 --json", tmp_path).stdout)
    assert (score["return"], score["per_agent"], score["episodes"]) == (4, {"agent": 4}, 3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train maddpg-sprad", "Did you mean 'maddpg-spread'"),
        ("train maddpg-spread seed", "An override is KEY=VALUE"),
        ("train maddpg-spread env.kwargs.local_ration=0", "Did you mean 'local_ratio'"),
        ("eval nowhere", "There is no run folder at nowhere"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    result = command(*line.split())
    assert (result.status, result.out, len(result.errors.splitlines())) == (2, "", 1)
    assert message in result.errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "typed", "shown"),
    [
        ("--help", "", "train"),
        ("list", "", "maddpg-spread "),
        ("status .", "", "stopped"),
        ("", "sweep maddpg-spr", "maddpg-spread\nmaddpg-spread-paper\n"),
        ("", "train sac-pendulum tu", "tune_alpha=\n"),
    ],
)
def test_quick_commands_and_completion_import_nothing_heavy(
    tmp_path, monkeypatch, line, typed, shown
):
    (tmp_path / "run.json").touch()
    if typed:  # as bash asks
        monkeypatch.setenv("_OARLOCK_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", f"oarlock {typed}")
        monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    result = python("-X", "importtime", "-m", "oarlock", *line.split(), cwd=tmp_path)
    imported = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    assert shown in result.stdout
    assert "typer" in imported
    assert not imported & {"paddle", "numba", "gymnasium"}
    assert "numpy" not in imported or "=" in shown  # the recipes, which have the keys, need it


def test_doctor_passes_quietly():
    result = command("doctor")
    assert (result.status, result.errors) == (0, "")
    assert "agree with stock Paddle" in result.out


def example(line, cwd):
    script, *flags = line.split()
    result = python(ROOT / "examples" / script, *flags, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_the_ddpg_example(tmp_path):
    lines = example("ddpg_control.py --train_total_steps 1100 --test_every_steps 1e3", tmp_path)
    assert [line.split()[1] for line in lines] == ["1,000", "1,100"]
    assert lines[0].split()[-1] != lines[1].split()[-1]


@pytest.mark.slow
def test_the_maddpg_example_restores_what_it_saved(tmp_path):
    trained = example("maddpg_particles.py --max_episodes 500 --model_dir kept", tmp_path)
    restored = example("maddpg_particles.py --max_episodes 0 --model_dir kept --restore", tmp_path)
    assert trained[0].split()[:2] == ["episode", "500"]
    assert restored[0].split()[2:] == trained[0].split()[2:]


@pytest.mark.parametrize(
    ("task", "steps", "plot"), [("pursuit", 2100, "chase.png"), ("tennis", 10_400, "scores.png")]
)
@pytest.mark.slow
def test_the_example_tasks_checkpoint_and_plot(tmp_path, task, steps, plot):
    example(f"train_{task}.py --total_steps {steps} --out run", tmp_path)
    assert (tmp_path / "run" / plot).read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "run" / "checkpoints" / f"step-{steps:012d}").is_dir()


@pytest.mark.slow
def test_the_atari_example(tmp_path):
    (line,) = example("a2c_atari.py --max_sample_steps 320", tmp_path)
    assert line.split()[:3] == ["step", "320", "loss"]
    assert abs(float(line.split()[3])) < 1e4
