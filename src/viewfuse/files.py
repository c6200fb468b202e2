"""List a folder's files as users mean them."""

import os
import re
from collections.abc import Container, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import Any

CSV_SUFFIXES = {".csv", ".tsv"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
CONTACT_SHEET = "viewfuse-contact-sheet.png"
_JUNK = re.compile(
    r"\..*|~\$.*|__macosx|__pycache__|@eadir|thumbs\.db|desktop\.ini|" + CONTACT_SHEET,
    re.IGNORECASE,
)


def natural_key(text: object) -> list[Any]:
    """A sort key under which 2 comes before 10."""
    parts = re.split(r"([0-9]+)", str(text).casefold())
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], str(text)]


def list_files(root: Path) -> list[Path]:
    """Every file below `root` in natural order, less those that systems leave behind."""
    found, visited = [], set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filterfalse(_JUNK.fullmatch, folders), key=natural_key)
        found += [Path(folder, n) for n in sorted(names, key=natural_key) if not _JUNK.fullmatch(n)]
    return found


def is_table(path: Path) -> bool:
    if path.suffix.lower() == ".gz":
        return Path(path.stem).suffix.lower() in {*CSV_SUFFIXES, ".txt"}
    return path.suffix.lower() in {*CSV_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", ".arff"}


def with_suffix(files: Sequence[Path], suffixes: Container[str]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in suffixes]
