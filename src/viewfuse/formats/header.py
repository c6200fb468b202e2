"""Find where a table starts and ends among a file's rows, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from viewfuse.formats.numbers import MISSING_MARKS, is_number, is_number_or_gap, parse_number
from viewfuse.formats.titles import text_titles

Record = list[str]
CHECKED_COLUMNS = 200  # of a wide table, these are enough to tell a header
MIN_AXIS = 8  # so many rising numbers in a row are wavelengths or times, not chance
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|median|sd|std?\.? ?dev\.?):?", re.I)


class Head(NamedTuple):
    start: int
    """The number of the record at which the header, or else the data, starts."""
    first: Record
    body: list[Record]
    width: int


def _is_known_title(cell: str, is_title: Callable[[str], bool]) -> bool:
    """A number may be one too, but is more likely data."""
    return bool(cell) and is_title(cell) and not is_number(cell)


def _is_heading(row: Record, below: Record, is_title: Callable[[str], bool]) -> bool:
    """A comment, or headings over groups of columns, above the row that has the titles."""
    if row[0].startswith("#") and len(row) != len(below):
        return True
    if all(row) and not row[0].startswith("#"):
        return False
    if not row[0] and all(row[1:]) and all(map(is_number_or_gap, below[1:])):
        return False  # the ids of samples, above a feature's name and its values
    here, there = (any(_is_known_title(cell, is_title) for cell in x) for x in (row, below))
    return there and not here


def find_head(records: list[Record], is_title: Callable[[str], bool]) -> Head:
    """Pass over any title: it is narrower than the table, or padded with empty cells."""
    filled = [(number, row) for number, row in enumerate(records) if any(row)]
    width = Counter(len(row) for _, row in reversed(filled)).most_common(1)[0][0]
    usual_cells = Counter(sum(map(bool, row)) for _, row in filled).most_common(1)[0][0]
    fewest = min(max(2, usual_cells // 2), usual_cells)
    is_full = [len(row) >= width - 1 and sum(map(bool, row)) >= fewest for _, row in filled]
    is_full[0] |= (
        width == len(filled[0][1]) == 2 and not filled[0][1][0]
    )  # only its corner is blank
    start = is_full.index(True) if any(is_full) else 0
    if width == 1:  # nothing to compare widths with, so only a known title ends a heading
        start = next((i for i, (_, row) in enumerate(filled[:5]) if is_title(row[0])), 0)
    rows = [row for _, row in filled]
    while start + 1 < len(rows) and _is_heading(rows[start], rows[start + 1], is_title):
        start += 1
    number, first = filled[start]
    return Head(number, first, [row for _, row in filled[start + 1 :]], width)


def is_units(row: Record, below: list[Record]) -> bool:
    """A row under the titles that names no sample, and has only words over columns of numbers."""
    if not row or row[0].casefold() not in ("", "unit", "units"):
        return False
    filled = [n for n in range(1, min(len(row), CHECKED_COLUMNS)) if row[n] not in MISSING_MARKS]
    columns = [[x[n] for x in below if n < len(x)] for n in filled]
    are_numbers = all(2 * sum(map(is_number, cells)) > len(cells) for cells in columns)
    return bool(filled) and are_numbers and not any(is_number(row[n]) for n in filled)


def _is_footer(row: list[object]) -> bool:
    """A spreadsheet's totals or means, or a remark with nothing beside it."""
    first, *others = row
    if not isinstance(first, str) or len(others) < 2:
        return False
    if all(cell != cell for cell in others):  # NaN
        return not re.fullmatch(r"[\w./-]+", first)
    has_text = any(isinstance(cell, str) and not is_number(cell) for cell in others)
    return not has_text and bool(_SUMMARY.fullmatch(first))


def only_data(cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Without footers, repeats of the header and blank margins; and what was passed over."""
    margins = [t for t in cells if re.fullmatch(r"(#\d+)?", str(t)) and not cells[t].count()]
    cells, passed_over = cells.drop(columns=margins) if margins else cells, []
    while len(cells) > 2 and _is_footer(cells.iloc[-1].tolist()):
        passed_over.append(f"the row below the table, {cells.iloc[-1, 0]!s}")
        cells = cells.iloc[:-1]
    if cells.shape[1] > 1 and len(text_titles(cells)) == cells.shape[1]:
        is_header = (cells.iloc[:, 1:] == cells.columns[1:]).all(axis=1)
        passed_over += [f"{is_header.sum()} repeats of the header"] if is_header.any() else []
        cells = cells[~is_header]
    return cells, passed_over


def _rises(row: Record) -> bool:
    values = [parse_number(cell, ".") for cell in row[1:-1][:CHECKED_COLUMNS]]
    steps = [a is not None and b is not None and a < b for a, b in pairwise(values)]
    return len(steps) >= MIN_AXIS and all(steps)


def _numbers_its_columns(first: Record, body: list[Record]) -> bool:
    """As pandas does, or as a spectrum's wavelengths do."""
    counting = [[str(n) for n in range(start, start + len(first) - 1)] for start in (0, 1)]
    if len(first) > 3 and (first[:-1] in counting or ["", *counting[0]] == first):
        return True
    return _rises(first) and not any(map(_rises, body[:5]))


def is_header(head: Head, is_title: Callable[[str], bool], usual: bool | None) -> bool:
    """`usual` holds where the rows cannot tell."""
    first, body = head.first, head.body
    if any(_is_known_title(cell, is_title) for cell in first):
        return True
    if _numbers_its_columns(first, body):
        return True
    has_numbers = False
    for index, cell in enumerate(first[:CHECKED_COLUMNS]):
        below = {row[index] for row in body if index < len(row)} - MISSING_MARKS
        if below and all(map(is_number, below)):
            if cell not in MISSING_MARKS and not is_number(cell):
                return True
            has_numbers = True
    if usual is not None:
        return usual
    recurs = any(cell and [cell] == row[i : i + 1] for row in body for i, cell in enumerate(first))
    return not (has_numbers or recurs)
