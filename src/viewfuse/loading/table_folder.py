"""A folder with a table per view."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import pandas as pd

from viewfuse.data import Dataset, ViewData, drop_leaking_columns, texts
from viewfuse.errors import InputError, format_list
from viewfuse.files import TABLE_SUFFIXES, natural_key, with_suffix
from viewfuse.formats.csv import column_key
from viewfuse.loading.manifest import from_table, path_titles
from viewfuse.loading.named_splits import join_splits, split_of
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import (
    annotate,
    choose_label,
    feature_titles,
    find_roles,
    has_role,
    is_reserved,
    may_be_label,
)
from viewfuse.loading.tables import read_table, table_schema, without_blank_rows
from viewfuse.views import Table, sample_suffixes

Tables = dict[Path, pd.DataFrame]


def read_tables(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    table_files = with_suffix(files, TABLE_SUFFIXES)
    if not table_files or len(with_suffix(files, sample_suffixes())) > len(table_files):
        return None
    by_split: dict[str | None, dict[str, Path]] = {}
    stems = [file.relative_to(path).with_suffix("").as_posix().casefold() for file in table_files]
    marks = [split_of(stem) for stem in stems]
    if {None, "train"} & {split for split, _ in marks} == {None}:
        marks = [(None, stem) for stem in stems]  # as in blood_test.csv
    for file, (split, name) in zip(table_files, marks, strict=True):
        if (twin := by_split.setdefault(split, {}).setdefault(name, file)) != file:
            raise InputError(f"{file}: and {twin.name} are the same view; remove one")
    if len(by_split) == 1:
        return _read_part(path, next(iter(by_split.values())), request)
    if None in by_split:
        raise InputError(
            f"{next(iter(by_split[None].values()))}: belongs to no split, unlike the other tables. "
            "Put train or test in its name, or list it in data.ignore."
        )
    train = _read_part(path, by_split.pop("train"), request) if "train" in by_split else None
    if train is not None and request.for_training:  # the other splits may lack a copy of the label
        train = drop_leaking_columns(train, request.settings)
    # Later splits keep every column, and then take those that training kept.
    label = train.label_source if train else request.settings.label
    settings = request.settings.updated({"label": label})
    lenient = replace(request, settings=settings, for_training=False)
    parts = {str(split): _read_part(path, named, lenient) for split, named in by_split.items()}
    if train is not None:
        parts = {"train": train} | {split: _like(part, train) for split, part in parts.items()}
    return join_splits(path, parts)


def _like(part: Dataset, train: Dataset) -> Dataset:
    views = {
        name: replace(data, values=data.values.filter(train.views[name].titles))
        for name, data in part.views.items()
        if name in train.views
    }
    return replace(part, views=views)


def _read_part(root: Path, named: dict[str, Path], request: ReadRequest) -> Dataset:
    settings, notes = request.settings, list[str]()
    tables = {file: read_table(file, request, name) for name, file in named.items()}
    if len(tables) == 1 or any(map(path_titles, tables.values())):
        file, table = next(iter(tables.items()))
        if len(tables) > 1:
            raise InputError(f"{root}: holds several tables, and one lists files; name that one")
        dataset = from_table(file, table, request)
        only = next(iter(named))
        if only in request.widths and list(dataset.views) == ["features"]:
            return replace(dataset, views={only: dataset.views["features"]})
        return dataset
    key = _shared_id(tables, request)
    tables = _join_by_id(tables, key, notes) if key else _join_by_position(tables, request)
    annotations, offered = _collect_annotations(named, tables, request)
    label = choose_label(root, annotations, request, offered)
    if key:
        request = replace(request, settings=settings.updated({"id": "id"}))
        annotations["id"] = annotations.index
    roles, views, schemas = find_roles(root, annotations, label, request), {}, {}
    for name, file in named.items():
        table = tables[file]
        if titles := [t for t in feature_titles(table, label, settings) if t not in offered]:
            views[name] = ViewData(Table.kind, table[titles].reset_index(drop=True))
        if key:  # the join took the id column out
            table, roles_here = table.assign(**{key[file]: ""}), roles | {"id": key[file]}
        reason = "it is another possible label"
        schemas[name] = table_schema(table, titles, roles_here if key else roles, settings, reason)
    dataset = Dataset(root, views, notes=notes, tables=schemas)
    return annotate(dataset, annotations, roles, request.for_training)


def _shared_id(tables: Tables, request: ReadRequest) -> dict[Path, str]:
    """Each table's id column, if all of them have one."""
    settings = request.settings
    common = reduce(set.intersection, ({column_key(t) for t in table} for table in tables.values()))

    def find(table: pd.DataFrame) -> str | None:
        titles = sorted((str(title) for title in table), key=lambda title: title == "")
        named = [title for title in titles if has_role(title, "id", settings)]
        shared = [
            title
            for title in titles
            if column_key(title) in common
            and not has_role(title, "label", settings)
            and (is_reserved(title, settings) or table[title].dtype.kind not in "biuf")
            and table[title].dropna().is_unique
        ]
        first = [t for t in titles[:1] if is_reserved(t, settings) and table[t].dropna().is_unique]
        return next(iter([t for t in named if t] + shared + named + first), None)

    found = {file: find(table) for file, table in tables.items()}
    keys = {file: title for file, title in found.items() if title is not None}
    if len(keys) == len(tables):
        return keys
    orders = {tuple(texts(tables[file][title].dropna())) for file, title in keys.items()}
    if len(orders) > 1:
        lacking = next(file for file in tables if file not in keys)
        raise InputError(
            f"{lacking}: has no id column, and the other tables list their ids in differing "
            "orders. Add the ids to it."
        )
    return {}


def _join_by_id(tables: Tables, key: dict[Path, str], notes: list[str]) -> Tables:
    indexed = {}
    for file, table in tables.items():
        table = table.dropna(how="all")
        ids = pd.Index(texts(table[key[file]]))
        if bad := list(ids[ids.duplicated() | (ids == "")]):
            problem = f"id {bad[0]} appears twice" if bad[0] else "a row has no id"
            raise InputError(f"{file}: {problem}, so its rows cannot be matched to the others'")
        indexed[file] = table.drop(columns=key[file]).set_axis(ids)
    longest = max(indexed, key=lambda file: len(indexed[file]))
    everyone = sorted({id_ for table in indexed.values() for id_ in table.index}, key=natural_key)
    for file, table in indexed.items():
        if 2 * table.index.isin(indexed[longest].index).sum() < len(table):
            ours, theirs = (format_list(list(t.index), 3) for t in (table, indexed[longest]))
            raise InputError(
                f"{file}: its ids ({ours}) do not match those of {longest.name} ({theirs}). "
                "Spell them alike."
            )
        if lacking := len(everyone) - len(table):
            notes.append(f"{file.name} has no row for {lacking} of the {len(everyone)} samples.")
    return {file: table.reindex(everyone) for file, table in indexed.items()}


def _join_by_position(tables: Tables, request: ReadRequest) -> Tables:
    if len({len(table) for table in tables.values()}) == 1:
        filled = reduce(pd.Series.__or__, (table.notna().any(axis=1) for table in tables.values()))
        return {file: table[filled].reset_index(drop=True) for file, table in tables.items()}
    tables = {file: without_blank_rows(table) for file, table in tables.items()}
    if len({len(table) for table in tables.values()}) > 1:
        listed = format_list(
            [f"{file.name} has {len(table)}" for file, table in tables.items()], 12
        )
        raise InputError(
            f"{next(iter(tables)).parent}: the tables differ in length ({listed}) and share no id "
            "column. Add one to each, or give each one row per sample."
        )
    return tables


def _collect_annotations(
    named: dict[str, Path], tables: Tables, request: ReadRequest
) -> tuple[pd.DataFrame, list[str]]:
    """The columns that describe samples, from all tables, and those that may be the label.

    Those are a lone column of classes, and a last column that every table repeats.
    """
    settings = request.settings
    offered = []
    for name, file in named.items():
        table = tables[file]
        rest = [t for t in table if not is_reserved(str(t), settings)]
        by_name = has_role(name, "label", settings) or name == "y"
        classes = len(rest) == 1 and table[rest[0]].dtype.kind not in "biuf"
        if (
            len(rest) == 1
            and (by_name or classes)
            and not any(has_role(str(t), "label", settings) for t in table)
        ):
            offered.append(name if by_name or str(rest[0]).isdigit() else str(rest[0]))
            tables[file] = table.rename(columns={rest[0]: offered[-1]})
    lasts = [table.iloc[:, -1] for table in tables.values() if table.shape[1] > 1]
    if len(lasts) == len(tables) and not is_reserved(str(lasts[0].name), settings):
        repeated = all(sorted(texts(last)) == sorted(texts(lasts[0])) for last in lasts)
        if repeated and 1 < lasts[0].nunique() <= len(lasts[0]) / 2:
            titles = {str(last.name) for last in lasts}
            title = titles.pop()
            offered.append("last column" if titles or title[:1].isdigit() else title)
            for file, table in tables.items():
                tables[file] = table.rename(columns={table.columns[-1]: offered[-1]})
    annotations: dict[str, pd.Series] = {}
    for file, table in tables.items():
        for title in map(str, table):
            if (
                title in offered
                or may_be_label(title)
                or title in (table.columns[0], table.columns[-1])
                or is_reserved(title, settings)
                or table[title].dtype.kind not in "biuf"
            ):
                earlier = next(
                    (annotations[t] for t in annotations if column_key(t) == column_key(title)),
                    None,
                )
                if earlier is None:
                    annotations[title] = table[title]
                elif title in offered or any(
                    has_role(title, r, settings) for r in ("label", "group", "split")
                ):
                    annotations[str(earlier.name)] = _agreeing(file, earlier, table[title])
    return pd.DataFrame(annotations, index=next(iter(tables.values())).index), offered


def _agreeing(file: Path, earlier: pd.Series, later: pd.Series) -> pd.Series:
    differs = (texts(earlier) != texts(later)) & earlier.notna() & later.notna()
    if differs.any():
        raise InputError(
            f"{file}: its {later.name} disagrees with an earlier table's at sample "
            f"{differs.idxmax()}, so the rows are not aligned. "
            "Sort them alike, or add an id column."
        )
    return earlier.fillna(later)
