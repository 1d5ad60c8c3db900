"""Draws text as a picture, for the video of a game that has only a text form."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT, MARGIN = 480, 360, 20
MOST_COLUMNS = 60


def text_picture(text: str) -> np.ndarray:
    """Each character has a cell of its own, so that a board's rows line up."""
    from matplotlib.font_manager import findfont  # slow, and only videos need it

    font_file = findfont("DejaVu Sans Mono")  # it has the lines that boards are drawn with
    lines = [
        part
        for line in text.rstrip().splitlines()
        for part in textwrap.wrap(line, MOST_COLUMNS, drop_whitespace=False) or [""]
    ] or [""]
    columns = max(1, *map(len, lines))
    is_board = columns <= 2 * len(lines)  # whose cells are square
    aspect = 1 if is_board else 0.55
    size = min((WIDTH - 2 * MARGIN) / (aspect * columns), (HEIGHT - 2 * MARGIN) / len(lines))
    left, top = (WIDTH - aspect * size * columns) / 2, (HEIGHT - size * len(lines)) / 2
    picture = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.truetype(font_file, max(0.8 * size, 1))
    for row, line in enumerate(lines):
        for column, character in enumerate(line):
            centre = left + (column + 0.5) * aspect * size, top + (row + 0.5) * size
            draw.text(centre, character, "black", font, anchor="mm")
    return np.array(picture)
