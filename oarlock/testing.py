"""The checks that the built-in algorithms pass, for an algorithm of your own.

Each takes a config's keys without an env, such as ``{"algorithm": "sac.py:SACConfig"}``, trains on
a tiny env, and raises AssertionError with the likely cause. They judge by behaviour alone.
"""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import oarlock
from oarlock.compiler.method import NOT_COMPILED
from oarlock.config import files
from oarlock.envs.probes import agreement
from oarlock.runs import checkpoints, storage

__all__ = [
    "check_action_choice",
    "check_compiled",
    "check_discount",
    "check_independence",
    "check_resume",
    "check_reward",
    "check_time_limits",
]

Keys = Mapping[str, Any]
STEPS = 3000  # unless the keys have total_steps


def check_reward(keys: Keys, *, discrete: bool = False) -> None:
    """It comes to prefer the action that pays more."""
    policy = _trained(keys, "Reward", discrete)
    _require(_yes(policy.predict(0)), "It prefers the action that pays less. Is a sign wrong?")


def check_action_choice(keys: Keys, *, discrete: bool = False) -> None:
    """Its action depends on the observation."""
    policy = _trained(keys, "Choice", discrete)
    right = [_yes(policy.predict(state)) for state in (0, 1)] == [False, True]
    _require(right, "It does not suit its action to the observation. Are rows mixed up?")


def check_discount(keys: Keys, *, discrete: bool = False) -> None:
    """It waits a step for twice the reward with ``gamma`` 0.9, and does not with 0.1."""
    for gamma, message in ((0.9, "does not wait"), (0.1, "waits")):
        waits = _yes(_trained({**keys, "gamma": gamma}, "Patience", discrete).predict(0))
        _require(waits == (gamma > 0.5), f"With gamma={gamma} it {message} for twice the reward.")


def check_time_limits(keys: Keys, *, discrete: bool = False) -> None:
    """It counts what would follow a time limit, and nothing after termination."""
    policy = _trained({**keys, "gamma": 0.8}, "TimeLimit", discrete)
    message = "It should bootstrap from the last observation at a time limit, and only there."
    _require(_yes(policy.predict(0)), message)


def check_independence(keys: Keys, *, discrete: bool = False) -> None:
    """For a team: each agent serves its own reward."""
    actions = _trained(keys, "Rivals", discrete).predict({"left": 0, "right": 0})
    _require(all(map(_yes, actions.values())), "An agent is moved by another's reward.")


def check_resume(keys: Keys, *, discrete: bool = False) -> None:
    """A run that is stopped and resumed ends with the weights and metrics of one that was not."""
    config = _config(keys, "Patience", discrete)

    def stop_late(report: oarlock.Report) -> None:
        if report.step >= 0.7 * float(config["total_steps"]):
            report.stop()

    def outcome(run: oarlock.Run) -> tuple[Any, ...]:
        lines = [{k: v for k, v in line.items() if k.startswith("train/")} for line in run.metrics]
        return lines, (run.path / "policy.safetensors").read_bytes()

    with tempfile.TemporaryDirectory() as folder:
        whole = oarlock.train(config, out=Path(folder, "whole"), progress=False)
        cut = oarlock.train(config, out=Path(folder, "cut"), progress=False, callbacks=[stop_late])
        tested = cut.metrics[-1]["updates"] and cut.metrics[-1]["step"] < whole.metrics[-1]["step"]
        _require(tested, "The run was not stopped between two updates. Raise total_steps.")
        _require(
            outcome(oarlock.resume(cut, progress=False)) == outcome(whole),
            "The resumed run went another way. Is something that changes listed in `not_saved`, "
            "kept outside the agent and the learner, or drawn from an unseeded generator?",
        )


def check_compiled(keys: Keys, *, discrete: bool = False) -> None:
    """With ``compile: true`` nothing falls back, and the first updates are eager Paddle's."""
    config = files.merge(_config(keys, "Patience", discrete), {"device": "cpu", "log.every": 1})
    heard: list[logging.LogRecord] = []

    def movement(mode: bool) -> dict[str, np.ndarray]:
        def stop_early(report: oarlock.Report) -> None:
            if report.metrics["updates"] >= 10:
                report.stop()

        with tempfile.TemporaryDirectory() as folder:
            run = oarlock.train(
                config, {"compile": mode}, out=folder, progress=False, callbacks=[stop_early]
            )
            steps = list(checkpoints.stored(run.path / "checkpoints").values())
            first, last = (storage.read_state(steps[at])["agent"]["alg"]["model"] for at in (0, -1))
        return {name: 1.0 * x - first[name] for name, x in last.items()}

    def hear(record: logging.LogRecord) -> bool:
        heard.extend([record] * (record.msg is NOT_COMPILED))
        return True

    logging.getLogger("oarlock").addFilter(hear)
    try:
        compiled, eager = movement(True), movement(False)
    finally:
        logging.getLogger("oarlock").removeFilter(hear)
    _require(not heard, " ".join(record.getMessage() for record in heard))
    _require(any(x.any() for x in eager.values()), "No weight moved. Raise total_steps.")
    for name, step in eager.items():
        alike = np.linalg.norm(compiled[name] - step) <= 0.02 * np.linalg.norm(step) + 1e-6
        _require(
            alike, f"Compiled, {name} moves otherwise than on eager Paddle. Set compile=false."
        )


def _config(keys: Keys, probe: str, discrete: bool) -> dict[str, Any]:
    env = {"id": f"oarlock.envs.probes:{probe}", "kwargs": {"discrete": discrete}}
    quiet = {"total_steps": STEPS, "eval.every": 0, "eval.episodes": 1, "checkpoint.every": 0}
    return files.merge(files.merge(files.merge({}, quiet), keys), {"env": env})


def _trained(keys: Keys, probe: str, discrete: bool) -> "oarlock.Policy":
    with tempfile.TemporaryDirectory() as folder:
        config = _config(keys, probe, discrete)
        run = oarlock.train(config, {"log.every": 0}, out=folder, progress=False)
        return oarlock.load(run, sample=False, trust=True)


def _yes(action: Any) -> bool:
    return agreement(action) > 0.5


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)
