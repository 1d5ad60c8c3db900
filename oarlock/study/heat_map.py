"""Draws a round robin's results."""

import io
import logging

import numpy as np

from oarlock.study.tournament import Results

MOST_WITH_NUMBERS = 12  # players of a side
CELL_INCHES, LETTER_INCHES = 0.62, 0.075


def draw_heat_map(results: Results, title: str) -> bytes:
    """A panel for each side's return, darker where that side does better."""
    # Importing Paddle sets the root logger to INFO, at which matplotlib's first use is noisy.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.WARNING)
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from oarlock.fonts import add_fonts

    rows, columns = results.sides
    most = max(len(rows.entrants), len(columns.entrants))
    cell = CELL_INCHES if most <= MOST_WITH_NUMBERS else 0.2
    left, below = (LETTER_INCHES * max(map(len, side.labels)) for side in results.sides)
    width = left + 2 * max(cell * len(columns.entrants), 1.6) + 2.8
    height = 0.7 * below + max(cell * len(rows.entrants), 1.2) + 1.5
    with rc_context({"text.parse_math": False}):  # a $ in a user's name stays a $
        figure = Figure(figsize=(width, height), layout="constrained")
        panels = figure.subplots(1, 2, sharey=True)
        for axes, side, colours in zip(panels, results.sides, ("Oranges", "Blues"), strict=True):
            means = results.returns(side).mean(axis=2)
            decimals = max(0, 2 - int(np.floor(np.log10(np.abs(means).max() or 1))))
            image = axes.imshow(means, cmap=colours, aspect="auto")
            figure.colorbar(image, ax=axes)
            axes.set(title=f"return of {side.name}", xlabel=f"plays {columns.name}")
            slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            axes.set_xticks(range(len(columns.entrants)), columns.labels, **slanted)
            for (row, column), mean in np.ndenumerate(means) if cell == CELL_INCHES else ():
                colour = "white" if image.norm(mean) > 0.6 else "black"
                text = f"{mean:,.{decimals}f}"
                axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=9)
        panels[0].set_yticks(range(len(rows.entrants)), rows.labels)
        panels[0].set_ylabel(f"plays {rows.name}")
        figure.suptitle(title)
        add_fonts(figure)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=130)
    return picture.getvalue()
