"""One table with a row per sample: a manifest of files, a wide table of features, or both."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import pandas as pd

from viewfuse.data import Dataset, ViewData, texts
from viewfuse.files import CSV_SUFFIXES, is_table, list_files, natural_key
from viewfuse.formats.csv import RawTable
from viewfuse.formats.tables import TableFile, tables_in
from viewfuse.formats.titles import match_titles, matching, text_titles
from viewfuse.loading.orientation import upright
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import annotate, find_roles, is_role_title
from viewfuse.loading.tables import Features, read_features, read_table, without_blank_rows
from viewfuse.views import Table, sample_suffixes

FEATURES = "features"


def read_manifest(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    if path.is_dir():
        named = [f for f in files if is_table(f) and TableFile(f).stem.casefold() == "manifest"]
        path = named[0] if len(named) == 1 else path
    if not path.is_file() or not (is_table(path) or path.suffix.lower() == ".txt"):
        return None
    notes: list[str] = []
    if len(found := tables_in(path, notes)) > 1:
        return None
    table = upright(read_table(found[0], request, found[0].stem.casefold()), request)
    return from_table(table, request).with_notes(*notes)


def _is_sample_file(name: str) -> bool:
    return Path(name.strip()).suffix.lower() in sample_suffixes() | CSV_SUFFIXES


def path_titles(table: pd.DataFrame) -> list[str]:
    """The columns that name samples' files."""

    def names_files(cells: pd.Series) -> bool:
        first = list(map(str, cells.dropna().head(50)))
        # A few tables' names, over and over, say where each row came from.
        are_origins = 2 * len(set(first)) < len(first) and is_table(Path(first[0].strip()))
        return 2 * sum(map(_is_sample_file, first)) > len(first) and not are_origins

    return [title for title in text_titles(table) if names_files(table[title])]


def file_titles_of(cells: pd.DataFrame, request: ReadRequest) -> list[str]:
    """An id that looks like a file's name is the file only if there is no other."""
    titles = path_titles(cells)
    titles = [title for title in titles if not is_role_title(title, request.settings)] or titles
    if known := request.schema.table_for("").titles("feature"):
        wanted = match_titles([*known, *request.settings.kinds], titles).values()
        titles = [title for title in titles if title in wanted] or titles
    return titles


def from_table(table: RawTable, request: ReadRequest) -> Dataset:
    table, notes = without_blank_rows(table), list[str]()
    path, cells = Path(table.source), table.cells
    file_titles = file_titles_of(cells, request)
    rest = cells.drop(columns=file_titles)
    is_list = file_titles and rest.shape[1] == 1 and not (table.dialect and table.dialect.header)
    # In ARFF files the class comes last.
    offered = rest.columns.tolist()[-1:] if is_list or path.suffix.lower() == ".arff" else []
    roles = find_roles(path, rest, request, offered)
    file_titles = [title for title in file_titles if not request.ignored([title])]
    views = file_views(path, cells[file_titles], request, notes)
    features = read_features(table, roles, request, TableFile(path).stem.casefold(), file_titles)
    dataset = Dataset(path, views | feature_view(features, views), notes=notes)
    if not cells.index.equals(pd.RangeIndex(len(cells))):
        dataset = replace(dataset, ids=texts(cells.index))
    return annotate(with_schema(dataset, features), cells, roles)


def file_views(
    manifest: Path, cells: pd.DataFrame, request: ReadRequest, notes: list[str]
) -> dict[str, ViewData]:
    """From columns of paths."""
    views = {}
    for name, titles in _rings(cells.columns.tolist(), request).items():
        samples = _locate(manifest, cells[titles])
        is_ring = len(titles) > 1 or any(len(files) > 1 for files in samples)
        items = [(files if is_ring else files[0]) if files else None for files in samples]
        views[name] = request.view_data(name, items, notes)
    return views


def feature_view(features: Features, views: dict[str, ViewData]) -> dict[str, ViewData]:
    """A lone table's features as one view, if it has any, under a name that no other has."""
    name = f"more {FEATURES}" if FEATURES in views else FEATURES
    return {name: ViewData(Table.kind, features.values)} if features.values.shape[1] else {}


def with_schema(dataset: Dataset, features: Features) -> Dataset:
    """Record a lone table's schema and notes. Its columns are sorted into views later."""
    name = next((name for name, data in dataset.views.items() if data.titles), FEATURES)
    described = replace(dataset, tables={name: features.schema}, unsorted_view=name)
    return described.with_notes(*features.notes)


def _rings(titles: list[str], request: ReadRequest) -> dict[str, list[str]]:
    """Columns that `data.views` puts together form a ring; any other is a view by itself."""
    rings = {name: matching(titles, listed) for name, listed in request.settings.views.items()}
    rings = {name: sorted(members, key=natural_key) for name, members in rings.items() if members}
    taken = {title for members in rings.values() for title in members}
    return rings | {title.casefold(): [title] for title in titles if title not in taken}


def _names_in(cell: str) -> list[str]:
    """A cell may list several files."""
    parts = [part.strip() for part in re.split(r"[;|]", cell) if part.strip()]
    return parts if all(map(_is_sample_file, parts)) else [cell]


def _locate(manifest: Path, cells: pd.DataFrame) -> list[list[Path]]:
    """Paths are relative to the manifest. A bare file name may lie in any folder below it."""
    below: dict[str, list[Path]] = {}

    def locate(name: str) -> Path:
        path = manifest.parent / name.replace("\\", "/")
        if path.parent != manifest.parent or path.exists():
            return path
        for file in [] if below else list_files(manifest.parent):
            below.setdefault(file.name, []).append(file)
        found = below.get(PureWindowsPath(name).name, [])
        return found[0] if len(found) == 1 else path

    rows = zip(*(texts(cells[title]) for title in cells), strict=True)
    return [[locate(name) for cell in row for name in _names_in(cell)] for row in rows]
