"""Labels and further features for a folder of files, from tables beside them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd

from viewfuse.data import Dataset, texts
from viewfuse.errors import InputError, format_list
from viewfuse.formats.csv import RawTable
from viewfuse.formats.titles import match_titles, text_titles
from viewfuse.loading.manifest import feature_view, with_schema
from viewfuse.loading.named_splits import split_of
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import Roles, annotate, find_roles
from viewfuse.loading.tables import read_features
from viewfuse.views import sample_suffixes


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name.replace("\\", "/"))
    return (path.with_suffix("") if path.suffix.lower() in sample_suffixes() else path).parts


def _by_sample(dataset: Dataset, table: RawTable) -> tuple[RawTable, str] | None:
    """The table indexed by sample, and its key: a column that ends the samples' paths."""
    file, samples = Path(table.source), defaultdict(list)
    split = split_of(file.stem)[0]
    for sample, parts in enumerate(map(_parts, dataset.names)):
        if dataset.splits is None or split in (None, dataset.splits[sample]):
            for start in range(len(parts)):
                samples[parts[start:]].append(sample)
    for title in dict.fromkeys([*text_titles(table.cells), *table.cells.columns[:3]]):
        cells = texts(table.cells[title])
        named = [samples.get(_parts(cell), []) for cell in cells]
        is_named = pd.Series(list(map(bool, named))).to_numpy()
        if len(set(cells)) < len(cells) or 2 * is_named.sum() <= min(len(cells), len(dataset)):
            continue
        if twins := next((matches for matches in named if len(matches) > 1), None):
            first, second = dataset.names[twins[:2]]
            raise InputError(
                f"{file}: a row could mean {first} or {second}. Give the files' paths."
            )
        notes = list(table.notes)
        if lost := list(cells[~is_named]):
            notes.append(f"{file.name}: {len(lost)} rows name no file: {format_list(lost, 3)}.")
        rows = table.cells[is_named].set_axis([matches[0] for matches in named if matches])
        return replace(table, cells=rows, notes=notes), title
    return None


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
    if not (found := list(filter(None, (_by_sample(dataset, table) for table in answers)))):
        return None
    table, keys = _as_one([table for table, _ in found], len(dataset)), {key for _, key in found}
    keys &= set(table.cells)
    roles = find_roles(table.source, table.cells.drop(columns=list(keys)), request)
    key_roles: Roles = dict.fromkeys(keys, ("id", "it names the files"))
    features = read_features(table, key_roles | roles, request, "")
    joined = replace(dataset, views=dataset.views | feature_view(features, dataset.views))
    labelled = annotate(with_schema(joined, features), table.cells, roles)
    used = {table.source for table, _ in found}
    unused = [Path(table.source).name for table in tables if table.source not in used]
    notes = [f"Left out the tables {format_list(unused)}."] if unused else []
    return replace(labelled, ids=dataset.ids).with_notes(*notes)
