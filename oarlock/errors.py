"""The errors that the CLI prints as one message, and the wording that they share."""

import difflib
import re
import shlex
import sys
from collections.abc import Iterable, Mapping


class InputError(ValueError):
    """A fault in a config, env, model or run folder. The CLI prints it and exits with status 2."""


class ClusterError(RuntimeError):
    """A cluster cannot go on, or code failed on one of its workers. The CLI exits with status 1."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or a signal stopped a run, after a checkpoint. The CLI exits with status 1."""


def env_fault(error: BaseException, name: str) -> BaseException:
    """What to raise for an exception from an env's own code: itself, with its ``env_name``.

    ``sys.exit`` becomes a RuntimeError, or the command would end in silence, perhaps with status 0.
    """
    if isinstance(error, SystemExit):
        cause, error = error, RuntimeError(f"sys.exit({error.code!r}) was called.")
        error.__cause__ = cause
    if "env_name" not in vars(error):
        error.env_name = name  # type: ignore[attr-defined]
        error.add_note(f"This came from the env {name}.")
    return error


def note_raised_in_env(error: BaseException) -> None:
    """For code that steps envs, and does not know their name."""
    vars(error)["raised_in_env"] = True


def was_raised_in_env(error: BaseException) -> bool:
    return "raised_in_env" in vars(error)


def command_line(*words: object) -> str:
    """The words as this system's shell takes them; on Windows, both cmd and PowerShell."""
    if sys.platform != "win32":
        return shlex.join(map(str, words))
    texts = (str(word).replace('"', '\\"') for word in words)
    return " ".join(text if re.fullmatch(r"[\w.:/\\=+-]+", text) else f'"{text}"' for text in texts)


def readable(score: float) -> str:
    """With two decimals, or with two digits where the rewards are too small for that."""
    return f"{score:.2f}" if abs(score) >= 0.1 or not score else f"{score:.2g}"


def wins_and_losses(shares: Mapping[str, float]) -> str:
    return ", ".join(f"{shares[name]:.0%} {name}" for name in ("wins", "draws", "losses"))


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid names, or all of them when they are few."""
    by_folded = {option.casefold(): option for option in valid}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=3)
    if nearest:
        return "Did you mean " + " or ".join(repr(by_folded[key]) for key in nearest) + "?"
    if 0 < len(by_folded) <= 20:
        return "Choose from: " + ", ".join(by_folded.values()) + "."
    return ""
