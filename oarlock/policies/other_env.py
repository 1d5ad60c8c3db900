"""Plays a stored run with other env options, such as a different team size."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.backend import device
from oarlock.config import Config, files
from oarlock.config.building_envs import build_envs, is_env_object
from oarlock.config.fixed import entries, is_frozen
from oarlock.config.stored_arrays import with_arrays_stored
from oarlock.envs.sides import matching
from oarlock.errors import InputError
from oarlock.runs import storage
from oarlock.runs.acting import PolicyNotes
from oarlock.runs.best import BestPolicies
from oarlock.runs.opponents import Opponents, require_fit, stored_opponents, unstacked_codec
from oarlock.runs.run import Run, code_folders, read_learners
from oarlock.sampling.global_seed import global_seed
from oarlock.training.transfer import for_another_team


@contextmanager
def with_env_kwargs(
    run: Run, config: Config, kwargs: Mapping[str, Any] | None
) -> Iterator[tuple[Run, Config]]:
    """A temporary run, as if trained with these options too. It makes the env once."""
    if not kwargs:
        yield run, config
        return
    if not isinstance(kwargs, Mapping) or is_env_object(config.env._given):
        raise InputError("env_kwargs is a dict of options, for an env that is made by Oarlock.")
    given = with_arrays_stored({"env.kwargs": dict(kwargs), "eval.kwargs": dict(kwargs)})
    keys = files.merge(config.model_dump(), given)
    changed = config.model_copy(
        update={
            name: section.model_copy(update={"kwargs": keys[name]["kwargs"]})
            for name, section in (("env", config.env), ("eval", config.eval))
        }
    )
    with tempfile.TemporaryDirectory(suffix=f"-{run.path.name[:80]}") as folder:
        try:
            copy = _copy(run, config, changed, Path(folder))
        except InputError as error:
            shown = ", ".join(f"{key}={value!r}" for key, value in kwargs.items())
            raise InputError(f"{run.path} cannot play with {shown}. {error}") from None
        yield copy


def _copy(run: Run, was: Config, config: Config, folder: Path) -> tuple[Run, Config]:
    search, frozen = code_folders(run), stored_opponents(run, was).frozen
    with global_seed(0), closing(build_envs(config, 1, search, reference=True)) as envs:
        codec, unstacked = envs.codec, unstacked_codec(envs)
    for key, pattern, _ in filter(lambda entry: is_frozen(entry[2]), entries(config.fixed)):
        require_fit(frozen[key], codec, matching(codec.team.names, [pattern], "fixed"))
    Opponents(config.fixed, frozen, codec, unstacked, search).write(folder)
    storage.write_json(folder / "run.json", run._about | {"spaces": codec.to_json()})
    storage.write_whole(folder / "config.yaml", files.dump(config.model_dump()).encode())

    copy = Run(folder)
    trained, team, agent = read_learners(run), read_learners(copy), None
    if trained != team:
        if "critic_hidden" in type(config).model_fields:  # unused here, and could be huge
            config = config.model_copy(update={"critic_hidden": [1]})
            storage.write_whole(folder / "config.yaml", files.dump(config.model_dump()).encode())
        with device.seeded(0), global_seed(0):
            agent = config.new_agent(team, np.random.SeedSequence(0), search)
    sides = {kept.path.name: kept.agents for kept in BestPolicies(copy, config)._files.values()}
    for name in ("policy.safetensors", *sides):
        if (run.path / name).exists():
            weights, notes = storage.read_arrays_and_notes(run.path / name)
            weights = weights if agent is None else for_another_team(agent, team, weights, trained)
            acting = PolicyNotes.from_notes(notes)
            if set(acting.masked) == set(trained.names):  # assume new agents have masks too
                acting = acting._replace(masked=team.names)
            notes = {key: notes[key] for key in ("score", "step") if key in notes} | acting.notes()
            storage.write_arrays(folder / name, weights, **notes, agents=sides.get(name, []))
    return copy, config
