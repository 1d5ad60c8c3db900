"""``oarlock eval``, ``oarlock video`` and ``oarlock export``."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from oarlock.config import Config
    from oarlock.envs import EnvBatch
    from oarlock.policies.scoring import Match
    from oarlock.runs.run import Run
    from oarlock.sampling.player import Act

Folder = Annotated[Path, typer.Argument(help="A run folder.")]
Seed = Annotated[int, typer.Option(min=0, help="Decides the episodes played.")]
Best = Annotated[bool, typer.Option("--best", help="The best policy, in place of the last.")]
Trust = Annotated[bool, typer.Option("--trust", help="Run the code that it names.")]
Device = Annotated[str, typer.Option(help="auto, cpu or gpu:N.")]
Sample = Annotated[
    bool | None, typer.Option(help="Draw actions, or take the best. [default: eval.sample]")
]
Guests = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="AGENTS=RUN", help="Take agents from another run, or `random`."),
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
    best: Best = False,
    show: Annotated[bool, typer.Option("--show", help="Watch it in a window.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    trust: Trust = False,
    sample: Sample = None,
    device: Device = "auto",
) -> None:
    """Score a run's policy."""
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # an env must not spoil the JSON
        match = stack.enter_context(
            _match(run, guests, best, seed, trust, device, show, episodes=episodes, sample=sample)
        )
        if show:
            match = match._replace(act=_shown(match.act, match.envs, match.config.env.id, stack))
        result = match.score()
    if as_json:
        print(json.dumps(result))
        return
    score = describe_score(result["return"], result["standard_error"], result["per_agent"])
    print(f"Score over {result['episodes']} episodes: {score}")
    if result["measures"]:
        print("An episode:", ", ".join(f"{k} {v:.3g}" for k, v in result["measures"].items()))


def video(
    run: Folder,
    out: Annotated[Path, typer.Option(help="A file that ends in .mp4 or .gif.")],
    episodes: Annotated[int | None, typer.Option(min=1, help="[default: enough for 8 s]")] = None,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="Cut it here.")] = 60,
    fps: Annotated[float | None, typer.Option(min=1, max=240, help="[default: the env's]")] = None,
    seed: Seed = 0,
    guests: Guests = None,
    best: Best = False,
    trust: Trust = False,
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
        _match(run, guests, best, seed, trust, device, render=True, sample=sample) as match,
        global_seed(seed),
    ):
        frames, length = write_video(match.act, match.envs, out, seed, episodes, seconds, fps)
    print(f"{out}: {frames:,} frames, {length:.1f} s")


def export(
    run: Folder,
    out: Annotated[Path, typer.Option(help="A folder; for one agent as ONNX, a file.")],
    kind: Annotated[Format, typer.Option("--format")] = Format.paddle,
    best: Best = False,
    trust: Trust = False,
) -> None:
    """Write each agent's actor, from raw observations to actions, to run without Oarlock."""
    from oarlock.runs.run import Run

    stored = Run(run)
    config = _read_config(stored, trust, needs_env=False)
    from oarlock.backend import device
    from oarlock.policies import export as exporting
    from oarlock.policies.export_check import CHECKED_ROWS
    from oarlock.policies.policy import build_policy

    exporting.require_format(kind)
    with device.configured("cpu", 1, config.kernels, config.compile):
        print(*exporting.export(build_policy(stored, config, best), kind, out), sep="\n")
    print(f"Checked against predict on {CHECKED_ROWS} observations.")
    opener = "onnxruntime.InferenceSession" if kind == Format.onnx else "paddle.jit.load"
    print(f"To run a model, give its path above to {opener}().")


def describe_score(mean: float, standard_error: float | None, per_agent: dict[str, float]) -> str:
    text = f"{mean:.2f}" + ("" if standard_error is None else f" +/- {standard_error:.2f}")
    if len(per_agent) < 2:
        return text
    each = ", ".join(f"{name} {value:.2f}" for name, value in per_agent.items())
    total = sum(per_agent.values())
    return f"{text}, the mean return over agents ({each}); team return {total:.2f}"


def _read_config(run: "Run", trust: bool, needs_env: bool) -> "Config":
    from oarlock.runs.run import UntrustedCodeError, read_config

    try:
        return read_config(run, trust, needs_env)
    except UntrustedCodeError as error:
        if not (sys.stdin.isatty() and typer.confirm(f"{error.question} Go on?", err=True)):
            raise
    return read_config(run, True, needs_env)


@contextmanager
def _match(
    folder: Path,
    guests: list[str] | None,
    best: bool,
    seed: int,
    trust: bool,
    device: str,
    render: bool,
    **eval_keys: Any,
) -> Iterator["Match"]:
    from oarlock.runs.run import Run

    run = Run(folder)
    config = _read_config(run, trust, needs_env=True)
    from oarlock.policies.scoring import open_match, with_eval_keys

    config = with_eval_keys(config, **eval_keys)
    read = partial(_read_config, trust=trust, needs_env=False)
    with open_match(run, config, seed, best, device, read, guests or [], render) as match:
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
