"""The user's own code that a config names, and whether it has been edited since a run began."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from oarlock.config import Config
from oarlock.config.checking import ALGORITHMS
from oarlock.runs.run import Run
from oarlock.sampling.making import env_code


def named(config: Config, also_given: bool = True) -> list[str]:
    """The import strings of its algorithm, model, env and scripts that are not Oarlock's."""
    algorithm = [] if config.algorithm in ALGORITHMS else [config.algorithm]
    return [*algorithm, *config.outside_code(), *env_code(config, also_given), *config._scripts()]


def digests(config: Config, search: Sequence[Path]) -> dict[str, str]:
    """Of each named file that lies in the searched folders; not of what it imports."""
    found: dict[str, str] = {}
    # An env that was given as an object is not imported, so its file may not be what runs.
    for source in (name.rpartition(":")[0] for name in named(config, also_given=False)):
        file = source if source.endswith(".py") else f"{source.replace('.', '/')}.py"
        for folder in (*search, Path.cwd()):
            with suppress(OSError):
                lines = (folder / Path(file).expanduser()).read_bytes().splitlines()
                found.setdefault(file, hashlib.sha256(b"\n".join(lines)).hexdigest()[:16])
    return found


def warn_of_edits(run: Run, config: Config, search: Sequence[Path]) -> None:
    then = run._about.get("code_digests")
    for file, digest in digests(config, search).items():
        if isinstance(then, dict) and then.get(file, digest) != digest:
            logging.getLogger("oarlock").warning(
                "%s has been edited since %s began. To start afresh, train with another --out.",
                file,
                run.path,
            )
