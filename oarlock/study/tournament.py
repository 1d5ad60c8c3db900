"""A round robin: each player of one side meets each player of the other, on the same episodes."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oarlock.config import Config
from oarlock.config.fixed import RANDOM, is_script
from oarlock.envs import EnvBatch, Observation, Team
from oarlock.envs.sides import matching
from oarlock.errors import InputError
from oarlock.runs import checkpoints
from oarlock.runs.opponents import unstacked_codec
from oarlock.runs.run import Run
from oarlock.runs.scoring import scored_sides, trained_agents
from oarlock.runs.stored_policy import run_of
from oarlock.sampling.evaluation import Episodes, play, standard_error
from oarlock.sampling.joint_policy import at_random, together
from oarlock.sampling.player import Act, Wrapped
from oarlock.study.table import as_csv, as_markdown, as_text

if TYPE_CHECKING:
    from oarlock.policies.cross_play import Choice

MOST_PLAYERS = 50


class Entrant(NamedTuple):
    label: str
    player: str  # a run, a checkpoint, `random` or a script
    agents: str | None = None  # the only ones that it plays

    @property
    def is_stored(self) -> bool:
        return self.player != RANDOM and not is_script(self.player)


class Side(NamedTuple):
    name: str
    agents: np.ndarray  # [agents] bool
    entrants: list[Entrant]

    @property
    def labels(self) -> list[str]:
        return [entrant.label for entrant in self.entrants]


class Results(NamedTuple):
    sides: tuple[Side, Side]  # of the rows, and of the columns
    games: list[Episodes]  # row by row

    def returns(self, side: Side) -> np.ndarray:
        """[rows, columns, episodes]: the mean over the side's agents."""
        means = [game.returns[:, side.agents].mean(axis=1) for game in self.games]
        return np.reshape(means, (*(len(each.entrants) for each in self.sides), -1))


def find_entrants(arguments: Sequence[str]) -> list[Entrant]:
    """A folder stands for the runs under it, and a lone run for its checkpoints."""
    paths: list[Path] = []
    others = []
    for argument in dict.fromkeys(arguments):
        agents, _, player = argument.rpartition("=")
        path = Path(argument).expanduser()
        if not path.exists() and (player == RANDOM or is_script(player)):
            others.append(Entrant(player.rpartition("/")[2], player, agents or None))
        else:
            inside = sorted(file.parent for file in path.rglob("run.json")) if path.is_dir() else []
            paths += inside or [path]
    labels = [label for label, _ in {(each.label, each.player) for each in others}]
    others = [x._replace(label=x.player) if labels.count(x.label) > 1 else x for x in others]
    paths = list({path.resolve(): path for path in paths}.values())
    runs = [run_of(path) for path in paths]
    if not runs:
        raise InputError("Give at least one run: the first decides the env.")
    if len(runs) == 1 and paths[0] == runs[0].path:
        steps = checkpoints.stored(paths[0] / "checkpoints")
        stored = [Entrant(f"step {step:,}", str(path)) for step, path in steps.items()]
        stored = stored or [Entrant(paths[0].resolve().name, str(paths[0]))]
    else:
        whole = [path.resolve() for path in paths]
        common = os.path.commonpath([path.parent for path in whole])
        stored = [
            Entrant(path.relative_to(common).as_posix(), str(given))
            for path, given in zip(whole, paths, strict=True)
        ]
    if (count := len(stored) + len(others)) > MOST_PLAYERS:
        raise InputError(f"A round robin takes {MOST_PLAYERS} players at most, not {count}.")
    return stored + others


def two_sides(
    config: Config,
    team: Team,
    rows: str | None,
    entrants: Sequence[Entrant],
    read: Callable[[Run], Config],
) -> tuple[Side, Side]:
    """Splits agents into ``rows`` (by default the first side or first agent) and the rest."""
    names = team.names
    sides = scored_sides(config, names)
    first = next(iter(sides.values())) if len(sides) > 1 else np.arange(len(names)) == 0
    if rows is not None:
        first = sides[rows] if rows in sides else matching(names, [rows], "--side")
    if first.all():
        raise InputError(f"A round robin needs two sides, and one has all of {', '.join(names)}.")

    def plays(entrant: Entrant) -> np.ndarray:
        if entrant.is_stored:
            return trained_agents(read(run_of(Path(entrant.player))), team)
        chosen = matching(names, [entrant.agents or "*"], entrant.player)
        if any((chosen & own).any() and (own & ~chosen).any() for own in (first, ~first)):
            listed = ", ".join(np.array(names)[first])
            raise InputError(
                f"{entrant.agents} is not a whole side: it is {listed} against the rest."
            )
        return chosen

    playing = [(entrant, plays(entrant)) for entrant in entrants]

    def side(agents: np.ndarray) -> Side:
        own = [entrant for entrant, chosen in playing if (chosen & agents).any()]
        if not any(entrant.is_stored for entrant in own):  # no run trained it
            own.insert(0, entrants[0]._replace(label="fixed"))
        known = [name for name, chosen in sides.items() if (chosen == agents).all()]
        listed = np.array(names)[agents].tolist()
        return Side(
            known[0] if known else ", ".join(listed[:2] + ["..."] * (len(listed) > 2)), agents, own
        )

    return side(first), side(~first)


def round_robin(
    run: Run,
    config: Config,
    envs: EnvBatch,
    sides: Sequence[Side],
    read: Callable[[Run], Config],
    choice: "Choice",
    seed: int,
    openings: int = 0,
) -> Iterator[Episodes]:
    """The games, row by row. Every player is checked before the first.

    The first ``openings`` moves of each are random, and the same for every pairing.
    """
    from oarlock.policies.cross_play import guest

    shared = (read, choice, seed)
    players = [
        [
            guest(run, config, side.agents, entrant.player, *shared, place, unstacked_codec(envs))
            for entrant in side.entrants
        ]
        for place, side in enumerate(sides)
    ]
    for row, column in product(*players):
        act = together(envs.team, row + column)
        act = _Opened(act, envs.team, openings, seed) if openings else act
        yield play(act, envs, config.eval.episodes, seed, config.eval.max_steps)


class _Opened(Wrapped):
    def __init__(self, act: Act, team: Team, moves: int, seed: int) -> None:
        super().__init__(act, act)
        self._team, self._moves, self._seed = team, moves, seed
        self._made: dict[int, int] = {}  # the moves of each copy's game
        self._games: Counter[int] = Counter()

    def __call__(self, obs: Observation) -> np.ndarray:
        action = super().__call__(obs)
        for copy in range(len(action)):
            made = self._made[copy] = self._made.get(copy, -1) + 1
            if made < self._moves:
                rng = np.random.default_rng([self._seed, copy, self._games[copy], made])
                action[copy] = at_random(self._team, rng)(obs)[copy]
        return action

    def start_episodes(self, ended: np.ndarray | None) -> None:
        super().start_episodes(ended)
        for copy in list(self._made) if ended is None else np.flatnonzero(ended).tolist():
            self._games[copy] += 1
            self._made.pop(copy, None)


def as_tables(results: Results) -> str:
    """Markdown: for each side, a row of returns for each of its players, and their mean."""
    tables = []
    for side, other in (results.sides, results.sides[::-1]):
        returns = results.returns(side)
        returns = returns if side is results.sides[0] else returns.swapaxes(0, 1)
        rows = [
            (label, *own.mean(axis=1).tolist(), float(own.mean()), standard_error(own.mean(axis=0)))
            for label, own in zip(side.labels, returns, strict=True)
        ]
        header = [*map(as_text, [side.name, *other.labels]), "mean", "standard error"]
        title = as_text(f"The return of {side.name}, against each player of {other.name}:")
        tables.append(f"{title}\n\n{as_markdown(rows, tuple(header), aligned=True)}")
    return "\n".join(tables)


def as_games(results: Results) -> str:
    """CSV: a line for each game, with the task's measures."""
    measures = list(dict.fromkeys(name for game in results.games for name in game.measures))
    header = [side.name for side in results.sides]
    header += [f"{name} {what}" for name in header for what in ("return", "standard error")]
    rows = []
    for labels, game in zip(
        product(*(x.labels for x in results.sides)), results.games, strict=True
    ):
        means = [game.returns[:, side.agents].mean(axis=1) for side in results.sides]
        scores = [x for own in means for x in (float(own.mean()), standard_error(own))]
        rows.append((*labels, *scores, *map(game.measures.get, measures)))
    return as_csv(rows, (*header, *measures))
