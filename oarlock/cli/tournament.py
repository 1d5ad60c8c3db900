"""``oarlock tournament``."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oarlock.cli.policies import Best, Device, Sample, Seed
from oarlock.cli.trust import TrustFlag, asking
from oarlock.errors import InputError

if TYPE_CHECKING:
    from oarlock.config import Config
    from oarlock.runs.run import Run


def tournament(
    players: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN... [random] [AGENTS=SCRIPT]...",
            help="Runs, or folders with runs under them. One run stands for its checkpoints.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="A new folder. [default: runs/tournament, or -2 and so on]")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, max=10**6, help="For each pairing.")] = 50,
    side: Annotated[
        str | None,
        typer.Option(metavar="AGENTS", help="Who meets the rest. [default: the first side]"),
    ] = None,
    openings: Annotated[
        int | None,
        typer.Option(min=0, help="Random first moves. [default: 2 in a game that hides nothing]"),
    ] = None,
    seed: Seed = 0,
    best: Best = False,
    trust: TrustFlag = False,
    sample: Sample = None,
    device: Device = "auto",
) -> None:
    """Play each run's side against each run's other side, and write a table and a heat map."""
    import numpy as np
    from rich.console import Console
    from rich.progress import track

    from oarlock.runs.outputs import first_free, write_outputs
    from oarlock.runs.stored_config import read_config
    from oarlock.runs.stored_policy import run_of
    from oarlock.sampling.contest import adds_to_a_constant
    from oarlock.sampling.game_facts import game_facts
    from oarlock.study import ratings
    from oarlock.study import tournament as games
    from oarlock.study.heat_map import draw_heat_map

    entrants = games.find_entrants(players)
    if out and out.is_file():
        raise InputError(f"--out is a folder for the results, and {out} is a file.")
    if out and (out / "games.csv").exists():
        raise InputError(f"{out} holds a tournament, which is never overwritten. Choose another.")
    run, trusted = run_of(Path(entrants[0].player)), asking(trust)
    configs = {run.path: read_config(run, trusted, needs_env=True)}
    from oarlock.policies.cross_play import Choice
    from oarlock.policies.scoring import open_envs, with_eval_keys

    def read(other: "Run") -> "Config":
        if other.path not in configs:
            configs[other.path] = read_config(other, trusted, needs_env=False)
        return configs[other.path]

    config = with_eval_keys(configs[run.path], episodes=episodes)
    with redirect_stdout(sys.stderr), open_envs(run, config, seed, device) as envs:
        sides = games.two_sides(config, envs.team, side, entrants, read)
        if openings is None:  # or two players that take their best moves would play one game
            openings = 2 if envs.team.seats and not game_facts(envs).is_uncertain else 0
        choice = Choice(best, sample)
        played = games.round_robin(run, config, envs, sides, read, choice, seed, openings)
        count, console = len(sides[0].entrants) * len(sides[1].entrants), Console(stderr=True)
        bar = track(
            played,
            "Playing",
            count,
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        results = games.Results(sides, list(bar))
    returns = np.concatenate([game.returns for game in results.games])
    is_repeated = all(
        len({*x.lengths}) == 1 and (x.returns == x.returns[0]).all() for x in results.games
    )
    if is_repeated and episodes > 1 and envs.team.seats:
        print("Each pairing's games may be one game. --openings varies them.", file=sys.stderr)
    rated = ratings.standings(results) if adds_to_a_constant(returns) else []
    print(table := games.as_tables(results) + (f"\n{ratings.as_table(rated)}" if rated else ""))
    title = f"{config.env.id}, {episodes:,} episodes a pairing"
    if out is None:
        out = Path("runs/tournament")
        out = first_free(out.parent, "tournament-{}", start=2) if out.exists() else out
    contents = {"table.md": table.encode(), "games.csv": games.as_games(results).encode()}
    contents |= {"ratings.csv": ratings.as_file(rated)} if rated else {}
    write_outputs(out, contents | {"heat-map.png": draw_heat_map(results, title)})
    print(f"In {out}: {', '.join(contents)} and heat-map.png")
