"""Labels and further features for a folder of files, from tables beside them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from viewfuse.data import Dataset, texts
from viewfuse.data.id_titles import hints_at_id
from viewfuse.errors import InputError, format_list
from viewfuse.files import CSV_SUFFIXES
from viewfuse.formats.csv import RawTable
from viewfuse.formats.titles import match_titles, matching, text_titles
from viewfuse.loading.joins import counts_rows
from viewfuse.loading.manifest import feature_view, path_titles, with_schema
from viewfuse.loading.named_splits import split_of
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import Roles, annotate, find_roles
from viewfuse.loading.tables import read_features
from viewfuse.views import sample_suffixes


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name.replace("\\", "/"))
    return (
        path.with_suffix("") if path.suffix.lower() in sample_suffixes() | CSV_SUFFIXES else path
    ).parts


def _samples_named(dataset: Dataset, table: RawTable) -> dict[str, list[list[int]]]:
    """For each column that ends most samples' paths, the samples that each of its cells names."""
    split, samples = split_of(Path(table.source).stem)[0], defaultdict(list)
    for sample, parts in enumerate(map(_parts, dataset.names)):
        if dataset.splits is None or split in (None, dataset.splits[sample]):
            for start in range(len(parts)):
                samples[parts[start:]].append(sample)
    found = {}
    for title in dict.fromkeys([*text_titles(table.cells), *table.titles[:3]]):
        named = [samples.get(_parts(cell), []) for cell in texts(table.cells[title])]
        distinct = {matches[0] for matches in named if matches}
        is_key = len(distinct) >= 0.9 * sum(map(bool, named))
        if is_key and 2 * len(distinct) > min(len(named), len(dataset)):
            found[title] = named
    return found


def _by_sample(dataset: Dataset, table: RawTable, asked: str | None) -> tuple[RawTable, str] | None:
    """The table indexed by sample, and its key. Row numbers are that only if nothing else is."""
    if not (found := _samples_named(dataset, table)):
        return None
    file, titles = Path(table.source), [title for title in found if title]
    titles = matching(titles, [asked] if asked else []) or titles
    titles = [t for t in titles if not counts_rows(texts(table.cells[t]))] or titles or [""]
    for likelier in (path_titles(table.cells), list(filter(hints_at_id, titles))):
        titles = [title for title in titles if title in likelier] or titles
    title, named = titles[0], found[titles[0]]
    if rivals := [other for other in titles if found[other] != named]:
        raise InputError(
            f"{file}: either {title} or {rivals[0]} could name the files. Set data.id to one."
        )
    if twins := next((matches for matches in named if len(matches) > 1), None):
        first, second = dataset.names[twins[:2]]
        raise InputError(f"{file}: a row could mean {first} or {second}. Give the files' paths.")
    cells, is_named = texts(table.cells[title]), np.array(list(map(bool, named)))
    rows = table.cells[is_named].set_axis([matches[0] for matches in named if matches])
    if twice := list(rows[title][rows.index.duplicated()]):
        raise InputError(f"{file}: lists {twice[0]} twice. Give each file one row.")
    if not title and counts_rows(cells) and not is_named.all():
        raise InputError(
            f"{file}: only its row numbers could name the files, and they do not all match. Add a "
            "column with each file's name or number."
        )
    notes = list(table.notes)
    if lost := list(cells[~is_named]):
        notes.append(f"{file.name}: {len(lost)} rows name no file: {format_list(lost, 3)}.")
    return replace(table, cells=rows, notes=notes), title


def _as_one(tables: list[RawTable], count: int) -> RawTable:
    """A row per sample, from tables such as train.csv and test.csv."""
    first = tables[0]
    renamed = [
        table.cells.rename(columns=match_titles(table.cells, first.cells)) for table in tables
    ]
    if (cells := pd.concat(renamed)).index.has_duplicates:
        raise InputError(
            f"{first.source}: and another table list the same files. Put one in data.ignore."
        )
    notes = [note for table in tables for note in table.notes]
    return replace(first, cells=cells.reindex(range(count)), notes=notes)


def with_sidecars(dataset: Dataset, tables: list[RawTable], request: ReadRequest) -> Dataset | None:
    """None if no table names the files."""
    # A competition's template for answers holds made-up labels.
    answers = [table for table in tables if "submission" not in Path(table.source).stem.lower()]
    if not (
        found := list(
            filter(None, (_by_sample(dataset, table, request.settings.id) for table in answers))
        )
    ):
        return None
    table, keys = _as_one([table for table, _ in found], len(dataset)), {key for _, key in found}
    keys &= set(table.cells)
    keyless = replace(request, settings=request.settings.updated({"id": None}))
    roles = find_roles(table.source, table.cells.drop(columns=list(keys)), keyless)
    key_roles: Roles = dict.fromkeys(keys, ("id", "it names the files"))
    features = read_features(table, key_roles | roles, request, "")
    joined = replace(dataset, views=dataset.views | feature_view(features, dataset.views))
    labelled = annotate(with_schema(joined, features), table.cells, roles)
    used = {table.source for table, _ in found}
    unused = [Path(table.source).name for table in tables if table.source not in used]
    notes = [f"Left out the tables {format_list(unused)}."] if unused else []
    return replace(labelled, ids=dataset.ids).with_notes(*notes)
