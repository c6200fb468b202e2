"""CSV and TSV files, as people and spreadsheets save them."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

import pandas as pd

from viewfuse.errors import InputError, reading
from viewfuse.settings import ReadSettings, Section

HEAD_ROWS = 200
MISSING_VALUES = [
    "",
    "NA",
    "N/A",
    "n/a",
    "na",
    "NaN",
    "nan",
    "NULL",
    "null",
    "#N/A",
    "?",
    "-",
    ".",
    "<NA>",
]
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u00a0\u202f ]*([eE][-+]?\d+)?%?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})")


ColumnType = Literal["number", "text"]


class Dialect(Section):
    separator: str
    decimal: str | None
    """None where no number has a decimal mark."""
    encoding: str
    header: bool


class Layout(NamedTuple):
    dialect: Dialect
    skipped_rows: int
    """Records above the data: any title, and the header."""
    titles: list[str]


def column_key(title: object) -> str:
    """Titles match whatever their letter case and padding."""
    return str(title).strip().casefold()


def text_titles(table: pd.DataFrame) -> list[Any]:
    return list(table.select_dtypes(exclude=["number", "bool"]))


def column_types(table: pd.DataFrame) -> dict[str, ColumnType]:
    text = set(text_titles(table))
    return {str(title): "text" if title in text else "number" for title in table}


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _head(path: Path, settings: ReadSettings) -> tuple[str, list[list[str]]]:
    """The separator that cuts the most lines to one width, and the first records."""
    with path.open(encoding=settings.encoding, newline="") as file:
        lines = list(islice(file, HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise UnicodeError("it holds null bytes")

    def evenness(separator: str) -> float:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if row)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        # Decimal commas also cut evenly, so the comma must do clearly better than the others.
        return (0.8 if separator == "," else 1) * count if width > 1 else 0

    best = max(",;\t|", key=evenness)
    separator = settings.separator or (best if evenness(best) else "\x1f")
    return separator, [[c.strip() for c in row] for row in csv.reader(lines, delimiter=separator)]


def _is_header(first: list[str], body: list[list[str]], is_role: Callable[[str], bool]) -> bool:
    counting = [[str(n) for n in range(start, start + len(first) - 1)] for start in (0, 1)]
    if not body or any(map(is_role, first)) or (len(first) > 3 and first[:-1] in counting):
        return True
    numeric = False
    for index, cell in enumerate(first):
        below = [
            row[index] for row in body if index < len(row) and row[index] not in MISSING_VALUES
        ]
        if below and all(map(_is_number, below)):
            if cell not in MISSING_VALUES and not _is_number(cell):
                return True
            numeric = True
    repeated = any(
        cell and [cell] == row[i : i + 1] for row in body for i, cell in enumerate(first)
    )
    return not (numeric or repeated)


def _decimal_mark(path: Path, cells: list[str], usual: str | None) -> str | None:
    """The mark that some number can only be using as its decimal one, or else the `usual` one."""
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
    if usual or not marked:
        return usual
    if doubtful := [cell for cell in marked if "," in cell]:
        raise InputError(
            f"{path}: the comma in {doubtful[0]} could mark decimals or thousands. "
            'Set data.decimal to "," or ".".'
        )
    return "."


def _layout(
    path: Path, settings: ReadSettings, is_role: Callable[[str], bool], usual_decimal: str | None
) -> Layout:
    separator, records = _head(path, settings)
    filled = [(number, row) for number, row in enumerate(records) if any(row)]
    if not filled:
        raise InputError(f"{path}: is empty")
    width = Counter(len(row) for _, row in filled).most_common(1)[0][0]
    usual_cells = Counter(sum(map(bool, row)) for _, row in filled).most_common(1)[0][0]
    fewest = min(max(2, usual_cells // 2), usual_cells)
    # A title is narrower than the table, or padded to its width with empty cells.
    is_full = [len(row) >= width - 1 and sum(map(bool, row)) >= fewest for _, row in filled]
    start = is_full.index(True) if any(is_full) else 0
    if width == 1:  # nothing to compare widths with, so a title ends at a blank line or a role
        tops = [i for i, (number, row) in enumerate(filled[:5]) if is_role(row[0]) or number > i]
        start = tops[0] if tops and is_role(filled[tops[0]][1][0]) else 0
    (number, first), body = filled[start], [row for _, row in filled[start + 1 :]]
    header = _is_header(first, body, is_role) if settings.header is None else settings.header
    titles = first if header else [str(index) for index in range(len(first))]
    if header and len(titles) == width - 1 and any(row[-1] for row in body):
        titles = ["", *titles]  # R leaves out the title of its row names
    titles = titles + [""] * (width - len(titles))
    measured = [
        c for row in body for c, title in zip(row, titles, strict=False) if not is_role(title)
    ]
    decimal = settings.decimal or _decimal_mark(path, measured[:20_000], usual_decimal)
    dialect = Dialect(
        separator=separator, decimal=decimal, encoding=settings.encoding, header=header
    )
    return Layout(dialect, number + header, titles)


def _clean_text(cells: Any) -> Any:
    cleaned = cells.map(lambda cell: normalize("NFKC", str(cell)).strip(), na_action="ignore")
    return cleaned.mask(cleaned.isin(MISSING_VALUES)).astype("string")


def _parse_numbers(cells: "pd.Series[str]", decimal: str) -> pd.Series:
    """NaN where a cell is no number."""
    grouping = "[" + (".'" if decimal == "," else ",'") + "\u00a0\u202f ]"
    plain = cells.str.replace(
        rf"(?<=\d){grouping}(?=\d{{3}}(?!\d))|^[$€£] ?| ?[%$€£]$", "", regex=True
    )
    plain = plain.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)  # accountants'
    plain = plain.mask(cells.str.match(r"[-+]?0[.,]\d{3}$", na=False), cells)
    plain = plain.str.replace(decimal, ".").str.replace("\u2212", "-")
    return pd.to_numeric(plain, errors="coerce").astype(float)


def _typed(
    path: Path, title: str, cells: pd.Series, decimal: str, known_type: ColumnType | None
) -> pd.Series:
    """A column that pandas left as text, as numbers if that is what it holds."""
    cells = _clean_text(cells)
    if known_type == "text":
        return cells.astype(object)
    if known_type == "number":  # an empty cell keeps pandas from reading TRUE and FALSE
        cells = cells.replace({"(?i)^true$": "1", "(?i)^false$": "0"}, regex=True)
    numbers = _parse_numbers(cells, decimal)
    strays = cells[numbers.isna() & cells.notna()]
    if strays.empty:
        return numbers
    mostly_numbers = numbers.nunique() > 2 * strays.nunique() + 2
    if known_type == "number" or (mostly_numbers and len(strays) < cells.count() / 2):
        raise InputError(
            f"{path}: column {title} holds numbers, but its data row {strays.index[0] + 1} holds "
            f"{strays.iloc[0]!r}. Make that a number, or empty the cell."
        )
    return cells.astype(object)


def read_csv(
    path: Path,
    settings: ReadSettings,
    is_role: Callable[[str], bool],
    usual_decimal: str | None,
    known_types: Mapping[str, ColumnType],
) -> pd.DataFrame:
    """The table in a file, with its `Dialect` in `attrs["dialect"]`.

    Columns whose titles pass `is_role` stay text, exactly as written. `known_types`, by
    `column_key`, replace guessing, and `usual_decimal` holds where the file cannot tell.
    Rows of empty cells are kept, since one may stand for a sample that lacks this view.
    """
    fix = "Give every row the same number of cells."
    with reading(path, "a table", fix), warnings.catch_warnings(action="ignore"):
        try:
            dialect, skipped_rows, titles = _layout(path, settings, is_role, usual_decimal)
            types = [known_types.get(column_key(title)) for title in _distinct(titles)]
            roles = {index for index, title in enumerate(titles) if is_role(title)}
            text = roles | {index for index, known in enumerate(types) if known == "text"}
            missing: Any = {
                i: [""] if i in roles else MISSING_VALUES for i in range(len(titles) + 1)
            }
            # Named columns would let a row with surplus cells shift or lose them without a word.
            table: Any = pd.read_csv(
                path,
                sep=dialect.separator,
                skiprows=skipped_rows,
                header=None,
                names=range(len(titles) + 1),
                decimal=dialect.decimal or ".",
                encoding=dialect.encoding,
                skipinitialspace=True,
                dtype=dict.fromkeys(text, object),
                keep_default_na=False,
                na_values=missing,
            )
        except UnicodeError:
            raise InputError(
                f"{path}: is not UTF-8 text. Save it as CSV UTF-8, or name its encoding in the "
                'setting data.encoding, such as "cp1252" or "utf-16".'
            ) from None
        if table.pop(len(titles)).notna().any() or not isinstance(table.index, pd.RangeIndex):
            raise ValueError(f"a row has more than {len(titles)} cells")
    for i in sorted(set(text_titles(table)) - roles):
        table[i] = _typed(path, titles[i], table[i], dialect.decimal or ".", types[i])
    blank = [i for i, title in enumerate(titles) if not title and table[i].isna().all()]
    table = table.drop(columns=blank).rename(columns=dict(enumerate(_distinct(titles))))
    table.attrs["dialect"] = dialect
    return table


def _distinct(titles: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    result = []
    for title in titles:
        repeats = seen[title.casefold()]
        result.append(f"{title}#{repeats + 1}" if repeats else title)
        seen[title.casefold()] += 1
    return result
