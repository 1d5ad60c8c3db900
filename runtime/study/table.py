"""Final scores over seeds, as Markdown or CSV."""

import csv
import io
import re
from typing import Any

import numpy as np
from scipy import stats

from oarlock.study.groups import Group

HEADER = ("config", "metric", "seeds", "steps", "mean", "IQM", "95% low", "95% high")
RESAMPLES = 2000
Row = tuple[Any, ...]


def interval(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 95% percentile bootstrap interval of the mean over the first axis, which is seeds."""
    result = stats.bootstrap(
        (samples,), np.mean, n_resamples=RESAMPLES, method="percentile", random_state=0, batch=100
    )
    return result.confidence_interval.low, result.confidence_interval.high


def final_scores(groups: list[Group], metrics: list[str]) -> list[Row]:
    rows = []
    for metric in metrics:
        for group in groups:
            having = [[line for line in lines if metric in line] for lines in group.runs]
            if last := [lines[-1] for lines in having if lines]:
                scores = np.array([line[metric] for line in last], float)
                ends = map(float, interval(scores)) if len(scores) > 1 else (None, None)
                centres = float(scores.mean()), float(stats.trim_mean(scores, 0.25))
                steps = min(line["step"] for line in last)
                rows.append((group.label, metric, len(scores), steps, *centres, *ends))
    return rows


def as_markdown(rows: list[Row]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, str):  # an underscore within a word is safe
            return re.sub(r"[\\`*\[\]<>|$~&]|\b_|_\b", r"\\\g<0>", " ".join(value.split()))
        if isinstance(value, float):
            return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
        return "" if value is None else f"{value:,}"

    lines = [HEADER, ["---"] * 2 + ["---:"] * 6, *([*map(cell, row)] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def as_csv(rows: list[Row]) -> str:
    def cell(value: Any) -> Any:  # a spreadsheet would run these as formulas
        risky = isinstance(value, str) and re.match(r"[\t\r]|\s*[=+@-]", value)
        return f"'{value}" if risky else value

    text = io.StringIO()
    csv.writer(text).writerows([HEADER, *([*map(cell, row)] for row in rows)])
    return text.getvalue()
