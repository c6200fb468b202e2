"""One table with a row per sample: a manifest of files, a wide table of features, or both."""

import re
from pathlib import Path, PureWindowsPath

import pandas as pd

from viewfuse.data import Dataset, ViewData, texts
from viewfuse.errors import InputError
from viewfuse.files import TABLE_SUFFIXES, list_files, natural_key, with_suffix
from viewfuse.formats.csv import text_titles
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import (
    annotate,
    choose_label,
    feature_titles,
    find_roles,
    is_reserved,
    matching,
)
from viewfuse.loading.tables import read_table, table_schema, without_blank_rows
from viewfuse.views import Table, sample_suffixes

MAX_GUESSED_VIEWS = 16


def read_manifest(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    if path.is_dir():
        named = [f for f in with_suffix(files, TABLE_SUFFIXES) if f.stem.casefold() == "manifest"]
        path = named[0] if len(named) == 1 else path
    if not path.is_file() or path.suffix.lower() not in {*TABLE_SUFFIXES, ".txt"}:
        return None
    return from_table(path, read_table(path, request), request)


def path_titles(table: pd.DataFrame) -> list[str]:
    """The columns that name samples' files."""
    known = sample_suffixes()

    def names_files(cells: pd.Series) -> bool:
        suffixes = [Path(str(cell)).suffix.lower() for cell in cells.dropna().head(50)]
        return 2 * sum(suffix in known for suffix in suffixes) > len(suffixes)

    return [str(title) for title in text_titles(table) if names_files(table[title])]


def from_table(path: Path, table: pd.DataFrame, request: ReadRequest) -> Dataset:
    settings, table, views, notes = request.settings, without_blank_rows(table), {}, list[str]()
    file_titles = path_titles(table)
    file_titles = [t for t in file_titles if not is_reserved(t, settings)] or file_titles
    label = choose_label(path, table.drop(columns=file_titles), request, [])
    features = feature_titles(table.drop(columns=file_titles), label, settings)
    file_titles = [title for title in file_titles if not matching([title], settings.ignore)]
    for name, titles in _rings(file_titles, request).items():
        columns = [_locate(path, table[title]) for title in titles]
        rings = [list(filter(None, paths)) or None for paths in zip(*columns, strict=True)]
        views[name] = request.view_data(name, columns[0] if len(titles) == 1 else rings, notes)
    for name, titles in _group_features(features, request).items():
        name = f"{name} features" if name in views else name
        views[name] = ViewData(Table.kind, table[titles])
    unmatched = [name for name in settings.views if name not in views]
    if unmatched and request.for_training:
        raise InputError(f"{path}: no column matches the setting data.views.{unmatched[0]}")
    roles = find_roles(path, table, label, request)
    schema = table_schema(table, features + file_titles, roles, settings, "no view takes it")
    dataset = Dataset(path, views, notes=notes, tables={path.stem.casefold(): schema})
    return annotate(dataset, table, roles, request.for_training)


def _rings(titles: list[str], request: ReadRequest) -> dict[str, list[str]]:
    """Columns that `data.views` puts together form a ring; any other is a view by itself."""
    rings = {name: matching(titles, listed) for name, listed in request.settings.views.items()}
    rings = {name: sorted(members, key=natural_key) for name, members in rings.items() if members}
    taken = {title for members in rings.values() for title in members}
    return rings | {title.casefold(): [title] for title in titles if title not in taken}


def _locate(manifest: Path, cells: pd.Series) -> list[Path | None]:
    """Paths are relative to the manifest. A bare file name may lie in any folder below it."""
    paths = [manifest.parent / cell.replace("\\", "/") if cell else None for cell in texts(cells)]
    first = next((path for path in paths if path), None)
    if first is None or first.exists() or first.parent != manifest.parent:
        return paths
    below: dict[str, list[Path]] = {}
    for file in list_files(manifest.parent):
        below.setdefault(file.name, []).append(file)
    found = [below.get(PureWindowsPath(cell).name, []) for cell in texts(cells)]
    return [files[0] if len(files) == 1 else path for files, path in zip(found, paths, strict=True)]


def _group_features(titles: list[str], request: ReadRequest) -> dict[str, list[str]]:
    """Views by `data.views`, or else by a prefix such as gene_ that several columns share."""
    if not titles:
        return {}
    listed_views = {
        name: matching(titles, listed) for name, listed in request.settings.views.items()
    }
    groups = {name: members for name, members in listed_views.items() if members}
    if not groups:
        for title in titles:
            prefix = re.match(r"[^\W\d_][^\W_]*?(?=[_.:/ -]|\d+$)", title)
            groups.setdefault(prefix[0].casefold() if prefix else "", []).append(title)
        groups = {name: members for name, members in groups.items() if name and len(members) > 1}
        most_are_grouped = 2 * sum(map(len, groups.values())) >= len(titles)
        if not (2 <= len(groups) <= MAX_GUESSED_VIEWS and most_are_grouped):
            return {"features": titles}
    taken = {title for members in groups.values() for title in members}
    rest = [title for title in titles if title not in taken]
    return groups | ({"other": [*groups.get("other", []), *rest]} if rest else {})
