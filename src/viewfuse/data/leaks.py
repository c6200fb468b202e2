"""The one check for leaks: whatever would let a model score well without learning.

Every dataset passes through it before training, whatever it was read from.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from viewfuse.data.dataset import Dataset
from viewfuse.data.schema import Column, TableSchema
from viewfuse.data.view_data import Rows
from viewfuse.errors import InputError, format_list
from viewfuse.formats.csv import column_key, column_types, text_titles
from viewfuse.settings import ReadSettings

FEW_ROWS = 20  # with no more than this, a true feature can look like an id or the label by chance
ID_UNIQUENESS = 0.9
REASON = "it is an id or a copy of the label (name it in data.views to keep it)"


def check_leaks(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """The dataset without its leaking columns, and with a note on copies across its own split."""
    if dataset.labels is None:
        return dataset
    dataset = drop_leaking_columns(dataset, settings)
    if dataset.splits is None:
        return dataset
    contents = list(zip(*(data.digests for data in dataset.views.values()), strict=True))
    is_training = dataset.splits == "train"
    seen = {contents[row] for row in np.flatnonzero(is_training)}
    if copies := [row for row in np.flatnonzero(~is_training) if contents[row] in seen]:
        return dataset.with_notes(
            f"{len(copies)} held-out samples duplicate a training sample, which flatters the "
            f"accuracy: {format_list(list(dataset.names[copies]), 3)}."
        )
    return dataset


def same_partition(first: Any, second: Any) -> bool:
    """Whether two columns put the same rows together, whatever they call them."""
    return bool((pd.factorize(first)[0] == pd.factorize(second)[0]).all())


def drop_leaking_columns(dataset: Dataset, settings: ReadSettings) -> Dataset:
    """Leave out ids and copies of the label, among named columns and views of one column."""
    if dataset.labels is None:
        return dataset
    rows = np.setdiff1d(np.flatnonzero(dataset.labels != ""), dataset.test_rows)
    labels = dataset.labels[rows]
    codes, numbers = pd.factorize(labels)[0], pd.to_numeric(labels, errors="coerce")
    kept = {column_key(title) for titles in settings.views.values() for title in titles}

    def leaks(column: pd.Series, is_text: bool) -> bool:
        cells = column.to_numpy(object if is_text else float, na_value=np.nan)
        if len(rows) <= FEW_ROWS:
            return not is_text and len(rows) > 1 and bool((cells[rows] == numbers).all())
        if is_text:
            is_id = column.count() > FEW_ROWS and column.nunique() > ID_UNIQUENESS * column.count()
        else:
            is_id = bool((np.diff(cells) == 1).all())  # it counts the rows
        starts_alike = same_partition(
            cells[rows[:FEW_ROWS]], codes[:FEW_ROWS]
        )  # a quick first look
        return is_id or (starts_alike and same_partition(cells[rows], codes))

    for name, data in dataset.views.items():
        table = data.values
        if isinstance(table, np.ndarray) and table.shape[1:] == (1,):
            table = pd.DataFrame(table, columns=[name])
        if isinstance(table, pd.DataFrame):
            text = set(text_titles(table))
            suspects = ((t, column) for t, column in table.items() if column_key(t) not in kept)
            if leaking := [title for title, column in suspects if leaks(column, title in text)]:
                dataset = _without_columns(dataset, name, table, leaking)
    return dataset


def _without_columns(
    dataset: Dataset, name: str, table: pd.DataFrame, titles: list[Any]
) -> Dataset:
    views = dataset.views | {name: replace(dataset.views[name], values=table.drop(columns=titles))}
    if not views[name].titles:
        del views[name]
    if not views:
        raise InputError(f"{dataset.source}: has only {format_list(titles)}, and {REASON}")
    # The view is a table of its own, a part of the one wide table, or an array with no schema yet.
    holder = name if name in dataset.tables else next(iter(dataset.tables), name)
    schema = dataset.tables.get(holder, TableSchema())
    types = column_types(table[titles])
    unused = {title: Column(type=types[title], role="unused", reason=REASON) for title in types}
    schema = TableSchema(dialect=schema.dialect, columns=schema.columns | unused)
    return replace(dataset, views=views, tables=dataset.tables | {holder: schema})


def refuse_groups_across_splits(dataset: Dataset, rows: Rows) -> None:
    if dataset.groups is None or dataset.splits is None:
        return
    sides = pd.Series(dataset.splits[rows]).groupby(dataset.groups[rows]).nunique()
    if shared := [group for group in sides.index[sides > 1] if group]:
        raise InputError(
            f"{dataset.source}: groups {format_list(shared)} lie in more than one split, which "
            "would inflate the accuracy. Move each to one side, or remove the split."
        )


def group_codes(dataset: Dataset) -> Rows:
    """A number per sample, shared by those that must stay on one side of every split: the samples
    of one group, and copies of the same files.
    """
    files = [data.digests for data in dataset.views.values() if data.needs_decoding]
    contents = np.array(["".join(parts) for parts in zip(*files, strict=True)], dtype=object)
    keys = [key for key in (dataset.groups, contents) if key is not None and key.any()]
    links = [(pd.factorize(key)[0], key != "") for key in keys]
    codes = np.arange(len(dataset))
    while True:  # each pass carries the lowest code one link further
        before = codes
        for linked, known in links:
            codes = np.where(known, pd.Series(codes).groupby(linked).transform("min"), codes)
        if np.array_equal(before, codes):
            return codes
