"""CSV and Markdown in which users' text stays text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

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


def plain_markdown(text: str) -> str:
    return re.sub(r"[\\`*<>|&]|\](?=\()|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))


def markdown_table(table: list[list[str]]) -> str:
    header, *rows = ([plain_markdown(cell) for cell in row] for row in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
