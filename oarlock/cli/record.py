"""``oarlock record``."""

import statistics
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oarlock.cli.policies import Best, Device, Sample, Seed
from oarlock.cli.trust import TrustFlag, asking
from oarlock.errors import InputError, readable

if TYPE_CHECKING:
    from oarlock.envs import EnvBatch
    from oarlock.sampling.player import Act


def record(
    player: Annotated[
        str, typer.Argument(metavar="RUN | SCRIPT | random", help="A script is file.py:function.")
    ],
    out: Annotated[Path, typer.Option(help="A new file that ends in .npz or .csv.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Such as env.id=NAME, or --env NAME."),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="The rows to write.")] = 10_000,
    noise: Annotated[
        float,
        typer.Option(min=0, max=1, help="On actions in [-1, 1]; or the chance of a random choice."),
    ] = 0,
    seed: Seed = 0,
    best: Best = False,
    trust: TrustFlag = False,
    sample: Sample = None,
    device: Device = "auto",
) -> None:
    """Write the steps of a run's policy, a script or random play, for the key data."""
    import numpy as np

    from oarlock.config import files
    from oarlock.config.fixed import RANDOM, is_script
    from oarlock.policies import recording

    recording.check_path(out)
    keys = files.merge({}, files.parse_overrides(overrides or []))
    if player == RANDOM or (is_script(player) and not Path(player).exists()):
        opened = _without_a_run(player, keys, seed, trust)
    else:
        opened = _of_run(Path(player), keys, seed, trust, best, sample, device)
    with opened as (act, envs):
        act = recording.with_noise(act, envs.team, noise, np.random.default_rng([seed, 2]))
        returns = recording.record(act, envs, steps, seed, out)
    mean = f", with a mean return of {readable(statistics.fmean(returns))}" if returns else ""
    print(f"{out}: {steps:,} steps. {len(returns):,} episodes ended{mean}.")


@contextmanager
def _without_a_run(
    player: str, keys: dict[str, Any], seed: int, trust: bool
) -> Iterator[tuple["Act", "EnvBatch"]]:
    import numpy as np

    from oarlock.config.composing import overridden
    from oarlock.runs.opponents import find_opponents
    from oarlock.runs.scoring import scoring_envs
    from oarlock.runs.sources import read_source, require_trust
    from oarlock.sampling.joint_policy import together
    from oarlock.training.validating import provisional

    name = keys["env"].pop("id", None) if isinstance(keys.get("env"), dict) else None
    if name is None:
        raise InputError(f"Say where {player} is to play, as in --env Pendulum-v1 or --env CONFIG.")
    source = read_source(str(name), trusted=asking(trust))
    source = overridden(source, {k: v for k, v in keys.items() if v != {}} | {"eval.kwargs": {}})
    config, rng = provisional(source), np.random.default_rng([seed, 1])
    require_trust(source, config, asking(trust))
    with closing(scoring_envs(config, 1, source.search)) as envs:
        others, everyone = (
            find_opponents(config, envs, source.search),
            np.ones(len(envs.team), bool),
        )
        parts = [(everyone, others.act(player, everyone, rng)), *others.parts(rng)]
        yield together(envs.team, parts), envs


@contextmanager
def _of_run(
    folder: Path,
    keys: dict[str, Any],
    seed: int,
    trust: bool,
    best: bool,
    sample: bool | None,
    device: str,
) -> Iterator[tuple["Act", "EnvBatch"]]:
    from oarlock.config.names import flattened
    from oarlock.runs.run import Run
    from oarlock.runs.stored_config import read_config

    for key in (key for key in flattened(keys) if not key.startswith("env.kwargs.")):
        raise InputError(f"A run plays in its own env. Only env.kwargs can change, and not {key}.")
    run, trusted = Run(folder), asking(trust)
    config = read_config(run, trusted, needs_env=True)
    from oarlock.policies.cross_play import Choice
    from oarlock.policies.other_env import with_env_kwargs
    from oarlock.policies.scoring import open_match, with_eval_keys

    config = with_eval_keys(config, episodes=1, kwargs={})  # held-out data stays out of the log
    read = partial(read_config, trusted=trusted, needs_env=False)
    with (
        with_env_kwargs(run, config, keys.get("env", {}).get("kwargs")) as (run, config),
        open_match(run, config, seed, Choice(best, sample), device, read) as match,
    ):
        yield match.act, match.envs
