"""CSV and Markdown in which users' text stays text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from viewfuse.errors import reading
from viewfuse.ownership import remember
from viewfuse.storage import atomic

_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)(\s*[=+@-]|[\t\r])")


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


@contextmanager
def csv_writer(path: Path) -> Iterator[Callable[[Iterable[Iterable[object]]], None]]:
    """Yield a function that appends rows. The file appears only once it is whole."""
    with (
        atomic(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        writer = csv.writer(file)
        yield lambda rows: writer.writerows(map(_inert, row) for row in rows)


def _rows(table: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    """A set of labels is one cell, and a float32 has no more digits than it holds."""
    columns: list[Iterable[object]] = [table.index] if table.index.name else []
    for _, cells in table.items():
        values = cells.to_numpy()
        if values.dtype == np.float32:
            values = values.astype(float).round(6)
        listed = np.where(pd.isna(values), "", values.astype(object)).tolist()
        if listed and isinstance(listed[0], tuple):
            listed = [" | ".join(map(str, labels)) for labels in listed]
        columns.append(listed)
    return zip(*columns, strict=True)


def write_tables(path: Path, tables: Iterable[pd.DataFrame]) -> None:
    """As one CSV file, which is noted as ours. A named index is its first column."""
    with csv_writer(path) as write:
        for number, table in enumerate(tables):
            if not number:
                write([[*filter(None, [table.index.name]), *table.columns]])
            write(_rows(table))
    remember(path)


def read_written_table(path: Path, text_columns: Iterable[str]) -> pd.DataFrame:
    """What `write_tables` wrote, with the `text_columns` as they were, and any id as the index."""

    def text(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell

    with reading(path, "a table", "Restore the file, or train again."):
        table = pd.read_csv(
            path,
            dtype=dict.fromkeys(text_columns, str),
            keep_default_na=False,
            na_values=[""],
            float_precision="round_trip",
        )
    for title in table.columns.intersection(list(text_columns)):
        table[title] = table[title].fillna("").map(text)
    return table.set_index("id") if "id" in table else table


def plain_markdown(text: str) -> str:
    return re.sub(r"[\\`*<>|&]|\](?=\()|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))


def markdown_table(table: list[list[str]]) -> str:
    header, *rows = ([plain_markdown(cell) for cell in row] for row in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
