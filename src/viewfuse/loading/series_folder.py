"""Folders of CSV files, each of which is one sample's series."""

from pathlib import Path

import pandas as pd

from viewfuse.data import Dataset
from viewfuse.data.id_titles import names_samples
from viewfuse.errors import InputError
from viewfuse.files import CSV_SUFFIXES, with_suffix
from viewfuse.formats.series import is_clock, read_series
from viewfuse.formats.titles import column_key, match_titles
from viewfuse.loading.date_columns import holds_dates
from viewfuse.loading.folders import read_sample_files
from viewfuse.loading.named_splits import split_of
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import is_label_title, is_role_title, may_be_label
from viewfuse.views import KINDS

MIN_FILES_PER_FOLDER, FEW_CLASSES = 3, 10


def _describes_rows(title: str, cells: pd.Series, request: ReadRequest) -> bool:
    """Whether the column shows that each row is a sample: it holds labels, ids or categories."""
    if is_label_title(title, request.settings) or column_key(title) == "id":
        return True
    if is_clock(title) or (distinct := cells.nunique()) <= 1:
        return False
    if cells.dtype.kind not in "biuf":
        return not holds_dates(cells)
    is_label = may_be_label(title) and distinct <= min(FEW_CLASSES, len(cells) / 2)
    return is_label or (is_role_title(title, request.settings) and not names_samples(title))


def _columns(path: Path, request: ReadRequest) -> list[str] | None:
    """Of a file that could be one sample's series."""
    try:
        table = pd.DataFrame(read_series(path))
    except InputError:
        return None
    titles = table.columns.tolist()
    known = match_titles(request.schema.table_for("").titles("feature"), titles)
    has_samples = any(_describes_rows(title, table[title], request) for title in titles)
    return None if known or has_samples else titles


def read_series_folder(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    tables = with_suffix(files or [path], CSV_SUFFIXES)
    if any(KINDS[kind].reads_tables for kind in request.settings.kinds.values()):
        samples = [x for x in tables if x.parent != path or _columns(x, request)]
        samples = samples if samples and _columns(samples[0], request) else []
    elif request.for_training:
        samples = [file for file in tables if file.parent != path]
        folders = {file.parent for file in samples}
        are_splits = all(split_of(folder.name)[0] for folder in folders)
        has_table = len(samples) < len(tables)
        is_many = len(samples) >= MIN_FILES_PER_FOLDER * max(len(folders), 2 + 2 * are_splits)
        first, last = (_columns(samples[n], request) if is_many else None for n in (0, -1))
        if first is None or first != last or (len(folders) < 2 and not has_table):
            return None
    else:
        return None
    others = sorted(set(files).difference(samples))
    root = path if files else path.parent
    return read_sample_files(root, samples, others, request) if samples else None
