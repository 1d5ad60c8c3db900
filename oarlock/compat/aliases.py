"""Makes ``import gym`` load Gymnasium with gym 0.26 behaviour, and ``MAenv`` use mpe2."""

import importlib
import sys
from collections.abc import Sequence
from functools import cache, wraps
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from oarlock.bridge import removed
from oarlock.bridge.patches import PATCHES, Patch

GYM_VERSION = "0.26.2"  # the last gym, whose reset and step are Gymnasium's


@cache
def install() -> None:
    removed.install()
    sys.meta_path.insert(0, _GymFinder())
    PATCHES["parl.env.multiagent_env"] = Patch({"pettingzoo.mpe": _old_scenarios})


def _old_scenarios() -> object:
    from oarlock.compat.particles import OldScenarios

    return OldScenarios()


class _GymFinder:
    """``gym.x`` is the very module ``gymnasium.x``, so that their classes are the same."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "gym" or not find_spec(_modern(name)):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        real = importlib.import_module(_modern(module.__name__))
        if module.__name__ != "gym":
            sys.modules[module.__name__] = real
            return
        _restore_old_ways()
        vars(module).update({k: v for k, v in vars(real).items() if not k.startswith("_")})
        vars(module)["__version__"] = GYM_VERSION


def _modern(name: str) -> str:
    return "gymnasium" + name.removeprefix("gym")


@cache
def _restore_old_ways() -> None:
    import gymnasium

    if find_spec("ale_py"):
        importlib.import_module("ale_py")  # registers the Atari ids, as gym did automatically

    def forward(wrapper: Any, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(f"{type(wrapper).__name__} has no attribute {name!r}")
        return getattr(wrapper.env, name)

    def reset(wrapper: Any, **kwargs: Any) -> Any:
        """Passes on only what it was given: an old wrapper's ``reset`` may take nothing."""
        return wrapper.env.reset(**kwargs)

    make_discrete = gymnasium.spaces.Discrete.__init__

    @wraps(make_discrete)
    def with_plain_size(space: Any, *args: Any, **kwargs: Any) -> None:
        make_discrete(space, *args, **kwargs)
        space.n = int(space.n)  # Paddle refuses a NumPy integer in places

    for owner, name, method in (
        (gymnasium.Wrapper, "__getattr__", forward),
        (gymnasium.Wrapper, "reset", reset),
        (gymnasium.spaces.Discrete, "__init__", with_plain_size),
    ):
        setattr(owner, name, method)
