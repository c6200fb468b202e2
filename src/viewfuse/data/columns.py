"""The columns of a dataset's views, whether those are data frames, arrays or sparse matrices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from viewfuse.data.dataset import Dataset, texts
from viewfuse.data.schema import Column, Role, TableSchema
from viewfuse.data.view_data import Rows, ViewData, as_floats
from viewfuse.errors import InputError, format_list

SAMPLED_CELLS, MIN_SAMPLED_ROWS, MAX_SAMPLED_ROWS = 4_000_000, 60, 1000


class Place(NamedTuple):
    view: str
    position: int
    title: str


class Verdict(NamedTuple):
    role: Role
    reason: str


def tabular_views(dataset: Dataset) -> dict[str, ViewData]:
    return {name: data for name, data in dataset.views.items() if data.is_tabular}


def titles_of(name: str, data: ViewData) -> list[str]:
    """An array's columns are called by its name and their positions."""
    width = data.values.shape[1]
    return (data.titles or data.feature_names) or (
        [name] if width == 1 else [f"{name}[{n}]" for n in range(width)]
    )


def places(dataset: Dataset) -> Iterator[Place]:
    for name, data in tabular_views(dataset).items():
        for position, title in enumerate(titles_of(name, data)):
            yield Place(name, position, title)


def cells_at(dataset: Dataset, place: Place) -> pd.Series:
    """Floats, or else objects."""
    values = dataset.views[place.view].values
    if isinstance(values, pd.DataFrame):
        cells = values.iloc[:, place.position].reset_index(drop=True)
        return cells.astype(float if cells.dtype.kind in "biuf" else object)
    column = values[:, [place.position]]
    return pd.Series((column.toarray() if sp.issparse(column) else column)[:, 0], dtype=float)


def value_codes(cells: object) -> Rows:
    """A number per value, in the values' order and whatever their letter case. A gap is -1."""
    column = pd.Series(np.asarray(cells))
    if column.dtype.kind in "biuf":
        return pd.factorize(column, sort=True)[0]
    codes, values = pd.factorize(column)
    folded = pd.Series([text.casefold() or None for text in texts(values)], dtype=object)
    return np.append(pd.factorize(folded, sort=True)[0], -1)[codes]


def sampled_rows(rows: Rows, data: ViewData) -> Rows:
    """Enough of the rows for a quick look at all columns at once, in random order."""
    count = np.clip(SAMPLED_CELLS // data.values.shape[1], MIN_SAMPLED_ROWS, MAX_SAMPLED_ROWS)
    return np.random.default_rng(0).permutation(rows)[:count]


def as_numbers(data: ViewData, rows: Rows) -> NDArray[np.float64]:
    """Those rows of a tabular view. Each text becomes a number of its own, and a gap is NaN."""
    values = data.take(rows).values
    if not isinstance(values, pd.DataFrame):
        return (values.toarray() if sp.issparse(values) else values).astype(float)
    numbers = np.empty(values.shape)
    numbers[:, ~data.is_text] = as_floats(values.iloc[:, ~data.is_text])
    for position in np.flatnonzero(data.is_text).tolist():
        numbers[:, position] = value_codes(values.iloc[:, position])
    return numbers


def _without(values: Any, positions: Sequence[int]) -> Any:
    """An array keeps its width, since new arrays will have it. Its columns become constant."""
    is_kept = ~np.isin(np.arange(values.shape[1]), positions)
    if isinstance(values, pd.DataFrame):
        return values.iloc[:, is_kept]
    if sp.issparse(values):
        return sp.csr_array(values @ sp.diags_array(is_kept.astype(values.dtype)))
    return np.where(is_kept, values, values.dtype.type(0))


def with_columns(dataset: Dataset, view: str, columns: Mapping[str, Column]) -> Dataset:
    """Record in the schema how those columns are used."""
    schema = dataset.tables.get(view, TableSchema())
    schema = schema.model_copy(update={"columns": schema.columns | dict(columns)})
    return replace(dataset, tables=dataset.tables | {view: schema})


def without_columns(dataset: Dataset, verdicts: Mapping[Place, Verdict]) -> Dataset:
    """Take columns out of their views, and record why in the schema."""
    views = dict(dataset.views)
    for name in dict.fromkeys(place.view for place in verdicts):
        data, leaving = views[name], [place for place in verdicts if place.view == name]
        if len(leaving) == data.values.shape[1]:
            del views[name]
        else:
            positions = [place.position for place in leaving]
            views[name] = replace(data, values=_without(data.values, positions))
        columns = {
            place.title: Column(
                type="category" if data.is_text[place.position] else "number",
                **verdicts[place]._asdict(),
            )
            for place in leaving
        }
        dataset = with_columns(dataset, name, columns)
    if not views:
        listed = format_list([f"{place.title} ({why.reason})" for place, why in verdicts.items()])
        raise InputError(
            f"{dataset.source}: has nothing to learn from but {listed}. To use a column all the "
            "same, list it in data.keep."
        )
    return replace(dataset, views=views)
