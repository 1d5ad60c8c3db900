"""Numbers as spreadsheets write them: with either decimal mark, and with thousands grouped."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from oarlock.flags import TRUTHS

# With the words of German, French and Spanish spreadsheets.
_TRUTHS = TRUTHS | dict.fromkeys(("wahr", "vrai", "verdadero"), True)
_TRUTHS |= dict.fromkeys(("falsch", "faux", "falso"), False)
_OTHER = {".": ",", ",": "."}
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_LAST_MARK = re.compile(r"[-+]?[\d.,\s']*([.,])\d+([eE][-+]?\d+)?")


class CellError(ValueError):
    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


def mark_shown_by(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in map(_plain, cells):
        if (found := _LAST_MARK.fullmatch(cell)) and not _COULD_BE_THOUSANDS.fullmatch(cell):
            return found[1] if cell.count(found[1]) == 1 else _OTHER[found[1]]
    return None


def as_floats(cells: Sequence[str], mark: str | None, blank: float) -> np.ndarray:
    """``mark`` is None while the file has not shown its own. Raises CellError."""
    text = "\n".join(cells)
    if "_" not in text and (mark == "." or "." not in text):
        try:
            quick = text.replace(",", ".").split("\n") if mark == "," else cells
            return np.array([*map(float, quick)]).reshape(len(cells))
        except ValueError:
            pass  # read them one by one, to find which is not plain
    known = dict.fromkeys(cells, blank)
    for cell in filter(str.strip, known):
        try:
            known[cell] = _number(_plain(cell), mark)
        except ValueError as error:
            raise CellError(cells.index(cell), f"{cell!r:.80} {error}") from None
    return np.array([known[cell] for cell in cells])


def _plain(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")


def _number(cell: str, mark: str | None) -> float:
    if cell.lower() in _TRUTHS:
        return float(_TRUTHS[cell.lower()])
    if mark is None and _COULD_BE_THOUSANDS.fullmatch(cell):
        raise ValueError('is ambiguous. Set data.decimal to "." or ",": the mark before a fraction')
    mark = mark or "."
    groups = rf"[\s'\N{{RIGHT SINGLE QUOTATION MARK}}{_OTHER[mark]}]"
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{mark}]\d*)?", cell):
        cell = re.sub(groups, "", cell)
    if _OTHER[mark] in cell and _LAST_MARK.fullmatch(cell):
        raise ValueError(f"is not a number with the file's decimal mark, which is {mark!r}")
    if not re.fullmatch(rf"[-+]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?|nan|inf)", cell.lower()):
        raise ValueError("is not a number")
    return float(cell.replace(",", "."))
