"""The ``oarlock`` command. Each command imports what it needs, so that help comes at once."""

import errno
import logging
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import oarlock
from oarlock.backend import garbage, streams
from oarlock.cli import cluster as cluster_cli
from oarlock.cli import configs as config_cli
from oarlock.cli import policies as policy_cli
from oarlock.cli import study as study_cli
from oarlock.cli import tournament as tournament_cli
from oarlock.cli.arguments import ConfigName, Overrides, TakesKeys, complete_config
from oarlock.cli.record import record
from oarlock.cli.trust import TrustFlag, asking
from oarlock.cli.trust import trust as trust_command
from oarlock.errors import ClusterError, InputError, Interrupted, command_line, readable

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_PATH_FAULTS = (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG, errno.ELOOP, errno.ENOTDIR)
_LEAVE_RUNS = ("train", "resume", "sweep", "compare")  # what they print is not their result


class _Commands(typer.core.TyperGroup):
    def invoke(self, context: Any) -> Any:
        """Catches what typer would take for a Ctrl-C, a Ctrl-D or a closed pipe of our own."""
        output = streams.make_lenient()
        try:
            super().invoke(context)
        except Interrupted as error:
            _fail(str(error), error)
        except (EOFError, BrokenPipeError, SystemExit) as error:
            if isinstance(error, SystemExit) and context.invoked_subcommand == "run":
                raise  # a script may end itself; an env or a model may not end a command
            traceback.print_exc()
            sys.exit(1)
        output.flush()
        lost = output.failure
        if lost and lost.errno in _DISK_FAULTS and context.invoked_subcommand not in _LEAVE_RUNS:
            _fail(f"Error: The output cannot be written: {lost.strerror}.", lost)


app = typer.Typer(
    cls=_Commands,
    help="Train, compare and export reinforcement-learning agents on PaddlePaddle and PARL.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(cluster_cli.app, name="cluster")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"oarlock {oarlock.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


@app.command(cls=TakesKeys)
def train(
    config: ConfigName,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="A new folder. [default: under runs/]")] = None,
    code_in: Annotated[list[Path] | None, typer.Option(hidden=True)] = None,  # for `compare`
    trust: TrustFlag = False,
) -> None:
    """Train a config, or an env by its name, and leave a run folder."""
    from oarlock.config.files import parse_overrides
    from oarlock.runs.sources import read_source

    keys = parse_overrides(overrides or [])
    source = read_source(config)._replace(search=code_in) if code_in else config
    _print_result(oarlock.train(source, keys, out=out, trust=asking(trust)))


@app.command(cls=TakesKeys)
def resume(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as total_steps=2e6.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu or gpu:N, as device=.")] = None,
    trust: TrustFlag = False,
) -> None:
    """Go on with a run from its last checkpoint, or extend a finished one."""
    from oarlock.config.files import parse_overrides

    keys = parse_overrides(overrides or []) | ({"device": device} if device else {})
    _print_result(oarlock.resume(run, keys, trust=asking(trust)))


def _print_result(run: "oarlock.Run") -> None:
    from oarlock.runs.liveness import HELD_OUT_ERROR
    from oarlock.runs.run import learned_offline
    from oarlock.runs.stored_config import read_keys

    last, keys = run.metrics[-1], read_keys(run)[0]
    unit = "updates" if learned_offline(run) else "steps"
    print(f"Trained for {last['step']:,} {unit} in {last['seconds']:.0f} s.")
    if HELD_OUT_ERROR in last:
        print(f"Held-out error: {last[HELD_OUT_ERROR]:.3g}")
    if "eval/return" not in last:
        print(f"With no env, it has no true score.\nCurve: {run.path / 'curve.png'}")
        return
    score = {key: last.get(f"eval/{key}") for key in ("return", "standard_error", "team_return")}
    score["sampled"] = "eval/sampled" in last
    for key, prefix in (("per_agent", "eval/return/"), ("per_side", "eval/side/")):
        score[key] = {k.removeprefix(prefix): last[k] for k in last if k.startswith(prefix)}
    for rival in ("random", "past"):
        prefix = f"eval/{rival}/"
        if counts := {k.removeprefix(prefix): last[k] for k in last if k.startswith(prefix)}:
            score[f"against_{rival}"] = counts
    print(f"Score: {policy_cli.describe_score(score, bool(keys.get('fixed')))}")
    if "eval/random_return" in last and "against_random" not in score:
        print(f"Random play: {readable(last['eval/random_return'])}")
    print(f"Curve: {run.path / 'curve.png'}")
    again = command_line(*_program(), "eval", run.path)
    episodes = f"{keys['eval']['episodes']} episodes" + " in each seat" * (
        "against_random" in score
    )
    print(f"That score is over {episodes}. To play others: {again}")


app.command("eval")(policy_cli.evaluate)
for _command in (
    *study_cli.COMMANDS,
    tournament_cli.tournament,
    policy_cli.play,
    policy_cli.video,
    policy_cli.export,
):
    app.command(cls=TakesKeys if _command in study_cli.TAKE_KEYS else None)(_command)


app.command(cls=TakesKeys)(record)


@app.command("run", context_settings={"allow_interspersed_args": False})
def run_script(
    script: Annotated[Path, typer.Argument(help="A script written for PARL.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARG]...")] = None,
    key: cluster_cli.Key = None,
    host: Annotated[str | None, cluster_cli.HOST] = None,
    compile: Annotated[bool, typer.Option(help="Compile its algorithm's methods.")] = True,
) -> None:
    """Run a script written for PARL, unchanged. Options go before the script."""
    from oarlock.compat.script import run

    run(script, arguments or [], key, host, compile)


app.command("list")(config_cli.list_configs)
app.command("config", cls=TakesKeys)(config_cli.show_config)
app.command()(config_cli.schema)
app.command("trust")(trust_command)


@app.command(cls=TakesKeys)
def check(
    env: Annotated[
        str,
        typer.Argument(help="What env.id would be, or a config.", autocompletion=complete_config),
    ],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Such as env.kwargs.N=4.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="The most to play for.")] = 5,
    trust: TrustFlag = False,
) -> None:
    """Play an env at random, and report its spaces, speed, faults and suitable algorithms."""
    from oarlock.cli.env_check import report
    from oarlock.config.files import parse_overrides

    report(env, parse_overrides(overrides or []), seconds, asking(trust))


@app.command("doctor")  # a function of that name would hide the module
def run_doctor() -> None:
    """Check that this installation can train, and show what it is made of."""
    from oarlock.cli.doctor import examine

    raise typer.Exit(0 if examine() else 1)


def _program() -> list[object]:
    """This command as the user can type it: `make demo` runs it from a venv that is not active."""
    import shutil

    path, arguments = Path(sys.argv[0]), []
    if path.stem != "oarlock":
        path, arguments = Path(sys.executable), ["-m", "oarlock"]
    name = path.name.removesuffix(".exe")
    found = shutil.which(name)
    return [name if found and Path(found).parent == path.parent else path, *arguments]


class _ToStandardError(logging.Handler):
    """Looks the stream up for each record, since a live progress bar stands in for it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"Warning: {record.getMessage()}", file=sys.stderr)


def main() -> None:
    garbage.relax()
    logger = logging.getLogger("oarlock")
    logger.handlers, logger.propagate = [_ToStandardError(logging.WARNING)], False
    try:
        app(prog_name="oarlock")
    except (InputError, ClusterError, FloatingPointError) as error:
        _fail(f"Error: {error}", error)
    except (OSError, MemoryError) as error:
        if "env_name" in vars(error):  # its author needs the traceback
            raise
        if isinstance(error, MemoryError):
            _fail(f"Error: Out of memory. {error}".strip(), error)
        if isinstance(error, ChildProcessError):
            _fail(f"Error: {error}", error)
        if error.errno in _DISK_FAULTS:
            _fail(f"Error: A file cannot be written: {error.strerror}.", error)
        if error.errno in _PATH_FAULTS and error.filename:
            _fail(f"Error: {error.filename2 or error.filename}: {error.strerror}.", error)
        raise


def _fail(message: str, error: BaseException) -> NoReturn:
    print(message, *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    sys.exit(2 if isinstance(error, InputError) else 1)
