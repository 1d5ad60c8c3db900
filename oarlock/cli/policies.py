"""``oarlock eval``, ``play``, ``video`` and ``export``."""

import json
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from enum import StrEnum
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oarlock.cli.trust import TrustFlag, asking
from oarlock.errors import InputError, readable, wins_and_losses

if TYPE_CHECKING:
    from oarlock.envs import EnvBatch
    from oarlock.policies.scoring import Match
    from oarlock.sampling.player import Act

Folder = Annotated[Path, typer.Argument(help="A run folder.")]
Seed = Annotated[int, typer.Option(min=0, help="Decides the episodes played.")]
Best = Annotated[bool, typer.Option("--best", help="The best policy, in place of the last.")]
Device = Annotated[str, typer.Option(help="auto, cpu or gpu:N.")]
Sample = Annotated[
    bool | None, typer.Option(help="Sample actions, or take the best. [default: as it was scored]")
]
Guests = Annotated[
    list[str] | None,
    typer.Option(
        "--with",
        metavar="AGENTS=RUN",
        help="Take agents from another run, `random` or file.py:function.",
    ),
]
EnvOptions = Annotated[
    list[str] | None,
    typer.Option("--env", metavar="OPTION=VALUE", help="Change one of env.kwargs, such as N=50."),
]


class Format(StrEnum):
    paddle = "paddle"
    onnx = "onnx"


def evaluate(
    run: Folder,
    episodes: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="[default: eval.episodes]")
    ] = None,
    seed: Seed = 0,
    guests: Guests = None,
    options: EnvOptions = None,
    best: Best = False,
    show: Annotated[bool, typer.Option("--show", help="Watch it in a window.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    trust: TrustFlag = False,
    sample: Sample = None,
    device: Device = "auto",
) -> None:
    """Score a run's policy."""
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # an env must not spoil the JSON
        match = stack.enter_context(
            _match(
                run,
                guests,
                options,
                best,
                seed,
                trust,
                device,
                show,
                sample,
                episodes,
            )
        )
        if show:
            match = match._replace(act=_shown(match.act, match.envs, match.config.env.id, stack))
        result = match.score()
    if as_json:
        print(json.dumps(result))
        return
    score = describe_score(result, bool(match.config.fixed))
    if "own_return" in result:
        own = _with_error(result["own_return"], result["own_standard_error"])
        print(f"The run's own agents score {own}.")
    print(f"Score over {result['episodes']} episodes: {score}")
    if result["measures"]:
        print("An episode:", ", ".join(f"{k} {v:.3g}" for k, v in result["measures"].items()))


def play(
    run: Folder,
    agent: Annotated[
        str | None, typer.Option("--as", metavar="AGENT", help="[default: the first]")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="[default: a new game]")] = None,
    options: EnvOptions = None,
    best: Best = False,
    trust: TrustFlag = False,
    sample: Sample = None,
) -> None:
    """Play a game against a run's policy, in the terminal."""
    from oarlock.errors import suggest
    from oarlock.policies.person import play_against

    seed = secrets.randbelow(2**31) if seed is None else seed
    with _match(run, None, options, best, seed, trust, "cpu", False, sample, 1, True) as match:
        names = match.envs.team.names
        if agent is not None and agent not in names:
            raise InputError(f"--as: no agent is {agent!r}. {suggest(agent, names)}")
        play_against(match.act, match.envs, names.index(agent or names[0]), seed, typer.prompt)


def video(
    run: Folder,
    out: Annotated[Path, typer.Option(help="A file that ends in .mp4 or .gif.")],
    episodes: Annotated[int | None, typer.Option(min=1, help="[default: enough for 8 s]")] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="Cut it here.")] = 60,
    fps: Annotated[float | None, typer.Option(min=1, max=240, help="[default: the env's]")] = None,
    seed: Seed = 0,
    guests: Guests = None,
    options: EnvOptions = None,
    best: Best = False,
    trust: TrustFlag = False,
    sample: Sample = None,
    device: Device = "auto",
) -> None:
    """Record a run's policy. It needs no display."""
    from oarlock.policies.headless import headless
    from oarlock.policies.video import check_path, write_video
    from oarlock.sampling.global_seed import global_seed

    check_path(out)
    with (
        headless(),
        _match(
            run, guests, options, best, seed, trust, device, render=True, sample=sample
        ) as match,
        global_seed(seed),
    ):
        frames, length = write_video(match.act, match.envs, out, seed, episodes, seconds, fps)
    print(f"{out}: {frames:,} frames, {length:.1f} s")


def export(
    run: Folder,
    out: Annotated[Path, typer.Option(help="A folder; for one agent as ONNX, a file.")],
    kind: Annotated[Format, typer.Option("--format")] = Format.paddle,
    best: Best = False,
    trust: TrustFlag = False,
    sample: Sample = None,
) -> None:
    """Write each agent's actor, from raw observations to actions, to run without Oarlock."""
    from oarlock.runs.run import Run
    from oarlock.runs.stored_config import read_config

    stored = Run(run)
    config = read_config(stored, asking(trust), needs_env=False, needs_fixed=False)
    from oarlock.backend import device
    from oarlock.backend.padding import image_padding
    from oarlock.policies import export as exporting
    from oarlock.policies.export_check import CHECKED_ROWS
    from oarlock.policies.policy import learned_policies

    exporting.require_format(kind)
    from oarlock.runs.run import read_codec
    from oarlock.runs.scoring import trained_agents

    with (
        device.configured("cpu", 1, config.kernels, config.compile),
        image_padding(config.pad_images),
    ):
        policies = learned_policies(stored, config, best, sample)
        print(*exporting.export(policies, kind, out), sep="\n")
    print(f"Checked against predict on {CHECKED_ROWS} observations.")
    if any(policy._acting.sample for policy in policies):
        print("It samples its actions. With --no-sample it would take the best.")
    team = read_codec(stored).team
    if left_out := [*compress(team.names, ~trained_agents(config, team))]:
        print(f"Fixed agents are left out: {', '.join(left_out)}.")
    opener = "onnxruntime.InferenceSession" if kind == Format.onnx else "paddle.jit.load"
    print(f"To run a model, give its path above to {opener}().")


def describe_score(score: dict[str, Any], fixed: bool) -> str:
    """``score`` is as ``evaluate`` gives it, for a run that has ``fixed`` agents or has none."""
    text = _with_error(score["return"], score["standard_error"])
    text += " on sampled actions" if score["sampled"] else ""
    if "against_random" in score:
        text += f" against random play: {wins_and_losses(score['against_random'])}"
        if past := score.get("against_past"):
            count = len(score["per_side"] or score["per_agent"])
            text += f"\nAgainst its past: {wins_and_losses(past)}"
            text += f". With {count} sides, an equal player wins {1 / count:.0%}." * (count > 2)
        return text
    if len(score["per_agent"]) < 2:
        return text
    each, sides = (
        ", ".join(f"{name} {readable(value)}" for name, value in score[key].items())
        for key in ("per_agent", "per_side")
    )
    total = f"team return {readable(score['team_return'])}"
    if fixed:
        text += f", the mean return over the agents that learn; {total}\nAgents: {each}"
    else:
        text += f", the mean return over agents ({each}); {total}"
    return f"{text}\nSides: {sides}" if sides else text


def _with_error(mean: float, error: float | None) -> str:
    return readable(mean) + ("" if error is None else f" +/- {readable(error)}")


@contextmanager
def _match(
    folder: Path,
    guests: list[str] | None,
    options: list[str] | None,
    best: bool,
    seed: int,
    trust: bool,
    device: str,
    render: bool,
    sample: bool | None,
    episodes: int | None = None,
    in_process: bool = False,
) -> Iterator["Match"]:
    from oarlock.runs.run import Run
    from oarlock.runs.stored_config import read_config

    for option in (each for each in options or [] if "=" not in each):
        raise InputError(
            f"--env takes OPTION=VALUE, such as N=50, not {option!r}. To score the run in another "
            "env, call oarlock.evaluate(run, env=...) in Python."
        )
    run, trusted = Run(folder), asking(trust)
    config = read_config(run, trusted, needs_env=True)
    from oarlock.config.files import parse_overrides
    from oarlock.policies.cross_play import Choice
    from oarlock.policies.other_env import with_env_kwargs
    from oarlock.policies.scoring import open_match, with_eval_keys

    config = with_eval_keys(config, episodes=episodes)
    if in_process:
        config = config.model_copy(update={"env": config.env.model_copy(update={"processes": 0})})
    choice, read = Choice(best, sample), partial(read_config, trusted=trusted, needs_env=False)
    given = parse_overrides([f"env.kwargs.{each}" for each in options or []])
    kwargs = {key.removeprefix("env.kwargs."): value for key, value in given.items()}
    with (
        with_env_kwargs(run, config, kwargs) as (run, config),
        open_match(run, config, seed, choice, device, read, guests or [], render) as match,
    ):
        yield match


def _shown(act: "Act", envs: "EnvBatch", title: str, stack: ExitStack) -> "Act":
    from oarlock.policies.window import Window
    from oarlock.sampling.player import Wrapped

    window = stack.enter_context(closing(Window(title, envs.frames_per_second)))

    def watched(obs: Any) -> Any:
        if window.is_open:
            window.show(envs.render())
        return act(obs)

    return Wrapped(watched, act)
