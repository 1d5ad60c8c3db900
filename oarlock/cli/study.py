"""``oarlock sweep``, ``oarlock compare``, ``oarlock status`` and ``oarlock plot``."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from oarlock.cli.arguments import complete_config
from oarlock.cli.trust import without_flag
from oarlock.errors import InputError, command_line

FIGURE_KINDS = ("png", "svg", "pdf")


class Axis(StrEnum):
    steps = "steps"
    time = "time"


Jobs = Annotated[int | None, typer.Option(min=1, help="Runs at once. [default: cores]")]
SEEDS_HELP = "A count (5), a range (3-7) or a list (0,4)."


@without_flag()
def sweep(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="CONFIG... [KEY=VALUE]...",
            help="Keys are for all runs.",
            autocompletion=complete_config,
        ),
    ],
    seeds: Annotated[str, typer.Option(help=SEEDS_HELP)] = "3",
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Every combination is run.")
    ] = None,
    search: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=LOW..HIGH[:log]", help="Or KEY=A,B. Optuna chooses."),
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=10_000, help="For --search.")] = 20,
    jobs: Jobs = None,
    out: Annotated[Path | None, typer.Option(help="[default: runs/CONFIG-sweep]")] = None,
) -> None:
    """Train seeds and settings in parallel. Run it again to finish what is missing."""
    from oarlock.backend.threads import core_count
    from oarlock.runs.sources import read_source
    from oarlock.study.running import finish
    from oarlock.study.sweep import grid_jobs, parse_seeds

    configs, overrides = _names_and_keys(arguments)
    if not configs:
        raise InputError("Name a config to sweep. `oarlock list` shows the shipped ones.")
    if "seed" in map(str.lower, overrides):
        raise InputError("Give the seeds with --seeds, not seed=.")
    out, jobs = out or Path("runs", f"{read_source(configs[0]).name}-sweep"), jobs or core_count()
    if search:
        if grid or len(configs) > 1:
            raise InputError("--search takes one config, and no --grid.")
        _search(configs[0], overrides, search, trials, parse_seeds(seeds), out, jobs)
        return
    planned = grid_jobs(configs, overrides, grid or [], parse_seeds(seeds), out)
    failed = finish(planned, jobs)
    print(f"{len(planned) - len(failed)} of {len(planned)} runs are finished.")
    for job in failed:
        print(f"Failed: {job.folder}")
    groups = {job.folder.parent for job in planned}  # --out may hold other sweeps too
    where = groups.pop() if len(groups) == 1 else out
    print(f"Compare them: {command_line('oarlock', 'plot', where, '--out', 'figure.pdf')}")
    raise typer.Exit(1 if failed else 0)


def _names_and_keys(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    from oarlock.config.files import parse_overrides

    names = [word for word in arguments if "=" not in word or Path(word).is_file()]
    return names, parse_overrides([word for word in arguments if word not in names])


def _search(
    config: str,
    overrides: dict[str, Any],
    space: list[str],
    trials: int,
    seeds: list[int],
    out: Path,
    jobs: int,
) -> None:
    from oarlock.config.files import as_override
    from oarlock.extras import require

    require("optuna", "search", "--search")
    from oarlock.study.search import score_afresh, search
    from oarlock.study.table import centre_and_interval

    tried = search(config, overrides, space, trials, seeds, out, jobs)
    winners = score_afresh(config, overrides, tried, seeds, jobs)
    finished = sum(trial.score is not None for trial in tried)
    print(f"{finished} of {len(tried)} trials are finished. The best come first, each with its")
    print("mean final score and 95% interval on seeds that the search did not see:")
    for trial, scores in winners:
        text = f"{len(seeds) - len(scores)} of {len(seeds)} failed"
        if len(scores) == len(seeds):
            mean, low, high = centre_and_interval(scores)
            text = f"{mean:10.2f}" + ("" if low is None else f" ({low:.2f} to {high:.2f})")
        keys = (as_override(key, value) for key, value in trial.keys.items())
        print(f"{text}  {trial.folder}  {command_line(*keys)}")
    is_whole = finished == len(tried) and all(len(x) == len(seeds) for _, x in winners)
    raise typer.Exit(0 if is_whole else 1)


@without_flag()
def compare(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="STUDY | ALGORITHM... [KEY=VALUE]...",
            help="A study file; or algorithms, each a name or a config. Keys are for all runs.",
            autocompletion=complete_config,
        ),
    ],
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="ENV", help="Or a config, for its env. Repeat it for more tasks."),
    ] = None,
    seeds: Annotated[str | None, typer.Option(help=f"{SEEDS_HELP} [default: 3]")] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="For each final score. [default: 100]")
    ] = None,
    score: Annotated[
        str | None,
        typer.Option(help="sum or mean of agents' returns, or a measure. [default: sum]"),
    ] = None,
    train: Annotated[bool, typer.Option(help="Or only check, and report what is finished.")] = True,
    jobs: Jobs = None,
    out: Annotated[Path | None, typer.Option(help="[default: runs/STUDY, runs/comparison]")] = None,
) -> None:
    """Train algorithms on tasks over seeds, and write a table and curves. Run it again to go on."""
    from oarlock.backend.threads import core_count
    from oarlock.study.comparison import after_training, jobs_of, plan_cells
    from oarlock.study.report import write_report
    from oarlock.study.running import finish
    from oarlock.study.study_file import is_study_file, read_study
    from oarlock.study.sweep import parse_seeds

    names, overrides = _names_and_keys(arguments)
    file = next((Path(name).expanduser() for name in names if is_study_file(name)), None)
    if not names or (file and (task or len(names) > 1)):
        raise InputError("Give algorithms and --task, or a study file, which names its own.")
    given = {"tasks": task, "seeds": seeds, "episodes": episodes, "score": score}
    options = {key: value for key, value in given.items() if value is not None}
    study = read_study(file or {"algorithms": names}, options, overrides)
    out = out or Path("runs", file.stem if file else "comparison")
    cells, failed = plan_cells(study, parse_seeds(study.seeds), out), []
    if train:
        failed = finish(jobs_of(cells), jobs or core_count())
        cells = after_training(cells, failed)
    if table := write_report(cells, study.episodes, out):
        print(f"{table}\nIn {out}: the tables, the figures and marl-eval.json")
    if not train:
        left = sum(not job.is_done for cell in cells for job in cell.jobs.values())
        print(f"All is checked. Runs to finish: {left:,}.")
    for job in failed:
        print(f"Failed: {job.folder}")
    raise typer.Exit(1 if failed else 0)


def status(
    runs: Annotated[
        list[Path] | None,
        typer.Argument(help="Runs, or folders with runs under them. [default: runs]"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show each run's state, step, rate, score and time left."""
    from oarlock.study.status import as_table, statuses

    found = statuses(runs or [Path("runs")])
    print(json.dumps([each._asdict() for each in found], indent=1) if as_json else as_table(found))


def plot(
    runs: Annotated[list[Path], typer.Argument(help="Runs, or folders with runs under them.")],
    out: Annotated[Path | None, typer.Option(help="The figure: .png, .svg or .pdf.")] = None,
    table: Annotated[Path | None, typer.Option(help="The final scores: .md, .csv or .tex.")] = None,
    x: Annotated[Axis, typer.Option("--x", help="The horizontal axis.")] = Axis.steps,
    metric: Annotated[
        list[str] | None,
        typer.Option(help="Or a pattern. Repeat it for more panels. [default: eval/return]"),
    ] = None,
    smooth: Annotated[
        int, typer.Option(min=1, metavar="POINTS", help="A moving average over this many points.")
    ] = 1,
    agents: Annotated[bool, typer.Option("--agents", help="A panel for each agent.")] = False,
    label: Annotated[list[str] | None, typer.Option(help="One for each group, in order.")] = None,
    title: Annotated[str | None, typer.Option(help="[default: the env]")] = None,
    mix_envs: Annotated[bool, typer.Option("--mix-envs", help="Allow different envs.")] = False,
) -> None:
    """Draw learning curves over seeds, and print a table of final scores."""
    kind = out.suffix.lower()[1:] if out else None
    if out and kind not in FIGURE_KINDS:
        raise InputError(f"--out must end in .png, .svg or .pdf, not {out.name!r}.")
    if table and table.suffix.lower() not in (".md", ".csv", ".tex"):
        raise InputError(f"--table must end in .md, .csv or .tex, not {table.name!r}.")
    from oarlock.runs.outputs import write_output
    from oarlock.study import figure
    from oarlock.study.groups import find_groups
    from oarlock.study.table import as_csv, as_latex, as_markdown, final_scores

    groups = find_groups(runs, label or [], mix_envs)
    drawn = figure.choose_metrics(groups, metric or [], agents)
    # Final scores are evaluations, even where there are too few of those for a curve.
    names = [each.name for each in drawn]
    scored = names if metric else [name.replace("train/", "eval/", 1) for name in names]
    rows = final_scores(groups, scored) or final_scores(groups, names)
    if out and kind:
        write_output(out, figure.draw(groups, drawn, x is Axis.time, title, kind, smooth))
    if table:
        written = {".md": as_markdown, ".csv": as_csv, ".tex": as_latex}[table.suffix.lower()]
        write_output(table, written(rows).encode())
    print(as_markdown(rows), end="")


TAKE_KEYS = (sweep, compare)
COMMANDS = (*TAKE_KEYS, status, plot)
