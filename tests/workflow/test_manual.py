"""The manual's commands and snippets, run in each page's order at a small size."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer
from commands import succeed

import oarlock
from oarlock import cli
from oarlock.config import files
from oarlock.config.checking import check, config_class
from oarlock.config.composing import overridden
from oarlock.runs.sources import read_source
from oarlock.training.defaults import with_algorithm_and_length

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md")])}
SHORT = {"total_steps": 100, "checkpoint.every": 50, "eval.every": 0, "eval.episodes": 1}
FEWER = {"--seeds": "1", "--trials": "1", "--episodes": "2", "--steps": "400"}
# These are only parsed. They need other hosts, PARL's scripts, a display or a person; or JAX, which
# is slow to compile, and on which the tests of the shipped configs train.
ELSEWHERE = re.compile(
    r"^oarlock (cluster|run|play) |cluster\.(workers|address)|--show|-smax|-overcooked"
)
# These envs are not installed for the tests. Their configs are only checked.
OTHER_PACKAGES = re.compile(r"id: (MiniGrid-|sisl/)")
# The runs that a page takes for granted, by folder.
GIVEN = {
    "runs": {"runs/a": ["maddpg-tag"]},
    "policies": {
        "runs/a": ["ddpg-pendulum"],
        "runs/maddpg-tag": ["maddpg-tag"],
        "runs/iddpg-tag": ["maddpg-tag", "algorithm=iddpg"],
    },
}
# What each tutorial ends in.
TUTORIALS = {
    "env": "plates.gif",
    "env.zh-CN": "plates.gif",
    "game": "runs/ladder/ratings.csv",
    "log": "policy/agent.json",
    "study": "returns.png",
    "algorithm": "runs/mdqn/policy.safetensors",
}


def small_keys(config, keys):
    source = with_algorithm_and_length(overridden(read_source(config), keys))
    has_replay = (
        "warmup_steps" in config_class(source.keys["algorithm"], source.search).model_fields
    )
    return SHORT | {"warmup_steps": 50, "batch_size": 8} if has_replay else SHORT


def small(words):
    words = [FEWER.get(before, word) for before, word in zip(["", *words], words, strict=False)]
    words = [word.replace("=maddpg,matd3,", "=") for word in words]  # a process for each value
    if words[0] in ("train", "sweep"):
        varied = " ".join(words).replace("total_steps=", "")
        named = [word for word in words if re.fullmatch(r"(algorithm|env.id)=[\w.:-]+", word)]
        keys = small_keys(words[1], files.parse_overrides(named))
        words += [f"{key}={x}" for key, x in keys.items() if f"{key}=" not in varied]
    if words[0] == "sweep" and "--seeds" not in words:
        words += ["--seeds", "1"]
    if words[0] == "compare":
        words += ["--no-train"]
    if words[0] == "resume":
        words = [*words[:2], *["total_steps=150"] * len(words[2:])]
    return words + ["--seconds", "0.2"] * (words[0] in ("video", "check"))


def parse(words):
    command = typer.main.get_command(cli.app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context(command.name, words)


def shell(line):
    words = shlex.split(line, comments=True)[1:]
    if ELSEWHERE.search(line) or ("onnx" in words and sys.version_info >= (3, 13)):
        parse(words)
    else:
        succeed(*small(words))


@pytest.mark.parametrize(
    "page", sorted(PAGES.keys() - {"results", "architecture", "capabilities", "api"})
)
@pytest.mark.quick(
    "README", "env", "envs", "game*", "log", "algorithm*", "parl", "configs", "defaults"
)
def test_a_pages_commands_and_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "custom_algorithm.py", "sac.py")
    Path("my_env.py").write_text("import gymnasium\nmake = lambda: gymnasium.make('Pendulum-v1')\n")
    Path("nets.py").write_text(
        (ROOT / "tests" / "plain_models.py").read_text() + "\nMyModel = PlainModel\n"
    )
    for folder, words in GIVEN.get(page, {}).items():
        succeed(*small(["train", *words, "--out", folder]))
    train = oarlock.train

    def train_briefly(config, keys=None, **options):
        smaller = small_keys(config, keys) if isinstance(config, str) else {}
        return train(config, (keys or {}) | smaller, **options)

    monkeypatch.setattr(oarlock, "train", train_briefly)

    ran = 0
    for kind, block in re.findall(r"```(\w*)\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL):
        if kind == "sh":
            for line in re.findall(r"^oarlock .*", block, re.MULTILINE):
                shell(line)
        elif kind == "yaml" and "tasks:" in block:
            Path(block.split()[1]).write_text(block, encoding="utf-8")
        elif kind == "yaml" and re.search("algorithm:|extends:|# orders.yaml", block):
            name = re.match(r"(?:# (\S+))?", block)[1] or "unnamed.yaml"
            Path(name).write_text(block, encoding="utf-8")
            if OTHER_PACKAGES.search(block):
                check(files.parse(block))
            else:
                succeed(*small(["train", name]))
        elif kind == "python" and (name := re.match(r"# (\w+\.py)\n", block)):
            Path(name[1]).write_text(block, encoding="utf-8")
        elif kind == "python" and block.startswith(("import", "from")):  # the rest are excerpts
            if "onnxruntime" not in block or sys.version_info < (3, 13):
                exec(block, {})
        else:
            continue
        ran += 1
    assert ran
    if page in TUTORIALS:
        assert Path(TUTORIALS[page]).stat().st_size


@pytest.mark.parametrize("page", [page for page in PAGES if page.endswith(".zh-CN")])
def test_a_translation_has_only_the_code_of_its_original(page):
    def code(name):
        blocks = re.findall(r"```\w*\n(.*?)```", PAGES[name].read_text("utf-8"), re.DOTALL)
        return {*map(str.strip, re.sub(r' #.*|""".*"""', "", "".join(blocks)).splitlines())}

    translated = code(page)
    assert any(line.startswith("oarlock ") for line in translated)
    assert translated <= code(page.removesuffix(".zh-CN"))
