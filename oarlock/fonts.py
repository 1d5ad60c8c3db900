"""Fonts for the characters that matplotlib's own lacks, such as Chinese ones."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def add_fonts(figure: Figure) -> None:
    """Gives each text an installed font to fall back on, if it needs one."""
    for text in figure.findobj(Text):
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        lacking = {x for x in text.get_text() if x.isprintable() and not own.get_char_index(ord(x))}
        if lacking and (family := _family_with(frozenset(lacking))):
            text.set_fontfamily([*text.get_fontfamily(), family])


@cache
def _family_with(characters: frozenset[str]) -> str | None:
    """matplotlib's list of fonts is made once, so it may lack one that was installed since."""
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError, NotImplementedError):  # a font that it cannot use
            font = FT2Font(path)
            if all(font.get_char_index(ord(x)) for x in characters):
                font_manager.fontManager.addfont(path)
                return font.family_name
    return None
