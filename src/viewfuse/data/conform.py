"""Fit new data to the views that a model was trained on."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from viewfuse.data.arrays import array_column
from viewfuse.data.dataset import Dataset, Request
from viewfuse.data.listing import picture_column
from viewfuse.errors import InputError, some
from viewfuse.views.base import View
from viewfuse.views.column import Column
from viewfuse.views.features import Features, column_key


def _absent(view: View, count: int) -> Column:
    if isinstance(view, Features):
        return Column(view.kind, np.full((count, view.width), np.nan, np.float32))
    return Column(view.kind, [None] * count)


def _suits(column: Column, view: View) -> bool:
    return column.kind == view.kind or (column.kind, view.kind) == ("ring", "mesh")


def _titles(column: Column) -> set[str]:
    return set(map(column_key, getattr(column.values, "columns", ())))


def _by_titles(
    dataset: Dataset, views: list[Features], found: dict[str, Column]
) -> dict[str, Column]:
    """Views made of whichever columns no other view has taken."""
    wanted = {view.name: set(map(column_key, view.columns or ())) for view in views}
    frames = []
    for column in dataset.views.values():
        taken = next((wanted[name] for name in wanted if found.get(name) is column), set())
        if _titles(column) - taken:
            free = [title for title in column.values if column_key(title) not in taken]
            frames.append(column.values[free].reset_index(drop=True))
    if not frames:
        return {}
    pool = Column("features", pd.concat(frames, axis=1))
    # Bare numbers say nothing of which view a column belongs to.
    open_ = {
        n: own for n, own in wanted.items() if n not in found and not all(map(str.isdigit, own))
    }
    whole = [name for name, own in open_.items() if own <= _titles(pool)]
    for name, other in permutations(whole, 2):
        if open_[name] == open_[other]:
            raise InputError(f"{dataset.source}: could be the view {name} or {other}. Name it so.")
    rest = _titles(pool).difference(*(open_[name] for name in whole))
    return {name: pool for name, own in open_.items() if name in whole or own & rest}


def conform(dataset: Dataset, views: Sequence[View]) -> Dataset:
    """Match views by name, else by their columns' names, else as the only one of their kind."""
    spare = {column_key(name): column for name, column in dataset.views.items()}
    if len(spare) == 1 and (stem := column_key(Path(dataset.source).stem)) in (
        column_key(v.name) for v in views
    ):
        spare = {stem: spare.popitem()[1]}
    found = {
        view.name: spare.pop(key)
        for view in views
        if (key := column_key(view.name)) in spare and _suits(spare[key], view)
    }
    if tables := [view for view in views if isinstance(view, Features) and view.columns]:
        complete = {
            view.name: own
            for view in tables
            if (own := found.get(view.name)) is not None
            and (not _titles(own) or _titles(own) >= set(map(column_key, view.columns or ())))
        }
        if len(complete) < len(tables) and (pooled := _by_titles(dataset, tables, complete)):
            found = {
                n: own for n, own in found.items() if n in complete or not _titles(own)
            } | pooled
            spare = {name: column for name, column in spare.items() if not _titles(column)}
    for view in views:
        rivals = [other for other in views if other.kind == view.kind]
        candidates = [column for column in spare.values() if _suits(column, view)]
        if view.name not in found and len(rivals) == len(candidates) == 1:
            found[view.name] = candidates[0]
    if not found:
        raise InputError(
            f"{dataset.source}: has the views {some(list(dataset.views), 12)}, but the model reads "
            f"{some([f'{view.name} ({view.kind})' for view in views], 12)}. "
            "Name them as in training."
        )
    columns = {view.name: found.get(view.name) or _absent(view, len(dataset)) for view in views}
    return replace(dataset, views=columns)


def _column(name: str, values: Any, request: Request) -> Column:
    if isinstance(values, pd.DataFrame):
        return Column("features", values)
    if isinstance(values, str | os.PathLike):
        values = [values]
    pictured = request.options.kinds.get(name, "features") != "features"
    if isinstance(values, list | tuple) and (pictured or any(map(_is_path, values))):
        return picture_column(name, [_item(item) for item in values], request, [])
    if not sp.issparse(values):
        try:
            values = np.asarray(values)
            values = values if values.dtype.kind in "biuf" else values.astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"view {name} must hold numbers, or be a data frame: {error}"
            ) from None
        if values.ndim == 1 and len(values) == request.widths.get(name, 0) > 1:
            values = values[None]
        if values.ndim < 2:
            raise InputError(f"view {name} must be (samples, features), but is {values.shape}")
    return array_column(name, values, request)


def _is_path(item: object) -> bool:
    first = item[0] if isinstance(item, list | tuple) and item else item
    return isinstance(first, str | os.PathLike)


def _item(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return [_item(part) for part in item if part is not None] or None
    if item is None:
        return None
    return Path(item) if isinstance(item, str | os.PathLike) else np.asarray(item)


def from_memory(data: Mapping[str, Any], request: Request) -> Dataset:
    """A dataset from arrays, frames, sparse matrices or lists of paths. None is a missing view."""
    given = {str(name): values for name, values in data.items() if values is not None}
    return Dataset("the input", {name: _column(name, given[name], request) for name in given})
