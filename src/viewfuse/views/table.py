"""Rows of numbers and text categories. Text becomes indicators, and all is standardised."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor

from viewfuse.data import Rows, ViewData
from viewfuse.errors import InputError, format_list
from viewfuse.formats.csv import column_key, text_titles
from viewfuse.models.backbones import Weights
from viewfuse.models.scaling import Standardize
from viewfuse.settings import Settings
from viewfuse.views.base import View
from viewfuse.views.decoding import Batches
from viewfuse.views.preprocessor import Preprocessor

MAX_CATEGORIES = 256


def _category(value: object) -> str:
    return column_key(int(value) if isinstance(value, float) and value.is_integer() else value)


class Table(View):
    kind: ClassVar[str] = "features"
    caller_steps: ClassVar[str] = "put numbers first, then one-hot categories; NaN is missing"
    width: int
    columns: list[str] | None = None
    categories: dict[str, list[str]] = {}

    @classmethod
    def recognises(cls, name: str, values: Any, notes: list[str]) -> bool:
        return True

    @classmethod
    def arrange(cls, name: str, values: Any) -> Any:
        if isinstance(values, list):
            raise InputError(f"view {name} must hold numbers, but it lists files")
        return values.reshape(len(values), -1) if isinstance(values, np.ndarray) else values

    @classmethod
    def fit(cls, name: str, data: ViewData, rows: Rows, settings: Settings) -> Self:
        table = data.values
        if not isinstance(table, pd.DataFrame):
            return cls(name=name, width=table.shape[1])
        categories = {}
        for title in text_titles(table):
            counts = table[title].iloc[rows].dropna().map(_category).value_counts()
            categories[str(title)] = sorted(counts.index[:MAX_CATEGORIES]) or [""]
        width = table.shape[1] + sum(len(known) - 1 for known in categories.values())
        return cls(name=name, width=width, columns=list(map(str, table)), categories=categories)

    def _encode(self, table: pd.DataFrame) -> Any:
        """Numeric columns in their training order, then one indicator per category."""
        if self.columns is None:
            return self._numbers(table)
        positions = {column_key(title): index for index, title in enumerate(table.columns)}
        if absent := [title for title in self.columns if column_key(title) not in positions]:
            raise InputError(
                f"view {self.name} lacks the training columns {format_list(absent)}; add them"
            )
        numeric = [positions[column_key(c)] for c in self.columns if c not in self.categories]
        blocks = [self._numbers(table.iloc[:, numeric])]
        for title, known in self.categories.items():
            cells = table.iloc[:, positions[column_key(title)]]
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

    def open(self, data: ViewData, memory: float) -> Batches:
        values = data.values
        with np.errstate(over="ignore"):
            if isinstance(values, pd.DataFrame):
                values = self._encode(values)
            elif self.categories and data.present.any():
                raise InputError(f"view {self.name} has text columns, so give it as a data frame")
            values = values.astype(np.float32, copy=False)
        if values.shape[1] != self.width:
            raise InputError(
                f"view {self.name} has {values.shape[1]} columns, but was trained on {self.width}"
            )
        sparse = sp.issparse(values)
        if np.isinf(values.data if sparse else values).any():
            row, index = (int(axis[0]) + 1 for axis in (abs(values) == np.inf).nonzero())
            raise InputError(
                f"view {self.name} holds an infinite or huge value in row {row}, column {index}; "
                "empty that cell"
            )
        if sparse:
            return lambda rows: torch.from_numpy(values[rows].toarray())
        values = np.ascontiguousarray(values)
        return lambda rows: torch.from_numpy(values[rows])

    def describe(self, data: ViewData, settings: Settings) -> str:
        values = data.values
        if sp.issparse(values):
            return f"{self.width:,} features, sparse"
        parts = [f"{values.shape[1]:,} features"]
        if self.categories:
            parts.append(f"text in {format_list(list(self.categories))}")
        rows, positions = np.asarray(pd.isna(values))[data.present].nonzero()
        if len(rows):
            row, index = np.flatnonzero(data.present)[rows[0]] + 1, positions[0]
            title = self.columns[index] if self.columns else index + 1
            parts.append(f"{len(rows):,} empty cells, the first in row {row}, column {title}")
        return "; ".join(parts)

    def example(self, count: int = 2) -> Tensor:
        return torch.full((count, self.width), torch.nan, dtype=torch.float32)

    def missing(self, count: int) -> ViewData:
        return ViewData(self.kind, self.example(count).numpy())

    def preprocessor(self, weights: Weights) -> Preprocessor:
        return Preprocessor(Standardize(self.width))

    @property
    def titles(self) -> list[str]:
        return self.columns or []

    @property
    def column_count(self) -> int:
        return len(self.titles) or self.width

    @property
    def sample_cost(self) -> int:
        return self.width
