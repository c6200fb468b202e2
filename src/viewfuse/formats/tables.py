"""Any file or sheet that holds one table."""

import gzip
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from viewfuse.errors import InputError, reading
from viewfuse.files import WORKBOOK_SUFFIXES
from viewfuse.formats.arff import read_arff
from viewfuse.formats.csv import (
    MAX_BYTES,
    Expected,
    RawTable,
    TextSource,
    read_csv,
    read_text_table,
)
from viewfuse.formats.parquet import read_parquet
from viewfuse.formats.titles import distinct_titles, text_titles
from viewfuse.formats.workbook import read_sheet, sheet_names
from viewfuse.settings import ReadSettings


class TableFile(NamedTuple):
    path: Path
    sheet: str | None = None
    is_one_of_several: bool = False

    @property
    def source(self) -> Path:
        """What messages call it."""
        name = f"{self.path.name} [{self.sheet}]" if self.is_one_of_several else self.path.name
        return self.path.with_name(name.replace("/", " "))

    @property
    def stem(self) -> str:
        if self.sheet and self.is_one_of_several:
            return self.sheet.strip()
        return Path(self.path.stem).stem if self.path.suffix.lower() == ".gz" else self.path.stem


def tables_in(path: Path, notes: list[str]) -> list[TableFile]:
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return [TableFile(path)]
    visible, hidden = sheet_names(path)
    notes += [f"{path.name}: left out the hidden sheet {name}." for name in hidden]
    return [TableFile(path, name, len(visible) > 1) for name in visible]


def frame_as_table(source: Path | str, frame: pd.DataFrame) -> RawTable:
    """Any index of names becomes its first column, as in a file."""
    if frame.index.dtype.kind not in "iu" or frame.index.name:
        names = frame.index.map(str) if isinstance(frame.index, pd.MultiIndex) else frame.index
        column = pd.DataFrame({frame.index.name or "": names})
        frame = pd.concat([column, frame.reset_index(drop=True)], axis=1)
    cells = frame.set_axis(distinct_titles(frame.columns), axis=1).reset_index(drop=True)
    for title in text_titles(cells):
        if cells[title].dtype.kind != "M":
            cells[title] = cells[title].astype(object).infer_objects()
    for title in text_titles(cells):
        if not all(map(pd.api.types.is_hashable, cells[title].dropna().iloc[:100])):
            raise InputError(
                f"{source}: column {title} holds lists or arrays. Give it one number or text in "
                "each row, such as the path of a .npy file."
            )
    if cells.empty:
        raise InputError(f"{source}: is empty")
    return RawTable(source, cells)


def _read_gzip(path: Path, settings: ReadSettings, expected: Expected) -> RawTable:
    with reading(path, "a gzipped table", "Fetch or pack it again."), gzip.open(path) as file:
        if file.seek(MAX_BYTES + 1) > MAX_BYTES:
            raise InputError(f"{path}: unpacks to over the limit of {MAX_BYTES >> 30} GiB")
    return read_text_table(TextSource(path, partial(gzip.open, path)), settings, expected)


def read_any_table(file: TableFile, settings: ReadSettings, expected: Expected) -> RawTable:
    path, suffix = file.path, file.path.suffix.lower()
    if file.sheet is not None:
        return read_sheet(path, file.sheet, file.source, settings, expected)
    if suffix in (".parquet", ".arff"):
        return frame_as_table(path, (read_arff if suffix == ".arff" else read_parquet)(path))
    return (_read_gzip if suffix == ".gz" else read_csv)(path, settings, expected)
