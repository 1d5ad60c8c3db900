"""Plans what is left to do for one run of a sweep: train it, resume it, or nothing."""

from pathlib import Path
from typing import Any, NamedTuple

from oarlock.config import Config, files
from oarlock.config.changes import differences, is_bookkeeping
from oarlock.config.composing import Source, overridden, warnings_of
from oarlock.config.stored import check_stored
from oarlock.errors import InputError
from oarlock.runs import checkpoints, own_code, trust
from oarlock.runs.claim import is_run
from oarlock.runs.migrate import old_defaults
from oarlock.runs.run import Run, code_folders, has_ended
from oarlock.runs.sources import read_source, require_trust
from oarlock.runs.stored_config import code_of_fixed_agents, read_keys
from oarlock.runs.trust import sending_keys
from oarlock.training.defaults import with_algorithm_and_length
from oarlock.training.validating import validated


class Job(NamedTuple):
    folder: Path
    arguments: list[str]  # for `oarlock`; none if the run is finished
    episodes: int = 0  # the number of episodes for the final score; 0 for none
    warnings: tuple[str, ...] = ()  # warnings about its config

    @property
    def is_done(self) -> bool:
        return not (self.arguments or self.episodes)


def plan(config: str, overrides: dict[str, Any], folder: Path, source: Source | None = None) -> Job:
    """Plans a job. Validates the config, and checks that any existing run used the same one.

    Pass ``source`` if the config file is not written yet, and will not be next to the code it
    names.
    """
    code = [f"--code-in={path}" for path in source.search] if source else []
    source = source or read_source(config)
    if "threads" not in map(str.lower, source.keys):
        overrides = {"threads": 1} | overrides  # the cores go to other runs
    checked = validated(with_algorithm_and_length(overridden(source, overrides)), None)
    require_trust(overridden(source, overrides), checked, False)
    given = {key: files.as_override(key, value) for key, value in overrides.items()}
    if not is_run(folder):
        arguments = ["train", config, *given.values(), *code, "--out", str(folder)]
        return Job(folder, arguments, warnings=tuple(warnings_of(source, overrides, checked)))
    run, steps = Run(folder), checked.total_steps
    _require_same(run, source, overrides, checked)
    last_line = (run.metrics or [{}])[-1]
    has_policy = (folder / "policy.safetensors").exists()
    if has_policy and has_ended(run, last_line) and last_line["step"] >= steps:
        return Job(folder, [])
    watching = [argument for key, argument in given.items() if is_bookkeeping(key)]
    return Job(folder, ["resume", str(folder), f"total_steps={steps}", *watching, "--trust"])


def _require_same(run: Run, source: Source, overrides: dict[str, Any], checked: Config) -> None:
    """Raises unless the run matches the user's config and code, so it is safe to pass --trust."""
    stored, wanted = read_keys(run)[0], checked.model_dump()
    if stored.get("algorithm") == wanted["algorithm"]:  # compare under the run's old defaults
        as_before = files.merge(old_defaults(stored, run, source.search), source.keys)
        length = {"algorithm": checked.algorithm, "total_steps": checked.total_steps}
        wanted = validated(source._replace(keys=as_before), overrides | length).model_dump()
        stored = check_stored(stored, source.search).model_dump()
    before, now = (files.parse(files.dump(keys)) for keys in (stored, wanted))
    for key, old, new in differences(before, now):
        if not (is_bookkeeping(key) or (key == "total_steps" and new > old)):
            extend = f", or give total_steps={old} to extend the others" * (key == "total_steps")
            raise InputError(
                f"{run.path} was trained with {key}={old!r}, not {new!r}. Choose another "
                f"--out{extend}."
            )
    theirs = check_stored(stored, source.search)
    uses = [key for key in sending_keys(theirs) if key not in sending_keys(checked)]
    uses += own_code.named(theirs) if code_folders(run) != source.search else []
    uses += [x for x in code_of_fixed_agents(run, theirs) if x not in theirs.scripts()]
    trust.require(run, uses, False)
    has_learned = max(checkpoints.stored(run.path / "checkpoints"), default=0) or run.metrics
    for name in (
        own_code.edited(run, own_code.digests(checked, source.search)) if has_learned else ()
    ):
        raise InputError(
            f"{name} has been edited since {run.path} was trained, so new runs would not be like "
            "it. Choose another --out, or undo the edit."
        )
