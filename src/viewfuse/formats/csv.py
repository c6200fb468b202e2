"""CSV and TSV files, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from viewfuse.errors import InputError, reading
from viewfuse.formats.dialect import (
    Dialect,
    TextSource,
    file_decimal_mark,
    find_encoding,
    find_separator,
    has_thousands,
    settle_decimal_mark,
    usual_decimal_mark,
)
from viewfuse.formats.header import Head, find_head, is_header, is_units, only_data
from viewfuse.formats.numbers import MISSING_MARKS
from viewfuse.formats.titles import distinct_titles, text_titles
from viewfuse.settings import ReadSettings

MAX_BYTES, MAX_COLUMNS = 16 * 2**30, 1_000_000
HEAD_LINES, HEAD_CHARACTERS, HEAD_CELLS = 200, 2_000_000, 20_000
CHUNK_CELLS = 10_000_000
_PLAIN_NUMBER = re.compile(r"[-+]?(\d{1,15}|\d*[.,]\d+|\d+[.,])([eE][-+]?\d+)?")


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
    short_rows: bool
    has_units: bool


def _first_lines(source: TextSource, encoding: str) -> list[str]:
    with io.TextIOWrapper(source.open(), encoding, newline="") as file:
        lines = file.readlines(HEAD_CHARACTERS)[:HEAD_LINES]
        lines += islice(file, max(5 - len(lines), 0))
    return [line.removeprefix("\ufeff") for line in lines]


def _titles(head: Head, header: bool, expected: Expected) -> list[str]:
    if not header:
        return expected.titles_by_width.get(head.width) or list(map(str, range(head.width)))
    titles = head.first
    if len(titles) == head.width - 1 and any(row[-1] for row in head.body):
        names = [row[0] for row in head.body]  # R leaves out the title of its row names
        if len(set(names)) < len(names) or any(re.fullmatch(r"-?\d*[.,]\d+", x) for x in names):
            raise ValueError(f"its rows have {head.width} cells, and its header {len(titles)}")
        titles = ["", *titles]
    return distinct_titles(titles + [""] * (head.width - len(titles)))


def _parse(source: TextSource, layout: _Layout, text: Collection[int]) -> pd.DataFrame:
    """Columns are numbered. One that turns out not to be plain numbers is read again as text."""
    dialect, width = layout.dialect, len(layout.titles)
    chunks: Any = pd.read_csv(
        file := source.open(),
        sep=dialect.separator,
        decimal=dialect.decimal or ".",
        encoding=dialect.encoding,
        quoting=layout.quoting,
        skiprows=layout.skipped_records,
        skipinitialspace=True,
        header=None,
        names=range(width + 1),  # the spare one shows any row that is too long
        # A space keeps NA in a text column from `na_values`. A list for each column is slow.
        converters=dict.fromkeys(text, " {}".format),
        keep_default_na=False,
        na_values=list(MISSING_MARKS),
        low_memory=False,
        chunksize=CHUNK_CELLS // width,
    )
    parts, late_text = [], set[int]()
    with file, chunks:
        for chunk in chunks:
            if chunk[width].notna().any() or not isinstance(chunk.index, pd.RangeIndex):
                raise ValueError(f"a row has more than {width} cells")
            parts.append(chunk.copy().iloc[:, :width])  # copying joins columns into a few blocks
            late_text |= set(text_titles(parts[-1])).difference(text)
    if late_text:
        parts.clear()
        return _parse(source, layout, {*text, *late_text})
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


def _find_layout(
    lines: list[str], settings: ReadSettings, expected: Expected, encoding: str, quoting: Any
) -> tuple[_Layout, list[list[str]]]:
    """The layout, less its decimal mark, and each column's first cells."""
    separator = settings.separator or find_separator(lines, expected.dialect, expected.is_title)
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
    records = [[cell.strip() for cell in row] for row in reader]
    head, second = find_head(records, expected.is_title), []
    if head.body and records[head.start + 1] is head.body[0]:
        second = head.body[0]
    if has_units := settings.header is not False and is_units(second, head.body[1:]):
        head = head._replace(body=head.body[1:])
    header = settings.header
    if header is None and has_units:
        header = True
    elif header is None:
        header = is_header(head, expected.is_title, getattr(expected.dialect, "header", None))
    titles = _titles(head, header, expected)
    rows = (head.body if header else [head.first, *head.body])[: HEAD_CELLS // head.width + 2]
    columns = [[row[n] for row in rows if n < len(row)] for n in range(len(titles))]
    dialect = Dialect(separator=separator, decimal=None, encoding=encoding, header=header)
    short_rows = any(1 < len(row) < len(head.first) and head.first[-1] for row in head.body)
    return _Layout(
        dialect, quoting, head.start + header + has_units, titles, short_rows, has_units
    ), columns


def _is_plain(first_cells: list[str]) -> bool:
    """Whether a column starts as numbers that pandas' fast parser reads rightly."""
    filled = set(first_cells) - MISSING_MARKS
    if any(cell.isdigit() and cell[0] == "0" and len(cell) > 1 for cell in filled):
        return False  # its zeros matter if it is an id
    return all(map(_PLAIN_NUMBER.fullmatch, filled))


def _read(
    source: TextSource, settings: ReadSettings, expected: Expected, encoding: str, quoting: Any
) -> RawTable:
    path = source.path
    if not "".join(lines := _first_lines(source, encoding)).strip(',;\t|" \r\n'):
        raise InputError(f"{path}: is empty")
    layout, heads = _find_layout(lines, settings, expected, encoding, quoting)
    if len(heads) > MAX_COLUMNS:
        raise InputError(f"{path}: has over {MAX_COLUMNS:,} columns, the limit. Select fewer.")
    voters = {n for n, title in enumerate(layout.titles) if not expected.stays_text(title)}
    shown = settings.decimal or file_decimal_mark([heads[n] for n in sorted(voters)[:HEAD_CELLS]])
    usual = usual_decimal_mark(expected.dialect, layout.dialect.separator)
    layout = layout._replace(dialect=layout.dialect.updated({"decimal": shown or usual}))
    other_mark = "." if layout.dialect.decimal == "," else ","
    text = {
        number
        for number, cells in enumerate(heads)
        if number not in voters or not _is_plain(cells) or other_mark in "".join(cells)
    }
    table = _parse(source, layout, text)
    columns = [table[n].dropna().unique() for n in text_titles(table) if n in voters]
    decimal = shown or file_decimal_mark(columns) or usual  # the first rows may not have told
    if decimal is None:
        plain = [heads[number] for number in voters - text]
        decimal = settle_decimal_mark(path, columns + plain, layout.dialect.separator)
    found = {"decimal": decimal, "thousands": has_thousands(columns, decimal)}
    layout = layout._replace(dialect=layout.dialect.updated(found))
    if (decimal or ".") == other_mark:
        table = _parse(source, layout, text)
    if quoting != csv.QUOTE_NONE and _has_swallowed_rows(table, layout.dialect.separator):
        with suppress(ValueError):  # unless it was a cell of several lines after all
            return _read(source, settings, expected, encoding, csv.QUOTE_NONE)
    cells, passed_over = only_data(table.set_axis(layout.titles, axis=1))
    if skipped := layout.skipped_records - layout.dialect.header - layout.has_units:
        passed_over.insert(0, f"{skipped} rows above the table")
    if layout.has_units:
        passed_over.append("a row of units under the titles")
    notes = [f"{path.name}: skipped {'; '.join(passed_over)}."] if passed_over else []
    if layout.short_rows:
        notes.append(f"{path.name}: some rows have too few cells; their last ones count as empty.")
    if encoding == "cp1252" and not settings.encoding:
        notes.append(f"{path.name}: is read as Windows-1252. If that is wrong, set data.encoding.")
    return RawTable(path, cells, layout.dialect, notes)


def read_text_table(source: TextSource, settings: ReadSettings, expected: Expected) -> RawTable:
    """`settings` override what would else be guessed."""
    with reading(source.path, "a table", "Give every row the same number of cells."):
        encoding = settings.encoding or find_encoding(source)
        try:
            return _read(source, settings, expected, encoding, csv.QUOTE_MINIMAL)
        except csv.Error, pd.errors.ParserError:  # perhaps a quotation mark is never closed
            return _read(source, settings, expected, encoding, csv.QUOTE_NONE)


def read_csv(path: Path, settings: ReadSettings, expected: Expected) -> RawTable:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES >> 30} GiB for a table")
    return read_text_table(TextSource(path, partial(path.open, "rb")), settings, expected)
