"""Rows of numbers and text categories."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from viewfuse.config import Config
from viewfuse.errors import InputError, some
from viewfuse.models.backbones import output_width
from viewfuse.models.fusion import Trunk
from viewfuse.models.scaling import Standardize, Tame
from viewfuse.views.base import Reader, Store, View
from viewfuse.views.column import Column, Rows

MOST_CATEGORIES = 256
WIDEST_TAMED = 20_000  # beyond this, taming would take longer than training


def column_key(name: object) -> str:
    return str(name).strip().casefold()


def _category(value: object) -> str:
    return column_key(int(value) if isinstance(value, float) and value.is_integer() else value)


class Features(View):
    kind: ClassVar[str] = "features"
    outside: ClassVar[str] = "put numeric columns first, then one-hot categories; NaN is missing"
    width: int
    columns: list[str] | None = None
    categories: dict[str, list[str]] = {}

    @classmethod
    def fit(cls, name: str, column: Column, rows: Rows, config: Config) -> Self:
        table = column.values
        if not isinstance(table, pd.DataFrame):
            return cls(name=name, width=table.shape[1])
        categories = {}
        for title in table.select_dtypes(exclude=["number", "bool"]):
            counts = table[title].iloc[rows].dropna().map(_category).value_counts()
            categories[str(title)] = sorted(counts.index[:MOST_CATEGORIES]) or [""]
        width = table.shape[1] + sum(len(known) - 1 for known in categories.values())
        return cls(name=name, width=width, columns=list(map(str, table)), categories=categories)

    def _encode(self, table: pd.DataFrame) -> Any:
        """Numeric columns in their training order, then one indicator per category."""
        if self.columns is None:
            return self._numbers(table)
        places = {column_key(title): place for place, title in enumerate(table.columns)}
        if absent := [title for title in self.columns if column_key(title) not in places]:
            raise InputError(
                f"view {self.name} lacks the training columns {some(absent)}; add them"
            )
        numeric = [places[column_key(c)] for c in self.columns if c not in self.categories]
        blocks = [self._numbers(table.iloc[:, numeric])]
        for title, known in self.categories.items():
            cells = table.iloc[:, places[column_key(title)]]
            codes = pd.Index(known).get_indexer(pd.Index([_category(cell) for cell in cells]))
            indicators = (codes[:, None] == np.arange(len(known))).astype(np.float32)
            indicators[cells.isna().to_numpy() | (codes < 0)] = np.nan
            blocks.append(indicators)
        return np.hstack(blocks)

    def _numbers(self, table: pd.DataFrame) -> Any:
        try:
            return table.to_numpy(np.float32, na_value=np.nan)
        except ValueError as error:
            raise InputError(f"view {self.name} was trained on numbers, but {error}") from None

    def open(self, column: Column, memory: float) -> Store:
        values = column.values
        with np.errstate(over="ignore"):
            if isinstance(values, pd.DataFrame):
                values = self._encode(values)
            elif self.categories and column.present.any():
                raise InputError(f"view {self.name} has text columns, so give it as a data frame")
            values = values.astype(np.float32, copy=False)
        if values.shape[1] != self.width:
            raise InputError(
                f"view {self.name} has {values.shape[1]} columns, but was trained on {self.width}"
            )
        sparse = sp.issparse(values)
        if np.isinf(values.data if sparse else values).any():
            row, place = (int(axis[0]) + 1 for axis in (abs(values) == np.inf).nonzero())
            raise InputError(
                f"view {self.name} holds an infinite or huge value in row {row}, column {place}; "
                "empty that cell"
            )
        if sparse:
            return lambda rows: torch.from_numpy(values[rows].toarray())
        values = np.ascontiguousarray(values)
        return lambda rows: torch.from_numpy(values[rows])

    def describe(self, column: Column, config: Config) -> str:
        values = column.values
        if sp.issparse(values):
            return f"{self.width:,} features, sparse"
        parts = [f"{values.shape[1]:,} features"]
        parts += [f"text in {some(list(self.categories))}"] * bool(self.categories)
        rows, places = np.asarray(pd.isna(values))[column.present].nonzero()
        if len(rows):
            row, place = np.flatnonzero(column.present)[rows[0]] + 1, places[0]
            title = self.columns[place] if self.columns else place + 1
            parts.append(f"{len(rows):,} empty cells, the first in row {row}, column {title}")
        return "; ".join(parts)

    def example(self, count: int = 2) -> Tensor:
        return torch.full((count, self.width), torch.nan, dtype=torch.float32)

    def reader(self, config: Config, fresh: bool) -> Reader:
        return Reader(Standardize(self.width))

    def trunk(self, example: Tensor, config: Config, fresh: bool, own: nn.Module | None) -> Trunk:
        if own is not None:
            return Trunk(own, output_width(own, example))
        return Trunk(Tame(self.width) if self.width <= WIDEST_TAMED else nn.Identity(), self.width)
