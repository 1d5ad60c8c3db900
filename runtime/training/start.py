"""``oarlock.train``: checks the input, which needs no Paddle, and then starts the run."""

import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from oarlock.cluster.preflight import check_cluster
from oarlock.config import files
from oarlock.config.checking import check
from oarlock.envs import make_envs
from oarlock.sampling.global_seed import global_seed
from oarlock.threads import core_count
from oarlock.training.run import Run, code_folders, refuse_if_taken


def train(
    config: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Run:
    """Trains a shipped config, a YAML file or a dict of keys, and returns the run.

    ``overrides`` may have dotted keys, as in ``{"env.copies": 8}``. ``out`` must be new or empty;
    by default it is a new folder under ``runs``. Bad input raises ``InputError`` before any work.
    """
    search = [Path.cwd()]
    if isinstance(config, Mapping):
        keys, name = files.merge({}, config), None
    else:
        path = files.find(os.fspath(config))
        keys, name = files.read(path), path.stem
        if path not in files.shipped().values():
            search = list(dict.fromkeys([path.resolve().parent, *search]))
        if path.name == "config.yaml" and path.with_name("run.json").exists():
            search = list(dict.fromkeys([*code_folders(Run(path.parent)), *search]))
    checked = check(files.merge(keys, overrides or {}), search)
    files.dump(checked.model_dump())  # refuses now what could not be stored later
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        refuse_if_taken(folder)

    threads = checked.threads or checked.default_threads(core_count())
    checked, env = checked.model_copy(update={"threads": threads}), checked.env
    copies = env.copies
    if checked.cluster.workers:
        check_cluster(checked.cluster)
        copies = 1  # workers make their own; one tells us the spaces
    with (
        global_seed(checked.seed),
        closing(make_envs(env.id, copies, env.kwargs, search=search, threads=threads)) as envs,
    ):
        from oarlock.training.trainer import train_on

        name = name or checked.algorithm.rpartition(":")[2]
        return train_on(envs, checked, search, folder, name, progress)
