"""What text and dates share: each is one column of a table, and becomes a view of its own."""

from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd

from viewfuse.data import Dataset, ViewData
from viewfuse.errors import InputError
from viewfuse.formats.titles import match_titles
from viewfuse.settings import ColumnType
from viewfuse.views.base import View


class ColumnView(View):
    """Its data is a one-dimensional array."""

    column_type: ClassVar[ColumnType]

    @classmethod
    def from_cells(cls, cells: pd.Series) -> Any:
        raise NotImplementedError

    @classmethod
    def arrange(cls, name: str, values: Any) -> Any:
        raise InputError(f"setting data.kinds: to read a column as {cls.kind}, set data.types")

    def missing(self, count: int) -> ViewData:
        return ViewData(self.kind, self.from_cells(pd.Series([None] * count)))


def with_views_of_columns(dataset: Dataset, kinds: list[type[ColumnView]]) -> Dataset:
    """Move each column that has the type of one of these kinds out of its table."""
    by_type, views = {kind.column_type: kind for kind in kinds}, dict[str, ViewData]()
    types = {
        title: column.type
        for table in dataset.tables.values()
        for title, column in table.columns.items()
        if column.type in by_type and column.role == "feature" and not column.reason
    }
    for name, data in dataset.views.items():
        own = dataset.tables[name].columns if name in dataset.tables else {}
        found = match_titles(types, data.titles) if types else {}
        found = {t: here for t, here in found.items() if t not in own or own[t].type == types[t]}
        if len(found) < len(data.titles) or not found:
            rest = data.values.drop(columns=list(found.values())) if found else None
            views[name] = data if rest is None else ViewData(data.kind, rest)
        for title, here in found.items():
            kind, view = by_type[types[title]], name if title == name else title.casefold()
            if view in views or (view in dataset.views and view != name):
                view = f"{name} {view}"
            views[view] = ViewData(kind.kind, kind.from_cells(data.values[here]))
    return replace(dataset, views=views) if types else dataset
