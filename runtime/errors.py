"""The errors that the CLI prints as one message, and the wording that they share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A fault in a config, env, model or run folder. The CLI prints it and exits with status 2."""


class ClusterError(RuntimeError):
    """A cluster cannot go on, or code failed on one of its workers. The CLI exits with status 1."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, after a checkpoint. The CLI exits with status 1."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid names, or all of them when they are few."""
    by_folded = {option.casefold(): option for option in valid}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=3)
    if nearest:
        return "Did you mean " + " or ".join(repr(by_folded[key]) for key in nearest) + "?"
    if 0 < len(by_folded) <= 20:
        return "Choose from: " + ", ".join(by_folded.values()) + "."
    return ""
