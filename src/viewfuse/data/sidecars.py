"""Labels for a folder of files, from tables beside them."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import pandas as pd

from viewfuse.data.dataset import Dataset, Request, split_of, texts
from viewfuse.data.listing import PICTURE_SUFFIXES
from viewfuse.data.roles import choose_label, describe_samples
from viewfuse.errors import InputError


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name.replace("\\", "/"))
    return (path.with_suffix("") if path.suffix.lower() in PICTURE_SUFFIXES else path).parts


def _rows_by_sample(dataset: Dataset, sheet: Path, table: pd.DataFrame) -> pd.DataFrame | None:
    """The table indexed by sample, if one of its first columns ends the samples' paths."""
    split, samples = split_of(sheet.stem)[0], defaultdict(list)
    for sample, parts in enumerate(map(_parts, dataset.names)):
        if dataset.splits is None or split in (None, dataset.splits[sample]):
            for start in range(len(parts)):
                samples[parts[start:]].append(sample)
    for title in table.columns[:3]:
        cells = texts(table[title])
        named = [samples.get(_parts(cell), []) for cell in cells]
        if len(set(cells)) < len(cells) or 2 * sum(map(bool, named)) <= min(
            len(cells), len(dataset)
        ):
            continue
        if twins := next((own for own in named if len(own) > 1), None):
            first, second = dataset.names[twins[:2]]
            raise InputError(
                f"{sheet}: a row could mean {first} or {second}. Give the files' paths."
            )
        return table[[bool(own) for own in named]].set_axis([own[0] for own in named if own])
    return None


def label_from_tables(
    dataset: Dataset, tables: dict[Path, pd.DataFrame], request: Request
) -> Dataset | None:
    """None if no table both names the files and has a label."""
    found = {sheet: _rows_by_sample(dataset, sheet, table) for sheet, table in tables.items()}
    # A competition's template for answers holds made-up labels.
    own = {
        s: rows
        for s, rows in found.items()
        if rows is not None and "submission" not in s.stem.lower()
    }
    if not own:
        return None
    sheet, table = next(iter(own)), pd.concat(own.values())
    if table.index.has_duplicates:
        raise InputError(f"{sheet}: and another table list the same files. Put one in data.ignore.")
    if (label := choose_label(sheet, table, request, [])) is None:
        return None
    described = describe_samples(
        sheet, table.reindex(range(len(dataset))), dataset.views, label, request
    )
    splits = dataset.splits if described.splits is None else described.splits
    return replace(described, ids=dataset.ids, splits=splits, notes=dataset.notes)
