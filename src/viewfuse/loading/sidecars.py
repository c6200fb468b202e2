"""Labels for a folder of files, from tables beside them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd

from viewfuse.data import Dataset, texts
from viewfuse.errors import InputError
from viewfuse.loading.named_splits import split_of
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import annotate, choose_label, find_roles
from viewfuse.loading.tables import table_schema
from viewfuse.views import sample_suffixes


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name.replace("\\", "/"))
    return (path.with_suffix("") if path.suffix.lower() in sample_suffixes() else path).parts


def _rows_by_sample(
    dataset: Dataset, file: Path, table: pd.DataFrame
) -> tuple[pd.DataFrame, str] | None:
    """The table indexed by sample, and its key: an early column that ends the samples' paths."""
    split, samples = split_of(file.stem)[0], defaultdict(list)
    for sample, parts in enumerate(map(_parts, dataset.names)):
        if dataset.splits is None or split in (None, dataset.splits[sample]):
            for start in range(len(parts)):
                samples[parts[start:]].append(sample)
    for title in table.columns[:3]:
        cells = texts(table[title])
        named = [samples.get(_parts(cell), []) for cell in cells]
        names_most = 2 * sum(map(bool, named)) > min(len(cells), len(dataset))
        if len(set(cells)) < len(cells) or not names_most:
            continue
        if twins := next((matches for matches in named if len(matches) > 1), None):
            first, second = dataset.names[twins[:2]]
            raise InputError(
                f"{file}: a row could mean {first} or {second}. Give the files' paths."
            )
        rows = table[list(map(bool, named))]
        return rows.set_axis([matches[0] for matches in named if matches]), str(title)
    return None


def label_from_tables(
    dataset: Dataset, tables: dict[Path, pd.DataFrame], request: ReadRequest
) -> Dataset | None:
    """None if no table both names the files and has a label."""
    # A competition's template for answers holds made-up labels.
    files = [file for file in tables if "submission" not in file.stem.lower()]
    found = {f: keyed for f in files if (keyed := _rows_by_sample(dataset, f, tables[f]))}
    if not found:
        return None
    file, table = next(iter(found)), pd.concat(rows for rows, _ in found.values())
    if table.index.has_duplicates:
        raise InputError(f"{file}: and another table list the same files. Put one in data.ignore.")
    if (label := choose_label(file, table, request, [])) is None:
        return None
    table = table.reindex(range(len(dataset)))
    roles = find_roles(file, table, label, request) | {"id": found[file][1]}
    reason = "a table beside the files gives only labels, groups and splits"
    schemas = {file.stem.casefold(): table_schema(table, [], roles, request.settings, reason)}
    labelled = annotate(dataset, table, roles, request.for_training)
    return replace(labelled, ids=dataset.ids, tables=schemas)
