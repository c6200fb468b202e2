"""Rows of numbers and text categories. Text becomes indicators, and all is standardised."""

from typing import Any, ClassVar, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from viewfuse.data import Digests, Rows, ViewData, as_floats, row_digests
from viewfuse.data.columns import as_numbers, sampled_rows, titles_of
from viewfuse.errors import InputError, format_list
from viewfuse.formats.numbers import BLANK_MARKS
from viewfuse.formats.titles import column_key, match_titles
from viewfuse.models.backbones import Weights
from viewfuse.models.outliers import RobustStandardize
from viewfuse.settings import Settings
from viewfuse.views.base import View
from viewfuse.views.decoding import Batches
from viewfuse.views.preprocessor import Preprocessor

MAX_CATEGORIES = 256
LARGE_OFFSET = 1e5  # times a column's spread; float32 then rounds by 1% of that spread
CHUNK_CELLS = 2_000_000
_BLANKS = set(map(column_key, BLANK_MARKS))


def _category(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return column_key(normalize("NFKC", str(whole)))


def _categories_of(cells: pd.Series) -> tuple[Rows, list[str]]:
    """Each cell's number in a list of categories, of which the last is that of an empty cell."""
    codes, values = pd.factorize(cells)
    return np.where(codes < 0, len(values), codes), [*map(_category, values), ""]


def _commonest(cells: pd.Series) -> list[str]:
    """In an order that does not depend on how a gap is spelled."""
    codes, names = _categories_of(cells)
    counts = pd.Series(np.bincount(codes, minlength=len(names))).groupby(names).sum()
    chosen = counts[counts > 0].sort_values(ascending=False, kind="stable").index[:MAX_CATEGORIES]
    return sorted(chosen, key=lambda name: (name not in _BLANKS, name)) or [""]


def _indices(cells: pd.Series, known: list[str]) -> Rows:
    """Each cell's place among the `known` categories, or -1. Any blank stands for another."""
    places = {_category(name): place for place, name in enumerate(known)}
    blank = next((place for name, place in places.items() if name in _BLANKS), -1)
    codes, names = _categories_of(cells)
    return np.array([places.get(n, blank if n in _BLANKS else -1) for n in names])[codes]


def _large_offsets(data: ViewData, rows: Rows) -> dict[int, float]:
    if sp.issparse(data.values) or not len(rows):
        return {}
    sample = as_numbers(data, sampled_rows(rows, data))[:, ~data.is_text]
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    with np.errstate(invalid="ignore"):
        is_far = (np.abs(low) > LARGE_OFFSET * (high - low) / 4) & (high > low)
    return {int(n): float(low[n] + high[n]) / 2 for n in np.flatnonzero(is_far)}


class Table(View):
    kind: ClassVar[str] = "features"
    caller_steps: ClassVar[str] = "put numbers first, then one-hot categories; NaN is missing"
    description: ClassVar[str] = "columns"
    width: int
    columns: list[str] | None = None
    feature_names: list[str] | None = None
    """Of a matrix's columns, by which new data is put in order."""
    categories: dict[str, list[str]] = {}
    offsets: dict[int, float] = {}
    """By position, the middles of columns so far from zero that float32 would blur their values,
    as with 20240121. If there are any, a raw batch is float64."""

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
        table, offsets = data.values, _large_offsets(data, rows)
        if not isinstance(table, pd.DataFrame):
            return cls(
                name=name, width=table.shape[1], offsets=offsets, feature_names=data.feature_names
            )
        rows = rows if data.is_text.all() else rows[data.present[rows]]
        text = table.iloc[:, data.is_text].iloc[rows]
        categories = {str(title): _commonest(cells) for title, cells in text.items()}
        width = table.shape[1] + sum(len(known) - 1 for known in categories.values())
        return cls(
            name=name, width=width, columns=data.titles, categories=categories, offsets=offsets
        )

    def _in_training_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """Its numeric columns, and then its text ones."""
        if self.columns is None:
            return table
        wanted = [*(c for c in self.columns if c not in self.categories), *self.categories]
        if wanted == list(table):
            return table
        found = match_titles(wanted, table)
        return table[[found[title] for title in wanted]]

    def _encode(self, table: pd.DataFrame) -> tuple[Any, NDArray[np.float64]]:
        """Numbers, then one indicator per category; and the offset columns in full precision."""
        table = self._in_training_order(table)
        count = table.shape[1] - len(self.categories)
        numbers = table.iloc[:, :count] if self.categories else table
        blocks = [self._numbers(numbers, np.float32)]
        for position, known in enumerate(self.categories.values(), count):
            places = _indices(table.iloc[:, position], known)[:, None]
            blocks.append(np.where(places < 0, np.float32("nan"), places == np.arange(len(known))))
        values = np.hstack(blocks) if self.categories else blocks[0]
        if count and self.categories:  # among text alone, an empty row is blanks, not missing
            values[table.isna().to_numpy().all(1)] = np.nan
        precise = numbers.iloc[:, list(self.offsets)] if self.offsets else None
        return values, np.empty(0) if precise is None else self._numbers(precise, np.float64)

    def _numbers(self, table: pd.DataFrame, dtype: type) -> Any:
        try:
            return as_floats(table, dtype)
        except ValueError as error:
            raise InputError(f"view {self.name} was trained on numbers, but {error}") from None

    def _by_feature_names(self, data: ViewData) -> Any:
        given = data.feature_names or data.titles
        if not self.feature_names or not given or given == self.feature_names:
            return data.values
        places = pd.Index(given).get_indexer(pd.Index(self.feature_names))
        if lacking := [name for name, n in zip(self.feature_names, places, strict=True) if n < 0]:
            raise InputError(f"view {self.name} lacks the training features {format_list(lacking)}")
        return getattr(data.values, "iloc", data.values)[:, places]

    def open(self, data: ViewData, memory: float) -> Batches:
        values, far = self._by_feature_names(data), list(self.offsets)
        expected = self.column_count if self.columns is None or not data.titles else None
        if self.categories and not data.titles and data.present.any():
            raise InputError(f"view {self.name} has text columns, so give it as a data frame")
        if expected and data.present.any() and values.shape[1] != expected:
            raise InputError(
                f"view {self.name} has {values.shape[1]} columns, but was trained on {expected}"
            )
        with np.errstate(over="ignore"):
            if not data.present.any() and not data.titles:
                values = np.full((len(data), self.width), np.nan)
            if isinstance(values, pd.DataFrame):
                values, precise = self._encode(values)
            else:
                precise = sp.csr_array(values[:, far]).toarray() if far else np.empty(0)
                values = values.astype(np.float32, copy=False)
        is_sparse = sp.issparse(values)
        if np.isinf(values.data if is_sparse else values).any():
            row, index = (int(axis[0]) for axis in (abs(values) == np.inf).nonzero())
            raise InputError(
                f"view {self.name} holds an infinite or huge value in row {row + 1}, column "
                f"{self._titles_at([index])}; empty that cell"
            )
        stored: Any = values if is_sparse else np.ascontiguousarray(values)

        def batch(rows: Rows) -> Tensor:
            part = stored[rows].toarray() if is_sparse else stored[rows]
            if far:
                part = part.astype(np.float64)
                part[:, far] = precise[rows]
            return torch.from_numpy(part)

        return batch

    def _titles_at(self, indices: list[int]) -> str:
        """Of numeric columns of a raw batch."""
        numeric = [title for title in self.titles if title not in self.categories]
        return format_list([numeric[index] if numeric else index + 1 for index in indices])

    def _numeric_titles(self) -> list[str]:
        if self.columns is None:
            return self.feature_names or [f"{self.name}[{n}]" for n in range(self.width)]
        return [title for title in self.columns if title not in self.categories]

    def feature_columns(self) -> list[str]:
        indicators = [title for title, known in self.categories.items() for _ in known]
        return [*self._numeric_titles(), *indicators]

    def feature_titles(self) -> list[str]:
        """A category's indicator is called by that category."""
        values = [name or "empty" for known in self.categories.values() for name in known]
        return [*self._numeric_titles(), *values]

    def oddness(self, data: ViewData, rows: Rows) -> Any:
        """Whether most categories are unknown. One alone is only a rare value."""
        found, unknown = match_titles(self.categories, data.titles), np.zeros((len(rows), 1))
        for title, here in found.items() if len(found) > 1 else ():
            cells, known = data.values[here].iloc[rows], self.categories[title]
            if len(known) < MAX_CATEGORIES:
                unknown[:, 0] += (_indices(cells, known) < 0) & cells.notna().to_numpy()
        return unknown >= max(len(found) / 2, 2)

    def for_device(self, raw: Tensor) -> Tensor:
        if not self.offsets:
            return raw
        middles = np.zeros(self.width)
        middles[list(self.offsets)] = list(self.offsets.values())
        return (raw - torch.from_numpy(middles).to(raw.device)).float()

    def sample_digests(self, data: ViewData, raw: Batches) -> Digests:
        rows = np.arange(len(data))
        chunks = np.array_split(rows, -(-len(rows) * self.width // CHUNK_CELLS))
        return np.concatenate([row_digests(raw(chunk).float().numpy()) for chunk in chunks])

    def notes_on_fit(self, preprocessor: Preprocessor) -> list[str]:
        assert isinstance(preprocessor.scale, RobustStandardize)
        if not len(capped := preprocessor.scale.capped.nonzero()[:, 0].tolist()):
            return []
        titles = self._titles_at(capped)
        return [
            f"View {self.name} has wild values, far from all others, in the columns {titles}. They "
            "are capped. If they are a code for a missing value, such as -9999, empty those cells."
        ]

    def notes_on_new(self, data: ViewData) -> list[str]:
        notes, found = [], match_titles(self.categories, data.titles)
        for title, here in found.items():
            cells = data.values[here].dropna()
            unseen = cells[_indices(cells, self.categories[title]) < 0]
            unseen = unseen[[_category(cell) not in _BLANKS for cell in unseen]]
            if len(unseen) and len(self.categories[title]) < MAX_CATEGORIES:
                notes.append(
                    f"In {len(unseen)} rows, {title} has a value that training never saw, and "
                    f"counts as unknown: {format_list(list(unseen.unique()))}."
                )
        return notes

    def describe(self, data: ViewData, settings: Settings) -> str:
        values = data.values
        if sp.issparse(values):
            return f"{self.width:,} features, sparse"
        parts = [f"{values.shape[1]:,} features"]
        rows, positions = np.asarray(pd.isna(values))[data.present].nonzero()
        if len(rows):
            row, title = (
                np.flatnonzero(data.present)[rows[0]] + 1,
                titles_of("", data)[positions[0]],
            )
            parts.append(f"{len(rows):,} empty cells, the first in row {row}, column {title}")
        return "; ".join(parts)

    def example(self, count: int = 2) -> Tensor:
        dtype = torch.float64 if self.offsets else torch.float32
        return torch.full((count, self.width), torch.nan, dtype=dtype)

    def missing(self, count: int) -> ViewData:
        return ViewData(self.kind, np.full((count, 1), np.nan))

    def preprocessor(self, weights: Weights) -> Preprocessor:
        return Preprocessor(RobustStandardize(self.width))

    @property
    def titles(self) -> list[str]:
        return self.columns or []

    @property
    def column_count(self) -> int:
        return len(self.titles) or self.width

    @property
    def sample_cost(self) -> int:
        return self.width
