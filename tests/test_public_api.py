"""What has been public stays. To pin what is new, run this file: it only ever appends.

A line of public_api.txt is a name and its arguments, between tabs. One that starts with * is given
by name. The names of metrics and of `eval --json` are pinned in test_released_runs.py.
"""

import functools
import inspect
import itertools
import pkgutil
import typing
import zlib
from pathlib import Path

import numpy as np
import pydantic
import pytest
import typer

import oarlock
from oarlock import cli
from oarlock.config import files
from oarlock.config.checking import ALGORITHMS, check

PINS = Path(__file__).with_name("public_api.txt")
RELEASED = {"0.1.0": (925, 1622776580)}  # the line that each release ends at, and a CRC-32
MODULES = "agents algorithms config envs models optim replay sampling schedules state testing"
HANDED_OUT = ("Policy", "Report", "Losses")  # only Oarlock makes these


def python_names():
    for module in (oarlock, *(getattr(oarlock, name) for name in MODULES.split())):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            for base in thing.__mro__ if inspect.isclass(thing) else ():
                if base.__module__.startswith("oarlock"):
                    keys = [*vars(base), *getattr(base, "__dataclass_fields__", ())]
                    yield from (f"{path}.{key}" for key in keys if is_public(key))
                    if "__init__" in keys and name not in HANDED_OUT:
                        yield f"{path}.__init__"


def is_public(key):
    return key == "__call__" or not key.startswith(("_", "model_"))  # model_config is pydantic's


def describe(path):
    """The arguments of a function, the fields of a named tuple, or nothing. None if it is gone."""
    owner, _, key = path.rpartition(".")
    owner = pkgutil.resolve_name(owner)
    if not hasattr(owner, key):
        return [] if key in getattr(owner, "__dataclass_fields__", ()) else None
    thing = getattr(owner, key)
    if inspect.isclass(thing):  # people unpack named tuples, so their length is pinned too
        return [f"({', '.join(thing._fields)})"] if hasattr(thing, "_fields") else []
    if not callable(thing) or typing.get_origin(thing):
        return []
    parameters = inspect.signature(thing).parameters.values()
    return [argument(each) for each in parameters if each.name != "self"]


def argument(parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return f"*({parameter.kind.description})="
    default = getattr(parameter.default, "__name__", None) or repr(parameter.default)
    text = "*" * (parameter.kind == parameter.KEYWORD_ONLY) + parameter.name
    return text if parameter.default is parameter.empty else f"{text}={default}"


def commands(command, path="oarlock"):
    words = []
    for each in (each for each in command.params if not each.hidden):
        default = "" if each.required else f"={each.default}"
        if each.param_type_name == "argument":
            words.append(each.name + "..." * (each.nargs < 0) + default)
        else:
            words += [f"*{flag}{'' if each.is_flag else ' VALUE'}{default}" for flag in each.opts]
    yield f"command {path}", words
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def defaults(section, prefix=""):
    for name, value in section:
        if isinstance(value, pydantic.BaseModel):
            yield from defaults(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


@functools.cache
def other_names():
    found = dict(commands(typer.main.get_command(cli.app)))
    for name in ALGORITHMS:
        config = check({"algorithm": name, "env": {"id": "CartPole-v1"}, "total_steps": 1})
        found |= {f"key {name} {key}": [f"*default={value!r}"] for key, value in defaults(config)}
        free = [key for base in type(config).__mro__ for key in vars(base).get("may_change", ())]
        for key, _ in defaults(config):
            if any(f"{key}.".startswith(f"{each}.") for each in free):
                found[f"key {name} {key}"].append("*resume=may change it")
    return found | {f"config {name}": [] for name in files.shipped()}


def current(name):
    return other_names().get(name) if " " in name else describe(name)


def pinned():
    return [line.split("\t") for line in PINS.read_text(encoding="utf-8").splitlines()]


def still_works(before, now):
    """Whether each call that fitted ``before`` means the same with the arguments ``now``."""
    if now is None:
        return False
    order = [[a.partition("=")[0] for a in each if a[0] != "*"] for each in (before, now)]
    old, new = ({a.lstrip("*").partition("=")[0]: a.partition("=")[1:] for a in each}
                for each in (before, now))  # fmt: skip
    return (
        order[1][: len(order[0])] == order[0]
        and all(name in new and old[name] in (new[name], ("", "")) for name in old)
        and all(new[name][0] for name in new.keys() - old.keys())
    )


def test_nothing_public_has_gone_moved_or_changed_its_default():
    broken = [(n, was, current(n)) for n, *was in pinned() if not still_works(was, current(n))]
    assert not broken, "\n".join(map(str, broken))


@pytest.mark.parametrize("release", RELEASED)
def test_a_releases_pins_are_as_it_wrote_them(release):
    count, checksum = RELEASED[release]
    assert zlib.crc32(str(pinned()[:count]).encode()) == checksum


def test_a_break_is_told_from_an_addition():
    before = ["run", "seed=0", "*best=False"]
    for fine in ("run seed=0 more=1 *best=False *also=2", "run=None seed=0 best=False"):
        assert still_works(before, fine.split())
    for broken in (
        *("path seed=0 *best=False", "run seed=1 *best=False", "run seed *best=False"),
        *("run more=1 seed=0 *best=False", "run seed=0", "run seed=0 *best=False *more"),
        "run *seed=0 *best=False",
    ):
        assert not still_works(before, broken.split())


def test_each_public_module_is_an_attribute_before_it_is_imported():
    names = [oarlock.__getattr__(name).__name__ for name in MODULES.split()]
    assert names == [f"oarlock.{name}" for name in MODULES.split()]


def test_an_own_learner_and_agent_get_what_the_manual_promises(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).with_name("released_runs"))
    keys = {"algorithm": "released_parts.py:Keys", "env.id": "Pendulum-v1", "env.copies": 2}
    keys |= {"total_steps": "24", "eval.max_steps": 2, "log.every": 12, "eval.episodes": 1}
    run = oarlock.train(keys, {"rate": {"start": 1, "end": 0}}, out=tmp_path / "a", progress=False)
    assert [line["updates"] for line in run.metrics] == [2, 4]
    assert run.metrics[-1]["train/noted"] == np.mean([12, 18])
    assert run.metrics[-1]["train/rate"] == np.mean([0.25, 0])
    last = oarlock.resume(run, {"total_steps": 30, "rate": 0.5}, progress=False).metrics[-1]
    assert (last["train/rate"], last["train/seen"]) == (0.5, 30)

    run = oarlock.train(keys, {"prioritised": True}, out=tmp_path / "b", progress=False)
    assert run.metrics[-1]["train/weighted"] == 1


if __name__ == "__main__":
    known = pinned()
    names = dict.fromkeys(itertools.chain(python_names(), other_names()))
    lines = ["\t".join(line) for name in names if (line := [name, *current(name)]) not in known]
    with PINS.open("a", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
    print(*lines, f"{len(lines)} lines added.", sep="\n")
