"""Draws a run's learning curve."""

import io
import logging
from pathlib import Path
from typing import Any

from oarlock.runs.storage import write_whole

MOST_AGENTS_DRAWN = 8


def draw_curve(lines: list[dict[str, Any]], title: str, steps: str, path: Path) -> None:
    """Plots return against steps: per side or agent if their returns differ, else the team's."""
    # Importing Paddle sets the root logger to INFO, at which matplotlib's first use is noisy.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.WARNING)
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    from oarlock.fonts import add_fonts

    series = {"": "return" if "eval/return" in lines[-1] else "held_out_error"}
    for kind in ("side", "return"):
        prefix = f"eval/{kind}/"
        names = [key.removeprefix(prefix) for key in lines[-1] if key.startswith(prefix)]
        if len(names) <= MOST_AGENTS_DRAWN and _differ(lines, [prefix + name for name in names]):
            series = {f"{name}, ": f"{kind}/{name}" for name in names}
            break

    if is_zero_sum := "eval/random/wins" in lines[-1]:
        series = {"against random play, ": "return", "against its past, ": "past/return"}
    has_training = any("train/return" in line for line in lines)
    with rc_context({"text.parse_math": False}):  # a $ in a user's name stays a $
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for index, (label, key) in enumerate(series.items()):
            colour = f"C{index}"
            explored = "training, with exploration" if has_training and not label else None
            if not is_zero_sum:
                axes.plot(*_points(lines, f"train/{key}"), color=colour, alpha=0.35, label=explored)
            axes.plot(
                *_points(lines, f"eval/{key}"), "o-", color=colour, label=f"{label}evaluation"
            )
        if "eval/random_return" in lines[-1] and "" in series:
            axes.axhline(lines[-1]["eval/random_return"], color="grey", ls=":", label="random play")
        ylabel = "return, mean over agents" if names and "" in series else "return"
        ylabel = ylabel if "eval/return" in lines[-1] else "held-out error, which is no score"
        ylabel = "return, mean over its seats" if is_zero_sum else ylabel
        axes.set(title=title, xlabel=steps, ylabel=ylabel, xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(
            frameon=False, title=None if "" in series or is_zero_sum else "pale lines: training"
        )
        add_fonts(figure)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=130)
    write_whole(path, picture.getvalue())


def _points(lines: list[dict[str, Any]], key: str) -> tuple[list[int], list[float]]:
    having = [line for line in lines if key in line]
    return [line["step"] for line in having], [line[key] for line in having]


def _differ(lines: list[dict[str, Any]], keys: list[str]) -> bool:
    having = [line for line in lines if all(key in line for key in keys)]
    curves = [_points(having, key)[1] for key in keys]
    spreads = [max(at_step) - min(at_step) for at_step in zip(*curves, strict=True)]
    return bool(curves) and max(spreads) > 0.2 * max(abs(v) for curve in curves for v in curve)
