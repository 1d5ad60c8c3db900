"""How two configs differ, and which keys a resumed run may change."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from oarlock.config.schema import Config
from oarlock.envs.atari import atari_names, is_atari
from oarlock.envs.mpe import scenario_name
from oarlock.errors import InputError

COMPUTING = ("device", "threads", "kernels", "compile")
_WATCHING = ("eval", "log", "checkpoint", "wandb")
_SCORING = ("eval.max_steps", "eval.sample", "eval.kwargs", "eval.stop_at")
_ENV_RUNNING = ("env.processes", "env.single_instance")


def is_bookkeeping(key: str) -> bool:
    """Whether a dotted key only affects how a run is computed or monitored, not its score."""
    key = key.lower()
    in_group = key.partition(".")[0] in COMPUTING + _WATCHING
    return key in _ENV_RUNNING or (in_group and not key.startswith(_SCORING))


def env_difference(one: Any, other: Any) -> str | None:
    """Describes how two ``env`` sections differ, ignoring the folder of an env's file."""
    tasks = [_task(one), _task(other)]
    if _meaning(tasks[0]["id"]) == _meaning(tasks[1]["id"]):
        tasks[1]["id"] = tasks[0]["id"]
    found = [
        f"env.{key} is {' against '.join('unset' if v is None else repr(v) for v in values)}"
        for key, *values in differences(tasks[0], tasks[1])
    ]
    return "; ".join(found) or None


def _task(env: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that decide what is played and scored, with defaults for those that a run lacks."""
    wrappers = [
        each | {"id": _meaning(str(each.get("id")))} if isinstance(each, dict) else each
        for each in env.get("wrappers") or []
    ]
    return {
        "id": str(env.get("id")),
        "kwargs": env.get("kwargs") or {},
        "wrappers": wrappers,
        "time_limit": env.get("time_limit"),
    }


def _meaning(env_id: str) -> object:
    """A canonical form of the id, equal for all aliases of an env."""
    if ":" in env_id:
        return re.sub(r".*[/\\](?=.*\.py:)", "", env_id)
    return atari_names()[env_id] if is_atari(env_id) else scenario_name(env_id)


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted keys at which two trees of keys differ, with both values."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in {**old, **new}:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key, old, new


def check_changes(saved: Config, wanted: Config, step: int) -> None:
    allowed = [key for base in type(saved).__mro__ for key in vars(base).get("may_change", ())]
    for key, old, new in differences(saved.model_dump(), wanted.model_dump()):
        if key.startswith("eval.kwargs"):
            raise InputError(
                f"{key} cannot change in the middle of a run: its best policy was chosen by it. "
                "To score the run with other options, use oarlock eval --env."
            )
        if not any(f"{key}.".startswith(f"{each}.") for each in allowed):
            raise InputError(
                f"{key} cannot change in the middle of a run (it is {old!r}, not {new!r}). These "
                f"can: {', '.join(sorted(allowed))}. A new run can start from this one's policy "
                "with init.policy."
            )
    if saved.total_steps != wanted.total_steps < step:
        raise InputError(
            f"total_steps={wanted.total_steps} is below the run's current step, {step:,}."
        )
