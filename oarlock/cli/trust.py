"""``oarlock trust``, the option ``--trust``, and the question that a terminal gets without it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.runs.run import Run
    from oarlock.runs.trust import Trust

TrustFlag = Annotated[
    bool, typer.Option("--trust", help="Run the code, and obey the keys, of somebody else's run.")
]


def asking(flag: bool) -> "Trust":
    """With no ``--trust``, a terminal is asked, once for each thing that a run would use."""
    from oarlock.runs.trust import question

    agreed: set[tuple[Path, str]] = set()

    def ask(run: "Run", uses: Sequence[str]) -> bool:
        new = [each for each in uses if (run.path, each) not in agreed]
        if new and sys.stdin.isatty() and typer.confirm(f"{question(run, new)} Go on?", err=True):
            agreed.update((run.path, each) for each in new)
        return all((run.path, each) in agreed for each in uses)

    return flag or ask


@contextmanager
def without_flag() -> Iterator[None]:
    """For a command that starts other processes, which need a record of the trust."""
    from oarlock.runs.trust import UntrustedRunError

    try:
        yield
    except UntrustedRunError as error:
        raise InputError(f"{error.question} {error.for_good}") from None


def trust(
    runs: Annotated[list[Path], typer.Argument(help="Runs, or folders with runs under them.")],
) -> None:
    """Let every command treat these runs as your own: run their code, and obey their keys."""
    from oarlock.runs.run import Run
    from oarlock.runs.trust import is_own, record_as_own

    for path in runs:
        for run in map(Run, sorted(file.parent for file in path.rglob("run.json")) or [path]):
            record_as_own(run)
            if not is_own(run):
                raise InputError(
                    f"{run.path} cannot be trusted for good: ~/.oarlock cannot be written, or its "
                    "code has both moved and changed. Pass --trust to each command."
                )
            print(f"Trusted {run.path}.")
