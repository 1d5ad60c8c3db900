"""Final scores over seeds, as Markdown, CSV or LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit  # scipy.stats would take longer to import than all the drawing

from oarlock.study.aggregates import interquartile_mean
from oarlock.study.groups import Group

HEADER = ("config", "metric", "seeds", "steps", "mean", "IQM", "95% low", "95% high", "note")
Row = tuple[Any, ...]
# What pdflatex has only in formulas.
_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≈≠∞"
_COMMANDS = """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho
sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega leq geq
approx neq infty"""
_IN_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {letter: f"$\\{name}$" for letter, name in zip(_SYMBOLS, _COMMANDS.split(), strict=True)}
    | {"-": "{-}", "[": "{[}", "*": "{*}"}  # no dashes from hyphens, and no arguments to a \\
)


def interval(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Student's 95% interval of the mean over the first axis, which is seeds."""
    count, mean = len(samples), samples.mean(axis=0)
    margin = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / count**0.5
    return mean - margin, mean + margin


def centre_and_interval(scores: Any) -> tuple[float, float | None, float | None]:
    """The mean and its 95% interval. The bounds are None for a single seed."""
    low, high = map(float, interval(np.asarray(scores))) if len(scores) > 1 else (None, None)
    return float(np.mean(scores)), low, high


def final_scores(groups: list[Group], metrics: list[str]) -> list[Row]:
    """The rows end with a note only if some group has one."""
    rows, has_notes = [], any(group.note for group in groups)
    for metric in metrics:
        for group in groups:
            curves = [run.select("step", metric) for run in group.runs]
            if scores := [curve[-1, 1] for curve in curves if len(curve)]:
                steps = min(curve[-1, 0] for curve in group.unfailed(curves))
                mean, *ends = centre_and_interval(scores)
                centres = mean, float(interquartile_mean(np.array([scores])))
                row = (group.label, metric, len(scores), int(steps), *centres, *ends)
                rows.append((*row, group.note) if has_notes else row)
    return rows


def as_number(value: float | None) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
    return "" if value is None else f"{value:,}"


def as_text(text: str) -> str:
    """Escapes text as one line of Markdown. An underscore within a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|$~&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def as_markdown(rows: Sequence[Row], header: Row = HEADER, aligned: bool = False) -> str:
    def cell(value: Any) -> str:
        return as_text(value) if isinstance(value, str) else as_number(value)

    columns, header = [], header[: len(rows[0])] if rows else header
    for name, *values in zip(header, *rows, strict=True):
        texts = [name, *map(cell, values)]
        width, is_text = max(map(len, texts)) * aligned, any(type(v) is str for v in values)
        texts = [text.ljust(width) if is_text else text.rjust(width) for text in texts]
        columns.append([texts[0], ("---" if is_text else "---:").rjust(width, "-"), *texts[1:]])
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))


def as_latex(rows: Sequence[Row], header: Row = HEADER) -> str:
    """A ``tabular`` that needs no package. A cell may be a pair: a mean, and its margin or None."""

    def cell(value: Any) -> str:
        if isinstance(value, tuple):
            return r" $\pm$ ".join(cell(part) for part in value if part is not None)
        if isinstance(value, str):
            return " ".join(value.split()).translate(_IN_LATEX)
        digits, _, power = as_number(value).partition("e")
        return digits.replace("-", "$-$") + (rf"$\times 10^{{{int(power)}}}$" if power else "")

    header = header[: len(rows[0])] if rows else header
    sides = "".join(
        "l" if str in map(type, own) else "r" for _, *own in zip(header, *rows, strict=True)
    )
    first, *others = (" & ".join(map(cell, row)) + r" \\" for row in (header, *rows))
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", first, r"\hline", *others, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def as_csv(rows: Sequence[Row], header: Row = HEADER) -> str:
    def cell(value: Any) -> Any:  # a spreadsheet would run these as formulas
        risky = isinstance(value, str) and re.match(r"[\t\r]|\s*[=+@-]", value)
        return f"'{value}" if risky else value

    text, header = io.StringIO(), header[: len(rows[0])] if rows else header
    csv.writer(text).writerows([header, *([*map(cell, row)] for row in rows)])
    return text.getvalue()
