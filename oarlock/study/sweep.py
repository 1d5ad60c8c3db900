"""The runs of a sweep: each config, at each point of a grid, with each seed."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from oarlock.config import files
from oarlock.errors import InputError
from oarlock.runs.sources import read_source
from oarlock.study.jobs import Job, plan

MOST_RUNS = 10_000


def parse_seeds(text: str) -> list[int]:
    """Parses a count (``5`` is seeds 0 to 4), a range (``3-7``) or a list (``0,4,9``)."""
    if not re.fullmatch(r"\d{1,18}(-\d{1,18})?(,\d{1,18}(-\d{1,18})?)*,?", text):
        raise InputError(f"--seeds takes a count (5), a range (3-7) or a list (0,4), not {text!r}.")
    ends = [[*map(int, part.split("-"))] for part in text.split(",") if part]
    spans = [range(int(text))] if text.isdigit() else [range(e[0], e[-1] + 1) for e in ends]
    if not all(spans) or sum(map(len, spans)) > MOST_RUNS:
        raise InputError(f"--seeds {text} must come to between 1 and {MOST_RUNS:,} seeds.")
    return list(dict.fromkeys(seed for span in spans for seed in span))


def parse_choices(argument: str, flag: str) -> tuple[str, list[Any]]:
    key, _, text = argument.partition("=")
    values = files.parse_overrides([f"{key or '?'}=[{text}]"]).get(key)
    if not values:
        raise InputError(f"{flag} takes KEY=A,B, such as tau=0.01,0.05, not {argument!r}.")
    if key.lower() == "seed":
        raise InputError(f"Give the seeds with --seeds, not {flag}.")
    return key, values


def grid_jobs(
    configs: Sequence[str],
    overrides: dict[str, Any],
    grids: Sequence[str],
    seeds: Sequence[int],
    out: Path,
) -> list[Job]:
    axes = dict(parse_choices(grid, "--grid") for grid in grids)
    if len(axes) < len(grids):
        raise InputError("--grid names a key twice. List all its values in one.")
    count = len(configs) * len(seeds) * math.prod(map(len, axes.values()))
    if count > MOST_RUNS:
        raise InputError(f"This sweep has {count:,} runs, and may have {MOST_RUNS:,}.")
    jobs, names = [], {config: read_source(config).name or config for config in configs}
    for seed, config, values in product(seeds, configs, product(*axes.values())):
        point = dict(zip(axes, values, strict=True))
        folder = out / folder_name(names[config], point) / f"seed{seed}"
        jobs.append(plan(config, overrides | point | {"seed": seed}, folder))
    # Windows and macOS take names that differ only in case for the same folder.
    if len({str(job.folder).lower() for job in jobs}) < len(jobs):
        raise InputError("Two configs have the same name, or a --grid repeats a value.")
    return jobs


def folder_name(stem: str, point: dict[str, Any]) -> str:
    texts = {k: v if isinstance(v, str) else json.dumps(v, default=str) for k, v in point.items()}
    name = ",".join([stem, *(f"{key}={text}" for key, text in texts.items())])
    plain = re.sub(r"[^\w.,=+-]+", "_", name).rstrip("_")[:120]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
