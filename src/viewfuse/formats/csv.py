"""CSV and TSV files, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import clevercsv
import numpy as np
import pandas as pd

from viewfuse.errors import InputError, reading
from viewfuse.formats.header import Head, find_head, is_footer, is_header
from viewfuse.formats.numbers import (
    MISSING_MARKS,
    DecimalMark,
    is_ambiguous,
    is_number,
    shown_decimal_mark,
)
from viewfuse.formats.titles import distinct_titles, text_titles
from viewfuse.settings import ReadSettings, Section

MAX_BYTES, MAX_COLUMNS = 16 * 2**30, 1_000_000
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""In order of preference. Among all that exist, detection goes wrong."""
ONE_COLUMN = "\x1f"  # a separator that no file holds
HEAD_LINES, HEAD_CHARACTERS, HEAD_CELLS = 200, 2_000_000, 20_000
DETECTION_LINES, DETECTION_LINE_LENGTH = 40, 4000
CHUNK_CELLS = 10_000_000
_PLAIN_NUMBER = re.compile(r"[-+]?(\d{1,15}|\d*[.,]\d+|\d+[.,])([eE][-+]?\d+)?")


class Dialect(Section):
    separator: str
    decimal: DecimalMark | None
    """None where no number has a decimal mark."""
    encoding: str
    header: bool


class Expected(NamedTuple):
    """What is known of a file before it is read."""

    is_title: Callable[[str], bool]
    stays_text: Callable[[str], bool]
    """By title. Such a column keeps its spelling, and has no say in the decimal mark."""
    dialect: Dialect | None = None
    """That of the training file, which holds where this one cannot tell."""
    titles_by_width: Mapping[int, list[str]] = {}
    """For a file with no header."""


@dataclass(frozen=True)
class RawTable:
    """A column holds numbers if all of its cells plainly are, and else its text as written.

    The index counts the file's data rows from 0. Rows of empty cells are kept, since one may
    stand for a sample that lacks this view.
    """

    source: Path | str
    cells: pd.DataFrame
    dialect: Dialect | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def titles(self) -> list[str]:
        return self.cells.columns.tolist()


class _Layout(NamedTuple):
    dialect: Dialect
    quoting: Any
    skipped_records: int
    titles: list[str]


def _encoding(path: Path) -> str:
    matches = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=10)
    possible = {name for match in matches for name in match.could_be_from_charset}
    if not possible:
        raise InputError(f"{path}: is not UTF-8 text. Name its encoding in data.encoding.")
    return min(possible, key=ENCODINGS.index)


def _first_lines(path: Path, encoding: str) -> list[str]:
    with path.open(encoding=encoding, newline="") as file:
        lines = file.readlines(HEAD_CHARACTERS)[:HEAD_LINES]
        lines += islice(file, max(5 - len(lines), 0))
    return [line.removeprefix("\ufeff") for line in lines]


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Whether the separator is only part of some cells, as in 1,5 or `not sure`."""
    is_whole = [separator not in line for line in lines]
    if separator == " ":
        return 2 * sum(is_number(line.split()[-1]) for line in lines) < len(lines)
    if separator == "," and any(is_whole) and all(map(is_number, lines[1:])):
        return True
    return 4 * sum(is_whole[5:]) > len(lines)


def _separator(lines: list[str], expected: Expected) -> str:
    lines = [line.strip("\r\n") for line in lines if line.strip()][:DETECTION_LINES]
    if usual := expected.dialect and expected.dialect.separator:
        titles = [cell.strip('" ') for cell in lines[0].split(usual)]
        if len(titles) > 1 and sum(map(expected.is_title, titles)) > 1:
            return usual
    sample = "".join(line[:DETECTION_LINE_LENGTH] + "\n" for line in lines)
    for choices in (",;\t|", " "):  # spaces are common inside cells, so they come last
        found = clevercsv.Detector().detect(sample, delimiters=list(choices))
        separator = found.delimiter if found else None
        if separator and not _is_one_column(lines, separator):
            return separator
    return ONE_COLUMN


def _titles(head: Head, header: bool, expected: Expected) -> list[str]:
    if not header:
        return expected.titles_by_width.get(head.width) or list(map(str, range(head.width)))
    titles = head.first
    if len(titles) == head.width - 1 and any(row[-1] for row in head.body):
        titles = ["", *titles]  # R leaves out the title of its row names
    return distinct_titles(titles + [""] * (head.width - len(titles)))


def _file_decimal_mark(columns: list[Any]) -> DecimalMark | None:
    votes = Counter(filter(None, map(shown_decimal_mark, columns)))
    return max(sorted(votes, reverse=True), key=votes.__getitem__, default=None)


def _parse(path: Path, layout: _Layout, text: Collection[int]) -> pd.DataFrame:
    """Columns are numbered. One that turns out not to be plain numbers is read again as text."""
    dialect, width, marks = layout.dialect, len(layout.titles), list(MISSING_MARKS)
    chunks: Any = pd.read_csv(
        path,
        sep=dialect.separator,
        decimal=dialect.decimal or ".",
        encoding=dialect.encoding,
        quoting=layout.quoting,
        skiprows=layout.skipped_records,
        skipinitialspace=True,
        header=None,
        names=range(width + 1),  # the spare one shows any row that is too long
        dtype=dict.fromkeys(text, object),
        keep_default_na=False,
        na_values={n: [""] if n in text else marks for n in range(width + 1)},
        low_memory=False,
        chunksize=CHUNK_CELLS // width,
    )
    parts, late_text = [], set[int]()
    with chunks:
        for chunk in chunks:
            if chunk.pop(width).notna().any() or not isinstance(chunk.index, pd.RangeIndex):
                raise ValueError(f"a row has more than {width} cells")
            late_text |= set(text_titles(chunk)).difference(text)
            parts.append(chunk.copy())  # which joins the columns into a few blocks
    if late_text:
        parts.clear()
        return _parse(path, layout, {*text, *late_text})
    table = pd.concat(parts) if len(parts) > 1 else parts[0]
    for number in text:
        codes, distinct = pd.factorize(table[number])
        stripped = np.array([*(cell.strip() or np.nan for cell in distinct), np.nan], dtype=object)
        table[number] = pd.Series(stripped[codes], dtype=object)
    return table


def _has_swallowed_rows(table: pd.DataFrame, separator: str) -> bool:
    """Whether a quotation mark, such as one for inches, has run on over the rows after it. Each
    line inside such a cell has as many separators as a row.
    """
    cells = [c for title in text_titles(table) for c in table[title].dropna().unique() if "\n" in c]
    per_line = table.shape[1] - 1
    return bool(cells and per_line) and all(
        cell.count(separator) == per_line * cell.count("\n") for cell in cells
    )


def _settle_decimal_mark(path: Path, columns: list[Any], separator: str) -> DecimalMark | None:
    """For a file in which no number shows the mark."""
    found: DecimalMark | None = None
    for cells in ([cell for cell in column if is_number(cell)] for column in columns):
        if doubtful := next(filter(is_ambiguous, cells), None):
            # With semicolons, 950 beside 1.200 is likely to be the continental way to write 1200.
            if "," in doubtful or (separator == ";" and any("." not in cell for cell in cells)):
                raise InputError(
                    f"{path}: {doubtful} could have decimals or thousands. "
                    'Set data.decimal to "," or ".".'
                )
            found = "."
    return found


def _find_layout(
    lines: list[str], settings: ReadSettings, expected: Expected, encoding: str, quoting: Any
) -> tuple[_Layout, list[list[str]]]:
    """The layout, less its decimal mark, and each column's first cells."""
    separator = settings.separator or _separator(lines, expected)
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    head = find_head([[cell.strip() for cell in row] for row in reader], expected.is_title)
    header = settings.header
    if header is None:
        header = is_header(head, expected.is_title, getattr(expected.dialect, "header", None))
    titles = _titles(head, header, expected)
    rows = (head.body if header else [head.first, *head.body])[: HEAD_CELLS // head.width + 2]
    columns = [[row[n] for row in rows if n < len(row)] for n in range(len(titles))]
    dialect = Dialect(separator=separator, decimal=None, encoding=encoding, header=header)
    return _Layout(dialect, quoting, head.start + header, titles), columns


def _is_plain(first_cells: list[str]) -> bool:
    """Whether a column starts as numbers that pandas' fast parser reads rightly."""
    filled = set(first_cells) - MISSING_MARKS
    if any(cell.isdigit() and cell[0] == "0" and len(cell) > 1 for cell in filled):
        return False  # its zeros matter if it is an id
    return all(map(_PLAIN_NUMBER.fullmatch, filled))


def _with_decimal(layout: _Layout, decimal: DecimalMark | None) -> _Layout:
    return layout._replace(dialect=layout.dialect.updated({"decimal": decimal}))


def _read(
    path: Path, settings: ReadSettings, expected: Expected, encoding: str, quoting: Any
) -> RawTable:
    if not "".join(lines := _first_lines(path, encoding)).strip(',;\t|" \r\n'):
        raise InputError(f"{path}: is empty")
    layout, heads = _find_layout(lines, settings, expected, encoding, quoting)
    if len(heads) > MAX_COLUMNS:
        raise InputError(f"{path}: has over {MAX_COLUMNS:,} columns, the limit. Select fewer.")
    voters = {n for n, title in enumerate(layout.titles) if not expected.stays_text(title)}
    shown = settings.decimal or _file_decimal_mark([heads[n] for n in sorted(voters)[:HEAD_CELLS]])
    layout = _with_decimal(layout, shown or getattr(expected.dialect, "decimal", None))
    other_mark = "." if layout.dialect.decimal == "," else ","
    text = {
        number
        for number, cells in enumerate(heads)
        if number not in voters or not _is_plain(cells) or other_mark in "".join(cells)
    }
    table = _parse(path, layout, text)
    if not shown:  # the first rows could not tell, so ask all cells that are not plain numbers
        columns = [table[n].dropna().unique() for n in text_titles(table) if n in voters]
        decimal = _file_decimal_mark(columns) or layout.dialect.decimal
        columns += [heads[number] for number in voters - text]
        decimal = decimal or _settle_decimal_mark(path, columns, layout.dialect.separator)
        is_misread = (decimal or ".") == other_mark
        layout = _with_decimal(layout, decimal)
        table = _parse(path, layout, text) if is_misread else table
    if quoting != csv.QUOTE_NONE and _has_swallowed_rows(table, layout.dialect.separator):
        with suppress(ValueError):  # unless it was a cell of several lines after all
            return _read(path, settings, expected, encoding, csv.QUOTE_NONE)
    blank = [n for n in text if re.fullmatch(r"(#\d+)?", layout.titles[n]) and not table[n].count()]
    cells = table.set_axis(layout.titles, axis=1).drop(columns=[layout.titles[n] for n in blank])
    notes = []
    while len(cells) > 2 and is_footer(cells.iloc[-1].tolist()):
        notes.append(f"{path.name}: passed over the row below the table, {cells.iloc[-1, 0]}.")
        cells = cells.iloc[:-1]
    if skipped := layout.skipped_records - layout.dialect.header:
        notes.append(f"{path.name}: passed over {skipped} rows above the table.")
    if encoding == "cp1252" and not settings.encoding:
        notes.append(f"{path.name}: is read as Windows-1252. If that is wrong, set data.encoding.")
    return RawTable(path, cells, layout.dialect, notes)


def read_csv(path: Path, settings: ReadSettings, expected: Expected) -> RawTable:
    """The table in a file. `settings` override what would else be guessed."""
    with reading(path, "a table", "Give every row the same number of cells."):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {MAX_BYTES >> 30} GiB for a table")
        encoding = settings.encoding or _encoding(path)
        try:
            return _read(path, settings, expected, encoding, csv.QUOTE_MINIMAL)
        except (csv.Error, pd.errors.ParserError):  # perhaps a quotation mark is never closed
            return _read(path, settings, expected, encoding, csv.QUOTE_NONE)
