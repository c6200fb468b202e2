"""Folders of CSV files, each of which is one sample's series."""

from pathlib import Path

from viewfuse.data import Dataset
from viewfuse.errors import InputError
from viewfuse.files import CSV_SUFFIXES, with_suffix
from viewfuse.formats.series import read_series
from viewfuse.formats.titles import match_titles
from viewfuse.loading.folders import read_sample_files
from viewfuse.loading.named_splits import split_of
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import is_role_title
from viewfuse.views import KINDS

MIN_FILES_PER_FOLDER = 3


def _columns(path: Path, request: ReadRequest) -> list[str] | None:
    """Of a file of plain numbers that has no label and no ids."""
    try:
        titles = list(getattr(read_series(path), "columns", []))
    except InputError:
        return None
    has_role = any(is_role_title(title, request.settings) for title in titles)
    known = match_titles(request.schema.table_for("").titles("feature"), titles)
    return None if has_role or known else titles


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
