"""Excel and OpenDocument workbooks. A sheet is handed to the CSV reader, which knows of title rows,
footers and numbers typed as text.
"""

import csv
import io
import zipfile
from pathlib import Path
from typing import Any

from viewfuse.errors import InputError, reading
from viewfuse.formats.csv import Expected, RawTable, TextSource, read_text_table
from viewfuse.settings import ReadSettings

MAX_UNPACKED_BYTES, MAX_CELLS = 4 * 2**30, 100_000_000
_FIX = "Save it again without a password, or as CSV."


def _sheet(book: Any, name: str, merges: bool = False) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=merges)


def _unmerged_rows(sheet: Any, merges: bool) -> list[list[Any]]:
    """A cell that is merged downwards, such as a patient's id, holds for each of its rows."""
    rows, (top, left) = sheet.to_python(), sheet.start
    for (first, column), (last, last_column) in sheet.merged_cell_ranges if merges else []:
        if column == last_column and first >= top and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def sheet_names(path: Path) -> tuple[list[str], list[str]]:
    """The worksheets that hold anything: first the visible ones, and then the hidden."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with reading(path, "a workbook", _FIX):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path}: unpacks to over 4 GiB, the limit. Save it as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            sheets = [x for x in book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
            filled = [x for x in sheets if _sheet(book, x.name).height]
    visible = [x.name for x in filled if x.visible == SheetVisibleEnum.Visible]
    if not visible:
        raise InputError(f"{path}: is empty")
    return visible, [x.name for x in filled if x.name not in visible]


def _text(cell: object) -> object:
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15
    return f"{cell:.0f}" if is_whole else cell


def read_sheet(
    path: Path, sheet: str, source: Path, settings: ReadSettings, expected: Expected
) -> RawTable:
    """`source` is what messages call it."""
    from python_calamine import CalamineWorkbook

    merges = path.suffix.lower() != ".ods"  # calamine cannot read those of ODS
    with reading(source, "a sheet", _FIX), CalamineWorkbook.from_path(path) as book:
        content, text = _sheet(book, sheet, merges), io.StringIO()
        if content.height * content.width > MAX_CELLS:
            raise InputError(f"{source}: has over {MAX_CELLS:,} cells, the limit. Save it as CSV.")
        csv.writer(text).writerows(map(_text, row) for row in _unmerged_rows(content, merges))
    encoded = text.getvalue().encode(errors="replace")
    settings = settings.updated({"separator": ",", "decimal": ".", "encoding": "utf_8"})
    return read_text_table(TextSource(source, lambda: io.BytesIO(encoded)), settings, expected)
