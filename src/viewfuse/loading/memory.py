"""Views that a Python caller holds: arrays, data frames, sparse matrices or lists of paths."""

import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from viewfuse.data import Dataset, Role, ViewData, texts
from viewfuse.errors import InputError
from viewfuse.formats.csv import RawTable
from viewfuse.formats.titles import distinct_titles, match_titles, text_titles
from viewfuse.loading.frames import lined_up
from viewfuse.loading.manifest import file_titles_of, file_views
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import Roles, annotate
from viewfuse.loading.tables import read_features
from viewfuse.views import KINDS, View, sample_suffixes

SOURCE = "the input"


def from_memory(views: Mapping[str, Any], request: ReadRequest) -> Dataset:
    """None is a missing view. Samples are in the order of the first data frame, if there is one."""
    given = {
        str(n): _column_as_frame(str(n), x, request) for n, x in views.items() if x is not None
    }
    ignored, notes = request.ignored(given), list[str]()
    apart = {n: x for n, x in given.items() if isinstance(x, pd.DataFrame) and n not in ignored}
    frames, ids = lined_up(apart, request, notes)
    found, tables, annotations = dict[str, ViewData](), {}, []
    for name, values in given.items():
        if name in frames:
            cells = _as_cells(frames[name])
            roles, table = _named_roles(cells, request), RawTable(f"view {name}", cells)
            files = [title for title in _file_titles(cells, request) if title not in roles]
            found |= file_views(Path(SOURCE), cells[files], request, notes)
            values, tables[name], table_notes = read_features(table, roles, request, name, files)
            notes += table_notes
            annotations += [(cells, roles)] if roles else []
        if name not in ignored and getattr(values, "shape", ())[1:] != (0,):
            found[name] = request.view_data(name, _as_values(name, values, request), notes)
    request.refuse_unmatched_ignores(SOURCE)
    dataset = Dataset(SOURCE, found, notes=notes, tables=tables)
    for cells, roles in annotations:
        dataset = annotate(dataset, cells, roles)
    return dataset if ids is None else replace(dataset, ids=ids)


def _names_a_file(text: str, kind: type[View] | None) -> bool:
    has_suffix = Path(text).suffix.lower() in sample_suffixes()
    return bool(kind and kind.suffixes) or has_suffix or os.path.lexists(text)


def _column_as_frame(name: str, values: Any, request: ReadRequest) -> Any:
    """A sequence of texts, names or dates is a table of one column. Paths stay a list."""
    values = [values] if isinstance(values, str | os.PathLike) else values
    is_sequence = isinstance(values, list | tuple | np.ndarray | pd.Series)
    if not is_sequence or getattr(values, "ndim", 1) != 1:
        return values
    first = next((x for x in values if not (pd.api.types.is_scalar(x) and pd.isna(x))), None)
    kind = KINDS.get(request.settings.kinds.get(name, ""))
    is_path = isinstance(first, str) and _names_a_file(first, kind)
    if is_path or (isinstance(values, pd.Series) and isinstance(first, np.ndarray)):
        return [None if pd.api.types.is_scalar(x) and pd.isna(x) else x for x in values]
    is_known = name in request.schema.table_for("").titles("feature")
    is_column = isinstance(first, str | date | np.datetime64) or (first is None and is_known)
    return pd.DataFrame({name: values}) if is_column else values


def _file_titles(cells: pd.DataFrame, request: ReadRequest) -> list[str]:
    """Names of files that are not there may be mere ids."""
    titles = [title for title in file_titles_of(cells, request) if not request.ignored([title])]
    return [t for t in titles if any(map(os.path.exists, texts(cells[t].dropna().head(50))))]


def _as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    cells = frame.set_axis(distinct_titles(frame.columns), axis=1).reset_index(drop=True)
    return cells.infer_objects() if text_titles(cells) else cells


def _named_roles(cells: pd.DataFrame, request: ReadRequest) -> Roles:
    """The id and the group, if the settings name them and this frame has them."""
    asked: dict[Role, str | None] = {"id": request.settings.id, "group": request.settings.group}
    return {
        title: (role, f"data.{role} names it")
        for role, wanted in asked.items()
        for title in (match_titles([wanted], cells).values() if wanted else [])
    }


def _as_values(name: str, values: Any, request: ReadRequest) -> Any:
    if isinstance(values, pd.DataFrame):
        return values
    if sp.issparse(values):
        return sp.csr_array(values)
    has_items = name in request.settings.kinds and name not in request.widths
    if isinstance(values, list | tuple) and (
        has_items or any(map(_is_path, values)) or _is_ragged(values)
    ):
        return [_item(item) for item in values]
    try:
        values = np.asarray(
            np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else values
        )
        values = values if values.dtype.kind in "biuf" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"view {name} must hold numbers, or be a data frame: {error}") from None
    if values.ndim == 1 and len(values) == request.widths.get(name, 0) > 1:
        return values[None]
    if values.ndim < 2:
        raise InputError(f"view {name} must be (samples, features), but is {values.shape}")
    return values


def _is_ragged(values: list[Any] | tuple[Any, ...]) -> bool:
    """As series of unequal lengths are."""
    shapes = {getattr(item, "shape", None) for item in values}
    return len(shapes) > 1 and all(isinstance(x, np.ndarray | pd.DataFrame | None) for x in values)


def _is_path(item: object) -> bool:
    first = item[0] if isinstance(item, list | tuple) and item else item
    return isinstance(first, str | os.PathLike)


def _holds_numbers(item: Any) -> bool:
    return _holds_numbers(item[0]) if isinstance(item, list) and item else isinstance(item, Real)


def _item(item: Any) -> Any:
    if isinstance(item, list | tuple) and not _holds_numbers(item):
        return [_item(part) for part in item if part is not None] or None
    if item is None:
        return None
    return Path(item) if isinstance(item, str | os.PathLike) else np.asarray(item)
