"""Tell which tables have their samples in columns, and which describe features.

Both show the same sign: one table's titles are the values of a column in another. The table with
the labels settles it, since its rows are samples.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from viewfuse.data import texts
from viewfuse.errors import format_list
from viewfuse.formats.csv import RawTable
from viewfuse.formats.titles import column_key, distinct_titles, text_titles
from viewfuse.loading.joins import Tables, counts_rows
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import is_label_title, may_be_label
from viewfuse.loading.tables import without_blank_rows

SEARCHED_COLUMNS, MIN_MATCHES = 10, 3


def lists_titles(table: RawTable, titles: Iterable[str]) -> bool:
    """Whether one of its first columns has most of those titles, or mostly has such titles."""
    keys = set(map(column_key, titles))
    for title in table.titles[:SEARCHED_COLUMNS]:
        values = list(map(column_key, texts(table.cells[title].dropna())))
        shared = len(keys.intersection(values))
        is_mostly = 2 * shared > min(len(keys), len(values)) and 2 * len(set(values)) > len(values)
        if shared >= MIN_MATCHES and is_mostly and not (counts_rows(values) and "0" in keys):
            return True
    return False


def _has_labels(table: RawTable, request: ReadRequest) -> bool:
    """A column that is titled so, but has a value of its own in each row, holds features' names."""
    titles = [t for t in table.titles if is_label_title(t, request.settings) or may_be_label(t)]
    if len(table.titles) == 2:
        titles = table.titles[1:]
    return any(1 < table.cells[title].nunique() <= len(table.cells) / 2 for title in titles)


def transposed(table: RawTable, samples: Collection[str] | None = None) -> RawTable:
    """Its first column names the features. Further columns of text describe them."""
    table = without_blank_rows(table)
    first, *rest = table.titles
    text = set(text_titles(table.cells))
    extra = [t for t in rest if t in text and samples and column_key(t) not in samples]
    cells = table.cells.drop(columns=[first, *extra]).T
    cells = cells.set_axis(distinct_titles(texts(table.cells[first])), axis=1)
    ids = pd.DataFrame({"" if "" not in cells else "id": cells.index}, dtype=object)
    note = f"{Path(table.source).name}: has its samples in columns, and its features in rows."
    note += f" Left out its columns {format_list(extra)}." if extra else ""
    cells = pd.concat([ids, cells.reset_index(drop=True)], axis=1)
    return replace(table, cells=cells, notes=[*table.notes, note])


def _shows_samples_in_columns(table: RawTable, request: ReadRequest) -> bool:
    """By itself: its first column has the label's title, or the features that a model knows."""
    if request.settings.samples_in:
        return request.settings.samples_in == "columns" and table.cells.shape[1] > 2
    first = table.cells.iloc[:, 0]
    if first.dtype.kind in "biuf" or not (table.dialect is None or table.dialect.header):
        return False
    known = set(map(column_key, request.schema.table_for("").titles("feature")))
    if known:
        has_titles = not known.isdisjoint(map(column_key, table.titles[1:]))
        return not has_titles and 2 * first.map(column_key).isin(known).sum() > len(first)
    if any(is_label_title(title, request.settings) for title in table.titles):
        return False
    ends = [*first.iloc[:SEARCHED_COLUMNS], *first.iloc[-SEARCHED_COLUMNS:]]
    return first.is_unique and any(is_label_title(str(cell), request.settings) for cell in ends)


def upright(table: RawTable, request: ReadRequest) -> RawTable:
    return transposed(table) if _shows_samples_in_columns(table, request) else table


def describing_note(table: RawTable) -> str:
    return f"Left out {Path(table.source).name}, as it describes features rather than samples."


def orient(tables: Tables, request: ReadRequest, notes: list[str]) -> Tables:
    """The tables of samples, each with a row for every sample."""
    if len(tables) == 1:
        return {name: upright(table, request) for name, table in tables.items()}
    labelled = {name for name, table in tables.items() if _has_labels(table, request)}
    widest_first = sorted(tables, key=lambda name: -tables[name].cells.shape[1])
    result, known = dict(tables), set(request.schema.table_for("").titles("feature"))
    for name in widest_first:
        table, others = tables[name], [other for other in tables if other != name]
        # A description of features may have a column that looks like a label, so shape counts too.
        is_matrix = len(text_titles(table.cells)) <= 3 or not request.for_training
        listers = [o for o in others if lists_titles(tables[o], table.titles[1:])]
        if not labelled and len(table.cells) <= table.cells.shape[1]:
            listers = []
        listers = [other for other in listers if other in labelled or not labelled]
        if name not in labelled and is_matrix and listers and not request.schema.tables:
            cells = tables[listers[0]].cells.iloc[:, :SEARCHED_COLUMNS]
            result[name] = transposed(table, set(map(column_key, texts(cells.to_numpy().ravel()))))
        elif listed := [t for o in others for t in tables[o].titles if t in known] if known else []:
            result[name] = table if lists_titles(table, listed) else upright(table, request)
        elif name not in labelled or not request.settings.samples_in:
            result[name] = upright(table, request)
    for name in reversed(widest_first):
        described = [x for other, x in result.items() if other != name]
        if any(lists_titles(result[name], table.titles) for table in described):
            notes.append(describing_note(result.pop(name)))
    return result
