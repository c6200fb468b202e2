"""One table with a row per sample: a manifest of files, a wide table of features, or both."""

import re
from pathlib import Path, PureWindowsPath

import pandas as pd

from viewfuse.data.dataset import Dataset, Request, texts
from viewfuse.data.listing import (
    PICTURE_SUFFIXES,
    TABLE_SUFFIXES,
    picture_column,
)
from viewfuse.data.roles import (
    choose_label,
    describe_samples,
    feature_titles,
    is_reserved,
    matching,
)
from viewfuse.data.sheets import read_sheet
from viewfuse.errors import InputError
from viewfuse.files import list_files, natural, with_suffix
from viewfuse.views.column import Column

MOST_GUESSED_VIEWS = 16


def read_manifest(path: Path, files: list[Path], request: Request) -> Dataset | None:
    if path.is_dir():
        named = [f for f in with_suffix(files, TABLE_SUFFIXES) if f.stem.casefold() == "manifest"]
        path = named[0] if len(named) == 1 else path
    if not path.is_file() or path.suffix.lower() not in {*TABLE_SUFFIXES, ".txt"}:
        return None
    return from_table(path, read_table(path, request), request)


def read_table(path: Path, request: Request) -> pd.DataFrame:
    """A table that stands alone, so that its blank rows mean nothing."""
    table = read_sheet(path, request.options, lambda title: is_reserved(title, request.options))
    return table.dropna(how="all").reset_index(drop=True)


def path_titles(table: pd.DataFrame) -> list[str]:
    """The columns that name image or mesh files."""

    def names_files(cells: pd.Series) -> bool:
        suffixes = [Path(str(cell)).suffix.lower() for cell in cells.dropna().head(50)]
        return 2 * sum(s in PICTURE_SUFFIXES for s in suffixes) > len(suffixes)

    return [
        str(t) for t in table.select_dtypes(exclude=["number", "bool"]) if names_files(table[t])
    ]


def from_table(path: Path, table: pd.DataFrame, request: Request) -> Dataset:
    options, notes = request.options, list[str]()
    filed = path_titles(table)
    filed = [t for t in filed if not is_reserved(t, options)] or filed
    label = choose_label(path, table.drop(columns=filed), request, [])
    views = {}
    wanted = [title for title in filed if not matching([title], options.ignore)]
    for name, titles in _rings(wanted, request).items():
        columns = [_locate(path, table[title]) for title in titles]
        items = (
            columns[0]
            if len(titles) == 1
            else [[p for p in row if p] or None for row in zip(*columns, strict=True)]
        )
        views[name] = picture_column(name, list(items), request, notes)
    features = feature_titles(table.drop(columns=filed), label, request, notes)
    for name, titles in _group_features(features, request).items():
        views[f"{name} features" if name in views else name] = Column("features", table[titles])
    if request.needs_labels and (
        unmatched := [name for name in options.views if name not in views]
    ):
        raise InputError(f"{path}: no column matches the setting data.views.{unmatched[0]}")
    return describe_samples(path, table, views, label, request).noting(*notes)


def _rings(titles: list[str], request: Request) -> dict[str, list[str]]:
    """Columns that `data.views` puts together form a ring; any other is a view by itself."""
    rings = {name: matching(titles, listed) for name, listed in request.options.views.items()}
    rings = {name: sorted(members, key=natural) for name, members in rings.items() if members}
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
    return [own[0] if len(own) == 1 else path for own, path in zip(found, paths, strict=True)]


def _group_features(titles: list[str], request: Request) -> dict[str, list[str]]:
    """Views by `data.views`, or else by a prefix such as gene_ that several columns share."""
    if not titles:
        return {}
    told = {name: matching(titles, listed) for name, listed in request.options.views.items()}
    groups = {name: members for name, members in told.items() if members}
    if not groups:
        for title in titles:
            prefix = re.match(r"[^\W\d_][^\W_]*?(?=[_.:/ -]|\d+$)", title)
            groups.setdefault(prefix[0].casefold() if prefix else "", []).append(title)
        groups = {name: members for name, members in groups.items() if name and len(members) > 1}
        if not 2 <= len(groups) <= MOST_GUESSED_VIEWS or 2 * sum(map(len, groups.values())) < len(
            titles
        ):
            return {"features": titles}
    taken = {title for members in groups.values() for title in members}
    rest = [title for title in titles if title not in taken]
    return groups | ({"other": [*groups.get("other", []), *rest]} if rest else {})
