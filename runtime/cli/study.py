"""``oarlock sweep`` and ``oarlock plot``."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from oarlock.errors import InputError, command_line

FIGURE_KINDS = ("png", "svg", "pdf")


class Axis(StrEnum):
    steps = "steps"
    time = "time"


def sweep(
    arguments: Annotated[
        list[str], typer.Argument(metavar="CONFIG... [KEY=VALUE]...", help="Keys are for all runs.")
    ],
    seeds: Annotated[str, typer.Option(help="A count (5), a range (3-7) or a list (0,4).")] = "3",
    grid: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Every combination is run.")
    ] = None,
    search: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=LOW..HIGH[:log]", help="Or KEY=A,B. Optuna chooses."),
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=10_000, help="For --search.")] = 20,
    jobs: Annotated[int | None, typer.Option(min=1, help="Runs at once. [default: cores]")] = None,
    out: Annotated[Path | None, typer.Option(help="[default: runs/CONFIG-sweep]")] = None,
) -> None:
    """Train seeds and settings in parallel. Run it again to finish what is missing."""
    from oarlock.backend.threads import core_count
    from oarlock.config import files
    from oarlock.study.jobs import finish
    from oarlock.study.sweep import grid_jobs, parse_seeds

    configs = [word for word in arguments if "=" not in word or Path(word).is_file()]
    overrides = files.parse_overrides([word for word in arguments if word not in configs])
    if not configs:
        raise InputError("Name a config to sweep. `oarlock list` shows the shipped ones.")
    if "seed" in map(str.lower, overrides):
        raise InputError("Give the seeds with --seeds, not seed=.")
    out, jobs = out or Path("runs", f"{files.find(configs[0]).stem}-sweep"), jobs or core_count()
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


def _search(*arguments: object) -> None:
    from oarlock.extras import require

    require("optuna", "search", "--search")
    from oarlock.study.search import search

    tried = search(*arguments)  # type: ignore[arg-type]
    scored = sorted(
        (each for each in tried if each.score is not None), key=lambda t: -(t.score or 0)
    )
    print(f"{len(scored)} of {len(tried)} trials are finished. The best, by mean final score:")
    for trial in scored[:5]:
        keys = (f"{key}={json.dumps(value)}" for key, value in trial.keys.items())
        print(f"{trial.score:10.2f}  {trial.folder}  {command_line(*keys)}")
    raise typer.Exit(0 if len(scored) == len(tried) else 1)


def plot(
    runs: Annotated[list[Path], typer.Argument(help="Runs, or folders with runs under them.")],
    out: Annotated[Path | None, typer.Option(help="The figure: .png, .svg or .pdf.")] = None,
    table: Annotated[Path | None, typer.Option(help="The final scores: .md or .csv.")] = None,
    x: Annotated[Axis, typer.Option("--x", help="The horizontal axis.")] = Axis.steps,
    metric: Annotated[str | None, typer.Option(help="[default: eval/return]")] = None,
    agents: Annotated[bool, typer.Option("--agents", help="A panel for each agent.")] = False,
    label: Annotated[list[str] | None, typer.Option(help="One for each group, in order.")] = None,
    title: Annotated[str | None, typer.Option(help="[default: the env]")] = None,
    mix_envs: Annotated[bool, typer.Option("--mix-envs", help="Allow different envs.")] = False,
) -> None:
    """Draw learning curves over seeds, and print a table of final scores."""
    kind = out.suffix.lower()[1:] if out else None
    if out and kind not in FIGURE_KINDS:
        raise InputError(f"--out must end in .png, .svg or .pdf, not {out.name!r}.")
    if table and table.suffix.lower() not in (".md", ".csv"):
        raise InputError(f"--table must end in .md or .csv, not {table.name!r}.")
    from oarlock.runs.storage import write_output
    from oarlock.study import figure
    from oarlock.study.groups import find_groups
    from oarlock.study.table import as_csv, as_markdown, final_scores

    groups = find_groups(runs, label or [], mix_envs)
    drawn = figure.choose_metrics(groups, metric, agents)
    # Final scores are evaluations, even where there are too few of those for a curve.
    scored = drawn if metric else [name.replace("train/", "eval/", 1) for name in drawn]
    rows = final_scores(groups, scored) or final_scores(groups, drawn)
    if out and kind:
        write_output(out, figure.draw(groups, drawn, x is Axis.time, title, kind))
    if table:
        write_output(
            table, (as_csv if table.suffix.lower() == ".csv" else as_markdown)(rows).encode()
        )
    print(as_markdown(rows), end="")
