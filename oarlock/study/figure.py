"""Learning curves over seeds, drawn for a paper."""

import io
import logging
import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from oarlock.errors import InputError, suggest
from oarlock.fonts import add_fonts
from oarlock.runs.liveness import HELD_OUT_ERROR
from oarlock.study.groups import Group
from oarlock.study.table import interval

# Okabe and Ito's colours, which stay apart for the colour-blind; dashes keep them apart in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = (
    "-",
    "--",
    "-.",
    ":",
    (0, (7, 1.5)),
    (0, (4, 1, 1, 1, 1, 1)),
    (0, (2, 3)),
    (0, (7, 3, 1, 3)),
)
KINDS = ("png", "pdf")
COLUMN = 3.4  # inches: the width of a column in a paper
MOST_POINTS = 200
LOG_RATIO = 4  # use a log x-axis if the longest curve is over this many times the shortest
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "text.parse_math": False,  # a $ in a user's name stays a $
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "oarlock",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Panel(NamedTuple):
    """One task of a comparison."""

    title: str
    metric: str
    unit: str
    groups: list[Group]
    random: float  # the score of random play


#: The x of each point, and [3, points]: a value and the ends of its interval.
Band = tuple[np.ndarray, np.ndarray]


class Metric(NamedTuple):
    name: str
    agent: str | None = None


def choose_metrics(groups: list[Group], wanted: Sequence[str], by_agent: bool) -> list[Metric]:
    """Defaults to evaluation returns, or training returns if a run has under two evaluations."""
    runs = [run for group in groups for run in group.runs]
    known = list(dict.fromkeys(name for run in runs for name in run.names))
    if not wanted:
        whole = [x for group in groups for i, x in enumerate(group.runs) if i not in group.failed]
        few = any(len(run.select("eval/return")) < 2 for run in whole or runs)
        trained = all("train/return" in run.names for run in whole or runs)
        wanted = ["train/return" if few and trained else "eval/return"]
        if wanted[0] not in known and HELD_OUT_ERROR in known:
            wanted = [HELD_OUT_ERROR]
    chosen: dict[str, Metric] = {}
    for pattern in wanted:
        names = [pattern] if pattern in known else [n for n in known if fnmatchcase(n, pattern)]
        if not names:
            hint = suggest(pattern, known) or f"They have: {', '.join(known[:100])}."
            raise InputError(f"No run has the metric {pattern!r}. {hint}")
        for name in names:
            parts = [each for each in known if by_agent and each.startswith(f"{name}/")]
            for metric in [Metric(each, each[len(name) + 1 :]) for each in parts] or [Metric(name)]:
                chosen.setdefault(metric.name, metric)
    return list(chosen.values())


def smoothed(values: np.ndarray, points: int) -> np.ndarray:
    """A centred moving average over ``points`` values. The window is cut short at the ends."""
    places, points = np.arange(len(values)), min(points, 2 * len(values))
    first = np.maximum(places - points // 2, 0)
    stop = np.minimum(places - points // 2 + points, len(values))
    sums = np.concatenate([[0], np.cumsum(values)])
    return (sums[stop] - sums[first]) / (stop - first) if points > 1 else values


def draw(
    groups: list[Group],
    metrics: list[Metric],
    by_time: bool,
    title: str | None,
    kind: str,
    smooth: int = 1,
) -> bytes:
    columns = len(metrics) if len(metrics) <= 3 else math.ceil(math.sqrt(len(metrics)))
    rows = math.ceil(len(metrics) / columns)
    with rc_context(STYLE):
        size = (4.0, 2.8) if len(metrics) == 1 else (3.3 * columns, 2.5 * rows + 0.5)
        figure = Figure(
            figsize=(size[0], size[1] + 0.17 + 0.17 * len(groups) * (len(groups) > 4)),
            layout="constrained",
        )
        drawn: dict[int, Any] = {}
        for place, metric in enumerate(metrics):
            axes = figure.add_subplot(rows, columns, place + 1)
            for index, group in enumerate(groups):
                if line := _draw_group(axes, group, metric.name, by_time, index, smooth):
                    drawn[index] = line
            unit = _in_words(metric)
            repeats = place % columns and unit == _in_words(metrics[place - 1])
            axes.set(title=metric.agent, ylabel=None if repeats else unit)
            _set_x_axis(axes, by_time)
        ids = (Path(group.env).name if ".py:" in group.env else group.env for group in groups)
        envs = ", ".join(dict.fromkeys(ids))
        figure.suptitle(envs if title is None else title, fontsize=10)
        labels = [_with_seeds(groups[index]) for index in drawn]
        across = (
            len(labels)
            if sum(map(len, labels)) < 14 * size[0]
            else 1 + (max(map(len, labels)) < 7 * size[0])
        )
        caption = _caption([groups[index] for index in drawn], smooth)
        _add_legend(figure, list(drawn.values()), labels, across, caption)
        return _saved(figure, kind)


def draw_panels(panels: Sequence[Panel], labels: Sequence[str], by_time: bool) -> dict[str, bytes]:
    """The figure in each format. A group's index in ``labels`` sets its colour."""
    columns = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    rows, width = (
        math.ceil(len(panels) / columns),
        4.0 if columns == 1 else max(2 * COLUMN, 2.2 * columns),
    )
    across = max(1, int(width / (0.55 + 0.065 * max(map(len, [*labels, "random play"])))))
    with rc_context(STYLE):
        height = 2.2 * rows + 0.3 + 0.17 * math.ceil((len(labels) + 1) / across)
        figure, drawn = Figure(figsize=(width, height), layout="constrained"), {}
        for place, panel in enumerate(panels):
            axes = figure.add_subplot(rows, columns, place + 1)
            for group in panel.groups:
                index = labels.index(group.label)
                drawn[index] = _draw_group(axes, group, panel.metric, by_time, index)
            ends = [np.max(line.get_xdata()) for line in axes.lines]
            drawn[len(labels)] = axes.axhline(panel.random, color="0.4", ls=(0, (1, 3)), lw=1)
            axes.set(title=panel.title, ylabel=panel.unit)
            _set_x_axis(axes, by_time, logarithmic=max(ends) > LOG_RATIO * min(ends))
        caption = _caption([group for panel in panels for group in panel.groups])
        names = [[*labels, "random play"][index] for index in sorted(drawn)]
        handles = [drawn[index] for index in sorted(drawn)]
        _add_legend(figure, handles, names, across, caption)
        return {kind: _saved(figure, kind) for kind in KINDS}


def bands(
    curves: Mapping[str, Band], labels: Sequence[str], x_label: str, y_label: str
) -> dict[str, bytes]:
    across = 3 if max(map(len, curves)) < 8 else 2 if max(map(len, curves)) < 18 else 1
    with rc_context(STYLE):
        height = 2.3 + 0.17 * math.ceil(len(curves) / across)
        figure = Figure(figsize=(COLUMN, height), layout="constrained")
        axes, lines = figure.add_subplot(xlabel=x_label, ylabel=y_label), []
        for name, (x, (value, low, high)) in curves.items():
            style = _style(labels.index(name))
            axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
            lines += axes.plot(x, value, linewidth=1.5, marker="o" * (len(x) == 1), **style)
        axes.xaxis.set_major_formatter(FuncFormatter(_short))
        axes.grid(alpha=0.25, linewidth=0.6)
        _add_legend(
            figure, lines, list(curves), across, "Bands: 95% stratified bootstrap interval."
        )
        return {kind: _saved(figure, kind) for kind in KINDS}


def intervals(
    estimates: Mapping[str, Mapping[str, Sequence[Any]]], labels: Sequence[str]
) -> dict[str, bytes]:
    """A panel for each statistic, with each algorithm's value and the ends of its interval."""
    names = list(next(iter(estimates.values())))
    with rc_context(STYLE):
        figure = Figure(figsize=(COLUMN, 0.7 + 0.22 * len(names)), layout="constrained")
        panels = figure.subplots(1, len(estimates), sharey=True, squeeze=False)[0]
        for axes, (title, own) in zip(panels, estimates.items(), strict=True):
            for row, (name, (value, low, high)) in enumerate(own.items()):
                if low is not None:
                    colour = _style(labels.index(name))["color"]
                    axes.barh(row, high - low, 0.6, low, color=colour, alpha=0.5)
                axes.vlines(value, row - 0.3, row + 0.3, color="black")
            axes.use_sticky_edges = False
            axes.set(title=title, ylim=(len(names) - 0.5, -0.5))
            axes.set_yticks(range(len(names)), names)
            axes.grid(axis="x", alpha=0.25, linewidth=0.6)
        return {kind: _saved(figure, kind) for kind in KINDS}


def _style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "ls": DASHES[index % len(DASHES)]}


def _caption(groups: Sequence[Group], smooth: int = 1) -> str:
    seeds = sorted(len(group.runs) for group in groups)
    count = " to ".join(map(str, dict.fromkeys([seeds[0], seeds[-1]])))
    bands = f"Lines: mean of {count} seeds. Bands: 95% Student's t interval."
    smoothing = f"\nEach seed is smoothed over {smooth:,} points." * (smooth > 1)
    return (bands if seeds[-1] > 1 else "One seed") + smoothing


def _set_x_axis(axes: Any, by_time: bool, logarithmic: bool = False) -> None:
    label = "seconds" if by_time else "environment steps"
    if logarithmic:
        axes.set(xlabel=f"{label} (log scale)", xscale="log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set(xlabel=label, xlim=(0, None))
    axes.xaxis.set_major_formatter(FuncFormatter(_short))
    axes.grid(alpha=0.25, linewidth=0.6)


def _add_legend(
    figure: Figure, lines: list[Any], labels: list[str], across: int, title: str
) -> None:
    legend = figure.legend(
        lines,
        ["."] * len(lines),
        loc="outside lower center",
        ncols=across,
        title=title,
        frameon=False,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    legend.get_title().set(multialignment="center", color="0.3", size=8)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # set afterwards: legend() drops labels that start with _


def _saved(figure: Figure, kind: str) -> bytes:
    # Paddle sets the root logger to INFO, at which embedding a PDF's fonts logs hundreds of lines.
    logging.getLogger("fontTools").setLevel(logging.WARNING)
    add_fonts(figure)
    # With no date in them, equal figures are equal files.
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    figure.savefig(
        picture := io.BytesIO(), format=kind, dpi=300, bbox_inches="tight", metadata=undated
    )
    return picture.getvalue()


def _draw_group(
    axes: Any, group: Group, metric: str, by_time: bool, index: int, smooth: int = 1
) -> Any:
    style = _style(index)
    curves = [run.select("seconds" if by_time else "step", metric) for run in group.runs]
    if not (whole := group.unfailed(curves)):
        return None
    # Plot only the range that every seed covers, or the mean would jump as seeds drop out. A failed
    # seed keeps its last value.
    first, last = max(curve[0, 0] for curve in whole), min(curve[-1, 0] for curve in whole)
    curves = [curve for curve in curves if len(curve)]
    x = np.unique(np.concatenate(curves)[:, 0].clip(min(first, last), last))
    x = x if len(x) <= MOST_POINTS else np.linspace(first, last, MOST_POINTS)
    values = np.array([np.interp(x, own[:, 0], smoothed(own[:, 1], smooth)) for own in curves])
    if len(curves) > 1:
        axes.fill_between(x, *interval(values), color=style["color"], alpha=0.18, linewidth=0)
    marker = "o" if len(x) == 1 else None
    return axes.plot(x, values.mean(axis=0), linewidth=1.5, marker=marker, **style)[0]


def _with_seeds(group: Group) -> str:
    failed = f", {len(group.failed)} failed" if group.failed else ""
    return f"{group.label} (n={len(group.runs)}{failed})"


def _in_words(metric: Metric) -> str:
    name = metric.name.removesuffix(f"/{metric.agent}" if metric.agent else "")
    known = {"eval/return": "evaluation return", "train/return": "training return"}
    return known.get(name, name)


def _short(value: float, position: int) -> str:
    unit, suffix = next(
        (u, s) for u, s in ((1e6, "M"), (1e3, "k"), (1, "")) if abs(value) >= u or u == 1
    )
    return f"{value / unit:g}{suffix}"
