"""Numbers as people write them: with either decimal mark, thousands, currencies and limits."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal
from unicodedata import normalize

DecimalMark = Literal[".", ","]

MISSING_MARKS = frozenset(
    "NA N/A n/a na NaN nan NAN NULL null None none #N/A #NUM! #VALUE! #DIV/0! #REF! #NULL! "
    "? - -- . <NA> \u2013 \u2014".split()
) | {""}
"""What stands for an empty cell among numbers. Among text, each is a category."""
BLANK_MARKS = MISSING_MARKS - {"-", "None", "none"}
"""Those that among text, too, usually mean that nothing is known."""

_LIMIT = re.compile(r"([<>]=?|[≤≥]) ?")
_UNITS = re.compile(r"^([-+(]?) ?[$€£¥] ?| ?[%$€£¥](?=\)?$)")
_ACCOUNTANTS_MINUS = re.compile(r"^\((.+)\)$|^(.+)-$")
_THOUSANDS = {".": r"(,\d\d)*([,'\u2019 ]\d{3})+", ",": r"([.'\u2019 ]\d{3})+"}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}{thousands}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    )
    for mark, thousands in _THOUSANDS.items()
}
_WORDS = {"true": 1.0, "false": 0.0, "inf": float("inf"), "-inf": -float("inf")}


def is_limit(cell: str) -> bool:
    """Such as <0.01, which an instrument writes for what it cannot measure."""
    return bool(_LIMIT.match(cell))


def _readings(cell: str) -> tuple[str, list[DecimalMark]]:
    """The cell without its decorations, and the decimal marks under which that is a number."""
    bare = normalize("NFKC", cell).strip().replace("\u2212", "-")
    bare = _UNITS.sub(r"\1", _LIMIT.sub("", bare, count=1) if is_limit(bare) else bare)
    bare = _ACCOUNTANTS_MINUS.sub(r"-\1\2", bare)
    marks: list[DecimalMark] = [".", ","]
    return bare, [mark for mark in marks if _NUMBER[mark].fullmatch(bare)]


def is_number(cell: str) -> bool:
    return bool(_readings(cell)[1])


def is_ambiguous(cell: str) -> bool:
    """Whether its value depends on the decimal mark, as that of 1,234 does."""
    return ("." in cell or "," in cell) and len(_readings(cell)[1]) == 2


def parse_number(cell: str, decimal: DecimalMark) -> float | None:
    """None if it is no number. `decimal` holds only where the cell itself cannot tell."""
    bare, marks = _readings(cell)
    if not marks:
        return _WORDS.get(bare.lower())
    mark = decimal if decimal in marks else marks[0]
    return float(re.sub(rf"[^-+\deE{mark}]", "", bare).replace(",", "."))


def shown_decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The mark that a column's numbers show. A column of dates or other text shows none."""
    readings = [_readings(cell)[1] for cell in set(cells) - MISSING_MARKS]
    votes = Counter(marks[0] for marks in readings if len(marks) == 1)
    if not votes or 2 * sum(map(bool, readings)) <= len(readings):
        return None
    return max(sorted(votes, reverse=True), key=votes.__getitem__)


def is_number_or_gap(text: str) -> bool:
    return text in MISSING_MARKS or is_number(text)
