"""CSV and TSV files, as people and spreadsheets save them."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import pandas as pd

from viewfuse.config import DataOptions
from viewfuse.errors import InputError, reading

HEAD_ROWS = 200
GAPS = ["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "#N/A", "?", "-", ".", "<NA>"]
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u00a0\u202f ]*([eE][-+]?\d+)?%?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})")


class Layout(NamedTuple):
    separator: str
    skipped: int
    """Records above the data: any title, and the header."""
    titles: list[str]
    decimal: str


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _head(path: Path, options: DataOptions) -> tuple[str, list[list[str]]]:
    """The separator that cuts the most lines to one width, and the first records."""
    with path.open(encoding=options.encoding, newline="") as file:
        lines = list(islice(file, HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise UnicodeError("it holds null bytes")

    def evenness(separator: str) -> float:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if row)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        # Decimal commas also cut evenly, so the comma must do clearly better than the others.
        return count * (width > 1) * (0.8 if separator == "," else 1)

    best = max(",;\t|", key=evenness)
    separator = options.separator or (best if evenness(best) else "\x1f")
    return separator, [[c.strip() for c in row] for row in csv.reader(lines, delimiter=separator)]


def _is_header(first: list[str], body: list[list[str]], is_role: Callable[[str], bool]) -> bool:
    counting = [[str(n) for n in range(start, start + len(first) - 1)] for start in (0, 1)]
    if not body or any(map(is_role, first)) or (len(first) > 3 and first[:-1] in counting):
        return True
    numeric = False
    for place, cell in enumerate(first):
        below = [row[place] for row in body if place < len(row) and row[place] not in GAPS]
        if below and all(map(_is_number, below)):
            if cell not in GAPS and not _is_number(cell):
                return True
            numeric = True
    repeated = any(
        cell and [cell] == row[i : i + 1] for row in body for i, cell in enumerate(first)
    )
    return not (numeric or repeated)


def _decimal_mark(path: Path, cells: list[str], separator: str) -> str:
    """The mark that some number can only be using as its decimal one."""
    marked = [cell for cell in cells if ("," in cell or "." in cell) and _is_number(cell)]
    votes: Counter[str] = Counter()
    for cell in marked:
        mark = cell[max(cell.rfind(","), cell.rfind("."))]
        if cell.count(mark) > 1:
            votes["," if mark == "." else "."] += 1
        elif not _THOUSANDS.fullmatch(cell):
            votes[mark] += 1
    if votes:
        return votes.most_common(1)[0][0]
    if doubtful := [cell for cell in marked if "," in cell]:
        raise InputError(
            f"{path}: the comma in {doubtful[0]} could mark decimals or thousands. "
            'Set data.decimal to "," or ".".'
        )
    return "."


def _layout(path: Path, options: DataOptions, is_role: Callable[[str], bool]) -> Layout:
    separator, records = _head(path, options)
    filled = [(number, row) for number, row in enumerate(records) if any(row)]
    if not filled:
        raise InputError(f"{path}: is empty")
    width = Counter(len(row) for _, row in filled).most_common(1)[0][0]
    usual = Counter(sum(map(bool, row)) for _, row in filled).most_common(1)[0][0]
    fewest = min(max(2, usual // 2), usual)
    # A title is narrower than the table, or padded to its width with empty cells.
    start = next(
        (
            i
            for i, (_, row) in enumerate(filled)
            if len(row) >= width - 1 and sum(map(bool, row)) >= fewest
        ),
        0,
    )
    if width == 1:  # nothing to compare widths with, so a title ends at a blank line or a role
        tops = [i for i, (number, row) in enumerate(filled[:5]) if is_role(row[0]) or number > i]
        start = tops[0] if tops and is_role(filled[tops[0]][1][0]) else 0
    (number, first), body = filled[start], [row for _, row in filled[start + 1 :]]
    header = _is_header(first, body, is_role) if options.header is None else options.header
    titles = first if header else [str(place) for place in range(len(first))]
    if header and len(titles) == width - 1 and any(row[-1] for row in body):
        titles = ["", *titles]  # R leaves out the title of its row names
    titles = titles + [""] * (width - len(titles))
    measured = [
        c for row in body for c, title in zip(row, titles, strict=False) if not is_role(title)
    ]
    decimal = options.decimal or _decimal_mark(path, measured[:20_000], separator)
    return Layout(separator, number + header, titles, decimal)


def _as_numbers(path: Path, title: str, cells: "pd.Series[str]", decimal: str) -> pd.Series:
    """A text column as numbers, if that is what it holds."""
    cells = cells.map(lambda cell: normalize("NFKC", str(cell)).strip(), na_action="ignore").astype(
        "string"
    )
    cells = cells.mask(cells.isin(GAPS))
    grouping = "[" + (".'" if decimal == "," else ",'") + "\u00a0\u202f ]"
    plain = cells.str.replace(
        rf"(?<=\d){grouping}(?=\d{{3}}(?!\d))|^[$€£] ?| ?[%$€£]$", "", regex=True
    )
    plain = plain.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)  # accountants'
    plain = plain.mask(cells.str.match(r"[-+]?0[.,]\d{3}$", na=False), cells)
    numbers = pd.to_numeric(
        plain.str.replace(decimal, ".").str.replace("\u2212", "-"), errors="coerce"
    )
    strays = cells[numbers.isna() & cells.notna()]
    if strays.empty:
        return numbers.astype(float)
    if numbers.nunique() > 2 * strays.nunique() + 2 and len(strays) < cells.count() / 2:
        raise InputError(
            f"{path}: column {title} holds numbers, but its data row {strays.index[0] + 1} holds "
            f"{strays.iloc[0]!r}. Make that a number, or empty the cell."
        )
    return cells.astype(object)


def read_sheet(path: Path, options: DataOptions, is_role: Callable[[str], bool]) -> pd.DataFrame:
    """The table in a file. Columns whose titles pass `is_role` stay text, exactly as written.

    Rows of empty cells are kept, since one may stand for a sample that lacks this view.
    """
    fix = "Give every row the same number of cells."
    with reading(path, "a table", fix), warnings.catch_warnings(action="ignore"):
        try:
            separator, skipped, titles, decimal = _layout(path, options, is_role)
            roles = [place for place, title in enumerate(titles) if is_role(title)]
            gaps: Any = {p: [""] if p in roles else GAPS for p in range(len(titles) + 1)}
            # Named columns would let a row with surplus cells shift or lose them without a word.
            table: Any = pd.read_csv(
                path,
                sep=separator,
                skiprows=skipped,
                header=None,
                names=range(len(titles) + 1),
                decimal=decimal,
                encoding=options.encoding,
                skipinitialspace=True,
                dtype=dict.fromkeys(roles, object),
                keep_default_na=False,
                na_values=gaps,
            )
        except UnicodeError:
            raise InputError(
                f"{path}: is not UTF-8 text. Save it as CSV UTF-8, or name its encoding in the "
                'setting data.encoding, such as "cp1252" or "utf-16".'
            ) from None
        if table.pop(len(titles)).notna().any() or not isinstance(table.index, pd.RangeIndex):
            raise ValueError(f"a row has more than {len(titles)} cells")
    for place in table.select_dtypes(exclude=["number", "bool"]):
        if place not in roles:
            table[place] = _as_numbers(path, titles[int(place)], table[place], decimal)
    table.columns = pd.Index(_distinct(titles))
    unused = [
        c for c, title in zip(table, titles, strict=True) if not title and table[c].isna().all()
    ]
    return table.drop(columns=unused)


def _distinct(titles: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    result = []
    for title in titles:
        repeats = seen[title.casefold()]
        result.append(f"{title}#{repeats + 1}" if repeats else title)
        seen[title.casefold()] += 1
    return result
