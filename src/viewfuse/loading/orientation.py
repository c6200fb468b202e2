"""Tell which tables have their samples in columns, and which describe features.

Both show the same sign: one table's titles are the values of a column in another. The table with
the labels settles it, since its rows are samples.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from viewfuse.data import texts
from viewfuse.data.id_titles import hints_at_id
from viewfuse.errors import format_list
from viewfuse.formats.csv import RawTable
from viewfuse.formats.numbers import is_number_or_gap
from viewfuse.formats.titles import column_key, distinct_titles, text_titles
from viewfuse.loading.joins import Tables, counts_rows
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import is_label_title, may_be_label
from viewfuse.loading.tables import without_blank_rows

SEARCHED_COLUMNS, MIN_MATCHES = 10, 3
_ANNOTATIONS = re.compile(
    r"chr(om(osome)?)?|start|end|strand|length|(entrez|ensembl|gene)[ _.]?(gene)?[ _.]?(id|length)?"
)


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


def _annotates(title: str, cells: pd.Series) -> bool:
    first = texts(cells.dropna().iloc[:100])
    is_words = 2 * sum(not is_number_or_gap(x) for x in first) > len(first)
    return is_words or bool(_ANNOTATIONS.fullmatch(column_key(title)))


def transposed(table: RawTable) -> RawTable:
    """Its first column names the features. The next few may describe them."""
    table = without_blank_rows(table)
    first, *rest = table.titles
    ends = dict.fromkeys([*rest[:SEARCHED_COLUMNS], *rest[-SEARCHED_COLUMNS:]])
    extra = [title for title in ends if _annotates(title, table.cells[title])]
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


def _without_descriptions(tables: Tables, described: list[str], notes: list[str]) -> Tables:
    kept = dict(tables)
    for name in sorted(tables, key=lambda name: len(tables[name].titles)):
        others = [kept[other] for other in described if other != name and other in kept]
        if any(lists_titles(tables[name], other.titles) for other in others):
            notes.append(describing_note(kept.pop(name)))
    return kept


def _without_remarks(tables: Tables, notes: list[str]) -> Tables:
    """A workbook's sheet of notes or totals is short, and has none of the samples' ids."""
    kept, longest = dict(tables), max(tables.values(), key=lambda table: len(table.cells))
    words = longest.cells[text_titles(longest.cells)[:SEARCHED_COLUMNS]]
    ids = {cell for _, cells in words.items() if cells.is_unique for cell in cells}
    for name, table in tables.items():
        is_sheet = str(table.source).endswith("]")
        if is_sheet and 2 * len(table.cells) < len(longest.cells):
            has_ids = any(title and hints_at_id(title) for title in table.titles)
            if not has_ids and ids.isdisjoint(table.cells.iloc[:, 0]):
                notes.append(f"Left out {Path(kept.pop(name).source).name}, which has no samples.")
    return kept


def orient(tables: Tables, request: ReadRequest, notes: list[str]) -> Tables:
    """The tables of samples, each with a row for every sample."""
    if len(tables) == 1:
        return {name: upright(table, request) for name, table in tables.items()}
    known = set(request.schema.table_for("").titles("feature"))
    with_samples_in_rows = [
        name
        for name, table in tables.items()
        if _has_labels(table, request) or not known.isdisjoint(table.titles)
    ]
    result = _without_descriptions(tables, with_samples_in_rows, notes)
    labelled = [table for name, table in result.items() if name in with_samples_in_rows]
    for name, table in dict(result).items():
        if name not in with_samples_in_rows:
            # With no labels to go by, a matrix with more rows than columns is the likelier one.
            is_tall = len(table.cells) > len(table.titles)
            listers = labelled or [x for x in result.values() if is_tall and x is not table]
            is_listed = not known and any(lists_titles(x, table.titles[1:]) for x in listers)
            result[name] = transposed(table) if is_listed else upright(table, request)
    return _without_remarks(_without_descriptions(result, list(result), notes), notes)
