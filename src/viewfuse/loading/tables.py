"""Read one table for a layout: type its features, and record how each column was used."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from viewfuse.data import EMPTY, IGNORED, Column, Role, TableSchema, texts
from viewfuse.data.id_titles import hints_at_id
from viewfuse.errors import InputError, format_list
from viewfuse.formats.csv import Expected, RawTable
from viewfuse.formats.numbers import BLANK_MARKS
from viewfuse.formats.tables import TableFile, read_any_table
from viewfuse.formats.titles import column_key, match_titles, matching, text_titles
from viewfuse.loading.column_types import is_free_text, typed_column
from viewfuse.loading.date_columns import holds_dates, read_dates
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import is_role_title
from viewfuse.settings import ColumnType

_TYPES: dict[bool, ColumnType] = {False: "number", True: "category"}
_FEATURES = {type_: Column(type=type_, role="feature") for type_ in _TYPES.values()}
_EMPTY = Column(type="number", role="unused", reason=EMPTY)


class Features(NamedTuple):
    values: pd.DataFrame
    schema: TableSchema
    notes: list[str]


def _asked_types(titles: list[str], request: ReadRequest) -> dict[str, ColumnType]:
    asked = request.settings.types.items()
    return {title: type_ for pattern, type_ in asked for title in matching(titles, [pattern])}


def _expected(request: ReadRequest, name: str) -> Expected:
    known, settings = request.schema.table_for(name), request.settings
    keys = set(map(column_key, known.columns))
    numbers = {
        column_key(title)
        for title, column in known.columns.items()
        if (column.role, column.type, column.decimal) == ("feature", "number", None)
    }
    # Where the model reads columns by their titles, any other column is none of its business.
    reads_by_title = bool(known.titles("feature")) and name not in request.widths.keys() - {
        *request.schema.tables
    }

    def is_title(cell: str) -> bool:
        return column_key(cell) in keys or is_role_title(cell, settings)

    def stays_text(title: str) -> bool:
        if reads_by_title:
            return column_key(title) not in numbers
        return is_role_title(title, settings) or bool(_asked_types([title], request))

    by_width = {}
    if known.dialect and not known.dialect.header:  # new rows may lack the label's column
        unlabelled = [title for title, column in known.columns.items() if column.role != "label"]
        by_width = {len(titles): titles for titles in (unlabelled, list(known.columns))}
    return Expected(is_title, stays_text, known.dialect, by_width)


def read_table(file: TableFile, request: ReadRequest, name: str = "") -> RawTable:
    """With its blank rows. `name` is its view's, by which a run's schema may know it."""
    return read_any_table(file, request.settings, _expected(request, name))


def without_blank_rows(table: RawTable) -> RawTable:
    """The others keep their row numbers."""
    is_blank = table.cells.isna().to_numpy().all(1)
    if not is_blank.any():
        return table
    note = f"{Path(table.source).name}: skipped {is_blank.sum()} empty rows."
    return replace(
        table, cells=table.cells.iloc[np.flatnonzero(~is_blank)], notes=[*table.notes, note]
    )


def _blame(table: RawTable, title: str, problem: str) -> InputError:
    return InputError(f"{table.source}: column {title} {problem}")


def _known_columns(table: RawTable, request: ReadRequest, name: str) -> dict[str, Column]:
    """By this table's titles. It is empty unless the table has some of the model's features."""
    known = request.schema.table_for(name).columns
    found = {here: known[title] for title, here in match_titles(known, table.cells).items()}
    features = {title for title, column in found.items() if column.role == "feature"}
    if twice := features & {
        title[:-2] for title in {*table.titles} - {*found} if title[-2:] == "#2"
    }:
        raise InputError(f"{table.source}: has two columns {min(twice)}. Remove one.")
    return found if features else {}


def _with_empty_rows(values: pd.DataFrame) -> pd.DataFrame:
    """A row of NA throughout lacks its view, though NA is otherwise a category among text."""
    if not 0 < len(text := text_titles(values)) < values.shape[1]:
        return values
    is_blank = (values[text].isna() | values[text].isin(BLANK_MARKS)).all(axis=1)
    if is_blank.any():
        is_blank &= values.drop(columns=text).isna().all(axis=1)
    return values.mask(is_blank, axis=0) if is_blank.any() else values


def _typed(
    table: RawTable,
    title: str,
    saved: Column | None,
    known_type: ColumnType | None,
    request: ReadRequest,
) -> tuple[pd.Series, Column, bool]:
    """For a column of more than plain numbers: its values, its schema, and if it had limits."""
    cells, blame = table.cells[title], partial(_blame, table, title)
    if marks := [mark.strip().casefold() for mark in request.settings.missing]:
        cells = cells.mask(cells.astype(str).str.strip().str.casefold().isin(marks))
    usual_decimal = table.dialect.decimal if table.dialect else None
    decimal = saved.decimal if saved and saved.decimal else usual_decimal
    unit, is_frame = saved.unit if saved else None, table.dialect is None
    if known_type != "date":
        typed = typed_column(cells, known_type, decimal, blame, is_frame, unit)
        if known_type or typed.type == "number" or not holds_dates(cells):
            is_open = not known_type and typed.type == "category" and not hints_at_id(title)
            type_ = "text" if is_open and is_free_text(cells) else typed.type
            own_decimal = None if typed.decimal == usual_decimal else typed.decimal
            column = Column(type=type_, role="feature", decimal=own_decimal, unit=typed.unit)
            return typed.cells, column, typed.has_limits
    asked = request.settings.day_first
    dates, day_first = read_dates(
        cells, saved.day_first if asked is None and saved else asked, asked is not None, blame
    )
    return dates, Column(type="date", role="feature", day_first=day_first), False


def read_features(
    table: RawTable,
    roles: Mapping[str, tuple[Role, str]],
    request: ReadRequest,
    name: str,
    files: Collection[str] = (),
) -> Features:
    """The columns that have none of the `roles`, which come with reasons, and name no `files`.

    For prediction they are the model's features, read as they were in training.
    """
    cells, titles, notes = table.cells, table.titles, list(table.notes)
    known, asked = _known_columns(table, request, name), _asked_types(titles, request)
    ignored, text = request.ignored(titles), set(text_titles(cells))
    empty = set[str]()
    if request.for_training:
        empty.update(compress(titles, np.atleast_1d(cells.isna().to_numpy().all(0))))
    columns, changed, limited = {}, {}, []
    for title in titles:
        saved, type_ = known.get(title), _TYPES[title in text]
        is_unknown = bool(known) and (saved is None or saved.role != "feature")
        if title in roles:
            columns[title] = Column(type=type_, role=roles[title][0], reason=roles[title][1])
        elif title in ignored or is_unknown:
            columns[title] = Column(type=type_, role="unused", reason=IGNORED)
        elif title in empty:
            columns[title] = _EMPTY
        elif title in files:
            columns[title] = Column(type="category", role="feature", reason="it names files")
        elif title in text or (saved and saved.type in ("text", "date")):
            asked_type = saved.type if saved else asked.get(title)
            changed[title], column, has_limits = _typed(table, title, saved, asked_type, request)
            is_empty = request.for_training and not changed[title].count()
            columns[title] = _EMPTY if is_empty else column
            limited += [title] if has_limits else []
        elif asked.get(title) == "category":
            names = pd.Series(texts(cells[title]), cells.index, dtype=object)
            changed[title], columns[title] = names.where(names != ""), _FEATURES["category"]
        else:
            columns[title] = _FEATURES["number"]
    if limited:
        notes.append(f"A value such as <0.01 is read as its limit, in {format_list(limited)}.")
    features = [t for t in titles if columns[t].role == "feature" and t not in files]
    values = cells[features] if len(features) < len(titles) else cells
    if changed := {title: changed[title] for title in features if title in changed}:
        replaced = pd.DataFrame(changed, index=cells.index)
        values = pd.concat([values.drop(columns=list(changed)), replaced], axis=1)[features]
    return Features(
        _with_empty_rows(values), TableSchema(dialect=table.dialect, columns=columns), notes
    )
