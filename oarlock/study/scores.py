"""Final scores on held-out episodes of the original env. Each is computed once and cached."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from oarlock.config import Config, files
from oarlock.envs.atari import is_atari
from oarlock.envs.mpe import mpe_modules, scenario_name
from oarlock.envs.registry import in_pettingzoo, registered
from oarlock.runs import own_code, storage
from oarlock.runs.opponents import find_opponents
from oarlock.runs.run import Run
from oarlock.runs.scoring import score_of, scoring_envs
from oarlock.sampling.evaluation import play
from oarlock.sampling.joint_policy import at_random, together

FILE = "score.json"


def stored_score(run: Run, episodes: int) -> dict[str, Any] | None:
    """The cached score. None if there is none for this episode count and the run's last step."""
    return _kept(run.path / FILE, _terms(run, episodes))


def score_run(run: Run, episodes: int) -> None:
    """Scores a run of the user's own study, so its code is trusted. Its seed picks the episodes."""
    from oarlock.policies import scoring

    keys = files.read(run.path / "config.yaml")
    result = scoring.evaluate(run, episodes, seed=keys["seed"], device=keys["device"], trust=True)
    result["package"] = package_of(keys["env"]["id"])
    storage.write_json(run.path / FILE, result | {"terms": _terms(run, episodes)})


def random_score(
    config: Config, search: Sequence[Path], seed: int, episodes: int, path: Path
) -> dict[str, Any]:
    """Random play by the agents that learn, on the episodes that this seed's runs are scored on."""
    played = config.env.model_dump(include={"id", "kwargs", "wrappers", "time_limit"})
    played |= {"fixed": config.fixed} if config.fixed else {}
    played |= {"eval": config.eval.kwargs} if config.eval.kwargs else {}
    played |= config.env.model_dump(include={"schedule"}) if config.env.schedule else {}
    played |= own_code.digests(config, search)
    terms = [
        episodes,
        config.eval.max_steps,
        hashlib.sha256(files.dump(played).encode()).hexdigest(),
    ]
    if (result := _kept(path, terms)) is None:
        result = play_at_random(config, search, seed, episodes)
        storage.write_json(path, result | {"terms": terms})
    return result


def play_at_random(
    config: Config, search: Sequence[Path], seed: int, episodes: int
) -> dict[str, Any]:
    with closing(scoring_envs(config, episodes, search)) as envs:
        team, rng = envs.team, np.random.default_rng([seed, 1])
        fixed = find_opponents(config, envs, search).parts(rng)
        act = together(team, [(np.ones(len(team), bool), at_random(team, seed)), *fixed])
        return score_of(play(act, envs, episodes, seed, config.eval.max_steps), config)


def package_of(env_id: str) -> str:
    """The installed packages behind an env that has been made, with their versions; or nothing."""
    source, _, name = env_id.rpartition(":")
    modules = [] if source.endswith(".py") else [source]
    if is_atari(env_id):
        modules = ["ale_py"]
    elif known := registered(name):
        entry = gymnasium.registry[known].entry_point
        path = entry if isinstance(entry, str) else getattr(entry, "__module__", "")
        modules = [path, *["mujoco"] * ("mujoco" in path), *["Box2D"] * ("box2d" in path)]
    elif not source and scenario_name(name) in mpe_modules():
        modules = ["mpe2"]
    elif not source and in_pettingzoo(name):
        modules = ["pettingzoo"]
    owners = metadata.packages_distributions()
    found = [each for path in modules for each in owners.get(re.split("[.:]", path)[0], [])]
    return ", ".join(f"{each} {metadata.version(each)}" for each in dict.fromkeys(found))


def _terms(run: Run, episodes: int) -> list[Any]:
    return [episodes, run.metrics[-1]["step"]]


def _kept(path: Path, terms: list[Any]) -> dict[str, Any] | None:
    try:
        result = storage.read_json(path)
    except storage.DamagedError:  # or missing: either way, compute it again
        return None
    return result if result.get("terms") == terms else None
