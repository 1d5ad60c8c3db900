"""No stranger's code runs, and no secret or private file leaves the machine."""

import importlib.machinery
import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
from commands import command, refusal, succeed

import oarlock
from oarlock.cluster.user_files import UserFiles
from oarlock.config import files
from oarlock.envs.make import names_outside_code
from oarlock.runs import checkpoints, storage
from oarlock.secrets import is_secret
from oarlock.state import Stateful

TINY = {"algorithm": "a2c", "total_steps": 16, "hidden": [2], "compile": False}
TINY |= {"eval": {"episodes": 1, "max_steps": 2, "sample": False}}
CODE = """
import gymnasium
from oarlock.recipes.a2c import A2CConfig

open("marker", "w").close()
class Mine(A2CConfig): ...
def make(**options): return gymnasium.make("CartPole-v1")
"""


def train(out="run", **keys):
    return oarlock.train(TINY | {"env.id": "CartPole-v1"}, keys, out=out, progress=False).path


def edit_config(run, changes):
    path = run / "config.yaml"
    path.write_text(files.dump(files.merge(files.read(path), changes)))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: False)


def as_received():
    """Forgets who trained the runs, and edits the code, so that importing it would run it again."""
    shutil.rmtree(Path.home() / ".oarlock")
    Path("theirs.py").write_text(CODE + "\n")
    Path("marker").unlink()


@pytest.mark.parametrize("key", ["algorithm", "env.id"])
def test_one_rule_covers_every_command(key):
    Path("theirs.py").write_text(CODE)
    train(**{key: "theirs.py:Mine" if key == "algorithm" else "theirs.py:make"})
    moved = Path("run").rename("moved")
    succeed("eval", moved), succeed("resume", moved, "total_steps=32"), succeed("eval", moved)

    as_received()
    Path("child.yaml").write_text("extends: moved/config.yaml")
    commands = ["eval moved", "resume moved", "video moved --out a.gif", "tournament moved"]
    commands += ["train moved/config.yaml", "train child.yaml", "check child.yaml"]
    commands += ["sweep child.yaml", "compare child.yaml"]
    if key == "algorithm":
        commands += ["config child.yaml", "schema child.yaml", "export moved --out policy"]
    for line in commands:
        assert "oarlock trust moved" in refusal(*line.split()), line
    for call in (oarlock.resume, oarlock.evaluate):
        with pytest.raises(oarlock.InputError, match="trust=True"):
            call(moved)
    succeed("status", moved), succeed("plot", moved)
    assert not Path("marker").exists()

    succeed("eval", moved, "--trust")
    assert command("eval", moved).status == 2
    succeed("trust", moved), succeed("eval", moved)


def test_an_own_run_that_comes_back_changed_is_a_strangers():
    Path("theirs.py").write_text(CODE)
    Path("other.py").write_text(CODE.replace("marker", "other"))
    run = train(**{"env.id": "theirs.py:make"})
    edit_config(run, {"total_steps": 32})
    succeed("eval", run)
    edit_config(run, {"env.id": "other.py:make"})
    assert "other.py:make" in refusal("eval", run)
    assert not Path("other").exists()


@pytest.mark.parametrize(
    "keys", [{"wandb.project": "theirs"}, {"cluster": {"workers": 1, "address": "127.0.0.1:1"}}]
)
def test_a_received_runs_destinations_are_not_obeyed(keys):
    run = train()
    edit_config(run, keys)
    for words in (["resume", run], ["train", run / "config.yaml"]):
        assert f"would use {next(iter(keys))}" in refusal(*words)
    succeed("resume", run, "wandb=null", "cluster=null")


def test_a_checkpoint_cannot_name_another_algorithm():
    Path("theirs.py").write_text(CODE)
    run = train()
    path = [*checkpoints.stored(run / "checkpoints").values()][-1]
    state = storage.read_state(path)
    storage.write_state(path, state | {"config": state["config"].replace("a2c", "theirs.py:Mine")})
    assert "algorithm cannot change" in refusal("resume", run)
    assert not Path("marker").exists()


def test_a_checkpoint_cannot_call_a_class_of_its_choice(caplog):
    kind = {"is": "plain", "class": "FileIO", "module": "_io"}
    Path("a").touch()
    part = Stateful()
    part.load_state_dict({"x": "a", "$types": {"x": kind}})
    assert not vars(part) and "there is no such class" in caplog.text


def test_a_runs_folders_cannot_stand_in_for_a_library():
    run = train(**{"env": {"id": "ALE/Pong-v5", "kwargs": {"obs_type": "ram"}}})
    for folder in (run, Path()):
        (folder / "ale_py.py").write_text(CODE)
    about = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(about | {"code_folders": [str(run.resolve())]}))
    succeed("eval", run)
    assert not Path("marker").exists()


def test_only_envs_pass_for_our_own_code():
    assert not names_outside_code("oarlock.envs.probes:Reward")
    assert names_outside_code("oarlock.envs.grids:Path")


def test_secrets_stay_on_the_machine(monkeypatch):
    wandb = mock.MagicMock(__spec__=importlib.machinery.ModuleSpec("wandb", None))
    wandb.init.return_value.resumed = False
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    Path("theirs.py").write_text(CODE)
    options = {"apiToken": "hush", "db": {"login": ["hush"]}, "pin": 271828, "gravity": 9.5}
    run = train(env={"id": "theirs.py:make", "kwargs": options}, wandb={"project": "p"})
    sent = wandb.init.call_args.kwargs["config"]
    assert "hush" not in repr(sent) and "271828" not in repr(sent)
    assert (sent["env"]["kwargs"]["gravity"], sent["algorithm"]) == (9.5, "a2c")
    assert wandb.Settings.call_args.kwargs["x_disable_meta"]  # it holds the command line
    if os.name == "posix":
        assert not any(path.stat().st_mode & 0o077 for path in (run, run / "config.yaml"))


def test_a_cluster_gets_code_and_the_data_that_is_named():
    private = ["keys/deploy.pem", "diary", ".aws/credentials", "game/notes.txt", "login.json"]
    wanted = ["game/__init__.py", "game/rules.py", "helper.py", "prices.csv", "levels/one.txt"]
    for name in private + wanted:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("")
    Path("game/rules.py").write_text(f"import helper\nNAMES = {[*private, 'keys']}")
    options = {"control": "keys", "out": "./keys", "mode": "diary", "table": "prices.csv"}
    options |= {"profile": ".aws/credentials", "credentials": "login.json"}
    sent = UserFiles(["game/rules.py"], options, ["levels"], [Path.cwd()]).paths
    assert {x.relative_to(Path.cwd()).as_posix() for x in sent if x.is_file()} == set(wanted)


@pytest.mark.parametrize(
    ("key", "value", "hidden"),
    [
        *(
            (key, "x", True)
            for key in ("token_file", "ssh_key_path", "private_key_file", "db_pass")
        ),
        *((key, "x", True) for key in ("auth_file", "api_keys", "tokens", "accesstoken")),
        ("dsn", "host=h password=hunter2", True),
        ("header", "Bearer abcdefgh123", True),
        *((key, "x", False) for key in ("keys", "key_door", "passengers", "token_count", "map")),
    ],
)
def test_what_counts_as_a_secret(key, value, hidden):
    assert is_secret(f"env.kwargs.{key}", value) == hidden
