"""A folder with a table per view."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import pandas as pd

from viewfuse.data.dataset import Dataset, Request, join_splits, split_of, texts
from viewfuse.data.listing import PICTURE_SUFFIXES, TABLE_SUFFIXES
from viewfuse.data.manifest import from_table, path_titles
from viewfuse.data.roles import (
    choose_label,
    describe_samples,
    feature_titles,
    has_role,
    is_reserved,
    may_be_label,
)
from viewfuse.data.sheets import read_sheet
from viewfuse.errors import InputError, some
from viewfuse.files import natural, with_suffix
from viewfuse.views.column import Column
from viewfuse.views.features import column_key

Tables = dict[Path, pd.DataFrame]


def read_tables(path: Path, files: list[Path], request: Request) -> Dataset | None:
    sheets = with_suffix(files, TABLE_SUFFIXES)
    if not sheets or len(with_suffix(files, PICTURE_SUFFIXES)) > len(sheets):
        return None
    by_split: dict[str | None, dict[str, Path]] = {}
    stems = [sheet.relative_to(path).with_suffix("").as_posix().casefold() for sheet in sheets]
    marks = [split_of(stem) for stem in stems]
    if {None, "train"} & {split for split, _ in marks} == {None}:
        marks = [(None, stem) for stem in stems]  # as in blood_test.csv
    for sheet, (split, name) in zip(sheets, marks, strict=True):
        if (twin := by_split.setdefault(split, {}).setdefault(name, sheet)) != sheet:
            raise InputError(f"{sheet}: and {twin.name} are the same view; remove one")
    if len(by_split) == 1:
        return _read_part(path, next(iter(by_split.values())), request)
    if None in by_split:
        raise InputError(
            f"{next(iter(by_split[None].values()))}: belongs to no split, unlike the other tables. "
            "Put train or test in its name, or list it in data.ignore."
        )
    train = _read_part(path, by_split.pop("train"), request) if "train" in by_split else None
    # Later splits keep every column, and then take those that training kept.
    label = train.label_source if train else request.options.label
    lenient = replace(
        request, options=request.options.updated({"label": label}), needs_labels=False
    )
    parts = {str(split): _read_part(path, named, lenient) for split, named in by_split.items()}
    if train is not None:
        parts = {"train": train} | {split: _like(part, train) for split, part in parts.items()}
    return join_splits(path, parts)


def _like(part: Dataset, train: Dataset) -> Dataset:
    views = {
        name: Column("features", column.values.filter(list(train.views[name].values)))
        for name, column in part.views.items()
        if name in train.views
    }
    return replace(part, views=views)


def _read_part(root: Path, named: dict[str, Path], request: Request) -> Dataset:
    options, notes = request.options, list[str]()
    tables = {
        sheet: read_sheet(sheet, options, lambda title: is_reserved(title, options))
        for sheet in named.values()
    }
    if len(tables) == 1 or any(map(path_titles, tables.values())):
        sheet, table = next(iter(tables.items()))
        if len(tables) > 1:
            raise InputError(f"{root}: holds several tables, and one lists files; name that one")
        dataset = from_table(sheet, table.dropna(how="all").reset_index(drop=True), request)
        only = next(iter(named))
        if only in request.widths and list(dataset.views) == ["features"]:
            return replace(dataset, views={only: dataset.views["features"]})
        return dataset
    key = _shared_id(tables, request)
    tables = _join_by_id(tables, key, notes) if key else _join_by_position(tables, request)
    facts, offered = _collect_facts(named, tables, request)
    label = choose_label(root, facts, request, offered)
    if key:
        request = replace(request, options=options.updated({"id": "id"}))
        facts["id"] = facts.index
    views = {}
    for name, sheet in named.items():
        own = tables[sheet].drop(columns=[t for t in tables[sheet] if t == label or t in offered])
        own = own if label is None else pd.concat([own, facts[[label]]], axis=1)
        if titles := feature_titles(own, label, request, notes):
            views[name] = Column("features", own[titles].reset_index(drop=True))
    if others := [title for title in offered if title != label]:
        notes.append(f"Left out, as another possible label: {some(others)}.")
    return describe_samples(root, facts, views, label, request).noting(*notes)


def _shared_id(tables: Tables, request: Request) -> dict[Path, str]:
    """Each table's id column, if all of them have one."""
    options = request.options
    common = reduce(set.intersection, ({column_key(t) for t in table} for table in tables.values()))

    def find(table: pd.DataFrame) -> str | None:
        titles = sorted((str(title) for title in table), key=lambda title: title == "")
        named = [title for title in titles if has_role(title, "id", options)]
        shared = [
            title
            for title in titles
            if column_key(title) in common
            and not has_role(title, "label", options)
            and (is_reserved(title, options) or table[title].dtype.kind not in "biuf")
            and table[title].dropna().is_unique
        ]
        own = [t for t in titles[:1] if is_reserved(t, options) and table[t].dropna().is_unique]
        return next(iter([t for t in named if t] + shared + named + own), None)

    found = {sheet: find(table) for sheet, table in tables.items()}
    keys = {sheet: title for sheet, title in found.items() if title is not None}
    if len(keys) == len(tables):
        return keys
    orders = {tuple(texts(tables[sheet][title].dropna())) for sheet, title in keys.items()}
    if len(orders) > 1:
        lacking = next(sheet for sheet in tables if sheet not in keys)
        raise InputError(
            f"{lacking}: has no id column, and the other tables list their ids in differing "
            "orders. "
            "Add the ids to it."
        )
    return {}


def _join_by_id(tables: Tables, key: dict[Path, str], notes: list[str]) -> Tables:
    indexed = {}
    for sheet, table in tables.items():
        table = table.dropna(how="all")
        ids = pd.Index(texts(table[key[sheet]]))
        if bad := list(ids[ids.duplicated() | (ids == "")]):
            problem = f"id {bad[0]} appears twice" if bad[0] else "a row has no id"
            raise InputError(f"{sheet}: {problem}, so its rows cannot be matched to the others'")
        indexed[sheet] = table.drop(columns=key[sheet]).set_axis(ids)
    longest = max(indexed, key=lambda sheet: len(indexed[sheet]))
    everyone = sorted({id_ for table in indexed.values() for id_ in table.index}, key=natural)
    for sheet, table in indexed.items():
        if 2 * table.index.isin(indexed[longest].index).sum() < len(table):
            raise InputError(
                f"{sheet}: its ids ({some(list(table.index), 3)}) do not match those of "
                f"{longest.name} ({some(list(indexed[longest].index), 3)}). Spell them alike."
            )
        if lacking := len(everyone) - len(table):
            notes.append(f"{sheet.name} has no row for {lacking} of the {len(everyone)} samples.")
    return {sheet: table.reindex(everyone) for sheet, table in indexed.items()}


def _join_by_position(tables: Tables, request: Request) -> Tables:
    if len({len(table) for table in tables.values()}) == 1:
        filled = reduce(pd.Series.__or__, (table.notna().any(axis=1) for table in tables.values()))
        return {sheet: table[filled].reset_index(drop=True) for sheet, table in tables.items()}
    tables = {s: table.dropna(how="all").reset_index(drop=True) for s, table in tables.items()}
    if len({len(table) for table in tables.values()}) > 1:
        listed = some([f"{sheet.name} has {len(table)}" for sheet, table in tables.items()], 12)
        raise InputError(
            f"{next(iter(tables)).parent}: the tables differ in length ({listed}) and share no id "
            "column. Add one to each, or give each one row per sample."
        )
    return tables


def _collect_facts(
    named: dict[str, Path], tables: Tables, request: Request
) -> tuple[pd.DataFrame, list[str]]:
    """The columns that describe samples, from all tables, and those that may be the label.

    Those are a lone column of classes, and a last column that every table repeats.
    """
    options = request.options
    offered = []
    for name, sheet in named.items():
        table = tables[sheet]
        rest = [t for t in table if not is_reserved(str(t), options)]
        by_name = has_role(name, "label", options) or name == "y"
        classes = len(rest) == 1 and table[rest[0]].dtype.kind not in "biuf"
        if (
            len(rest) == 1
            and (by_name or classes)
            and not any(has_role(str(t), "label", options) for t in table)
        ):
            offered.append(name if by_name or str(rest[0]).isdigit() else str(rest[0]))
            tables[sheet] = table.rename(columns={rest[0]: offered[-1]})
    lasts = [table.iloc[:, -1] for table in tables.values() if table.shape[1] > 1]
    if len(lasts) == len(tables) and not is_reserved(str(lasts[0].name), options):
        repeated = all(sorted(texts(last)) == sorted(texts(lasts[0])) for last in lasts)
        if repeated and 1 < lasts[0].nunique() <= len(lasts[0]) / 2:
            titles = {str(last.name) for last in lasts}
            title = titles.pop()
            offered.append("last column" if titles or title[:1].isdigit() else title)
            for sheet, table in tables.items():
                tables[sheet] = table.rename(columns={table.columns[-1]: offered[-1]})
    facts: dict[str, pd.Series] = {}
    for sheet, table in tables.items():
        for title in map(str, table):
            if (
                title in offered
                or may_be_label(title)
                or title in (table.columns[0], table.columns[-1])
                or is_reserved(title, options)
                or table[title].dtype.kind not in "biuf"
            ):
                earlier = next(
                    (facts[t] for t in facts if column_key(t) == column_key(title)), None
                )
                if earlier is None:
                    facts[title] = table[title]
                elif title in offered or any(
                    has_role(title, r, options) for r in ("label", "group", "split")
                ):
                    facts[str(earlier.name)] = _agreeing(sheet, earlier, table[title])
    return pd.DataFrame(facts, index=next(iter(tables.values())).index), offered


def _agreeing(sheet: Path, earlier: pd.Series, own: pd.Series) -> pd.Series:
    differs = (texts(earlier) != texts(own)) & earlier.notna() & own.notna()
    if differs.any():
        raise InputError(
            f"{sheet}: its {own.name} disagrees with an earlier table's at sample "
            f"{differs.idxmax()}, so the rows are not aligned. "
            "Sort them alike, or add an id column."
        )
    return earlier.fillna(own)
