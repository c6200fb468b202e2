"""One view of every sample, as it was loaded."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from viewfuse.errors import reading
from viewfuse.formats.image import Plane
from viewfuse.storage import file_digest

Rows = NDArray[np.intp]
Digests = NDArray[np.uint64]
Intrinsics = tuple[float, float, float, float]
CHUNK_CELLS = 2_000_000


class DepthFile(NamedTuple):
    """A depth image whose data set says more about it than its pixels do."""

    path: Path
    intrinsics: Intrinsics | None = None
    encoding: str | None = None


def first_path(values: Any) -> Path:
    """The first sample that is one file, by which a view's kind can be told; else `Path()`."""
    items = values if isinstance(values, list) else []
    return next((item for item in items if isinstance(item, Path)), Path())


def as_floats(table: pd.DataFrame, dtype: type = np.float64) -> NDArray[Any]:
    """A gap is NaN. Only pandas' own types need searching for gaps, which is slow."""
    if all(isinstance(each, np.dtype) and each.kind != "O" for each in set(table.dtypes)):
        return table.to_numpy(dtype)
    return table.to_numpy(dtype, na_value=np.nan)


def item_digest(item: object) -> int:
    """64 bits from a file's bytes or an array's values, or from a list of those."""
    content: Any = b""
    if isinstance(item, np.ndarray):
        content = np.ascontiguousarray(item).data
    elif isinstance(item, Path):
        with reading(item, "a file", "Restore it, or remove the sample."):
            content = file_digest(item).encode()
    elif isinstance(item, DepthFile | Plane):
        content = repr([item_digest(item.path), *item[1:]]).encode()
    elif isinstance(item, list):
        content = repr(list(map(item_digest, item))).encode()
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def _odd_weights(count: int) -> Digests:
    return pd.util.hash_array(np.arange(1, count + 1)) | np.uint64(1)


def combined_digests(parts: Sequence[Digests]) -> Digests:
    """One digest per sample from several, in an order that matters."""
    return _odd_weights(len(parts)) @ np.asarray(parts)


def row_digests(numbers: NDArray[Any]) -> Digests:
    """Equal rows give equal digests, whatever their zeros' signs or kinds of NaN."""
    dtype = np.float32 if numbers.dtype == np.float32 else np.float64
    values = np.add(numbers, 0.0, dtype=dtype, order="C")
    values[np.isnan(values)] = np.nan
    words = values.view(np.uint32)
    return pd.util.hash_array(np.einsum("ij,j->i", words, _odd_weights(words.shape[1])))


@dataclass(frozen=True)
class ViewData:
    """`values` has an entry per sample. It is an array, a CSR matrix, a data frame, a flat array of
    texts or dates, or a list of items to decode: a path, an array, a list of those, or None where
    the sample lacks the view.
    """

    kind: str
    values: Any
    decoded_digests: Digests | None = None
    """Of what the files hold, such as their pixels, once they have been opened."""
    feature_names: list[str] | None = None
    """Of a matrix's columns, where its file gives them."""

    def __len__(self) -> int:
        return len(self.values) if self.needs_decoding else self.values.shape[0]

    @property
    def needs_decoding(self) -> bool:
        return isinstance(self.values, list)

    @property
    def titles(self) -> list[Any]:
        """The columns' names, if it is a data frame."""
        return list(getattr(self.values, "columns", ()))

    @property
    def is_tabular(self) -> bool:
        return not self.needs_decoding and self.values.ndim == 2

    @property
    def is_column(self) -> bool:
        """Whether it is a flat array of texts or dates."""
        return not self.needs_decoding and self.values.ndim == 1

    @cached_property
    def is_text(self) -> NDArray[np.bool_]:
        """For each column of a tabular view."""
        if not isinstance(self.values, pd.DataFrame):
            return np.zeros(self.values.shape[1], dtype=bool)
        return np.array([dtype.kind not in "biuf" for dtype in self.values.dtypes], dtype=bool)

    def take(self, rows: Rows) -> Self:
        if self.needs_decoding:
            values = [self.values[row] for row in rows]
        else:
            values = getattr(self.values, "iloc", self.values)[rows]
        decoded = None if self.decoded_digests is None else self.decoded_digests[rows]
        return replace(self, values=values, decoded_digests=decoded)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Which samples have this view."""
        if self.needs_decoding:
            return np.array([item is not None for item in self.values], dtype=bool)
        if self.is_column:
            return ~pd.isna(self.values)
        if self.values.ndim == 2 and not sp.issparse(self.values):
            return np.logical_not(np.asarray(pd.isna(self.values)).all(1))
        if sp.issparse(self.values) and np.isnan(self.values.data).any():
            gaps = np.append(0, np.isnan(self.values.data).cumsum())[self.values.indptr]
            return np.diff(gaps) < self.values.shape[1]
        return np.ones(len(self), dtype=bool)

    @cached_property
    def digests(self) -> Digests:
        """A fingerprint of each sample as it is stored."""
        values = self.values
        if sp.issparse(values):
            spans = map(slice, values.indptr[:-1], values.indptr[1:], strict=True)
            values = [[values.indices[span], values.data[span]] for span in spans]
        if self.is_column:
            return pd.util.hash_array(values)
        if isinstance(values, list) or not self.is_tabular:
            return np.array(list(map(item_digest, values)), dtype=np.uint64)
        step, cells = max(CHUNK_CELLS // values.shape[1], 1), getattr(values, "iloc", values)
        parts = []
        for chunk in (cells[start : start + step] for start in range(0, len(self), step)):
            if isinstance(chunk, pd.DataFrame):
                chunk = as_floats(chunk.iloc[:, ~self.is_text] if self.is_text.any() else chunk)
            parts.append(row_digests(chunk))
        text = [cells[:, n].astype(str).str.casefold() for n in np.flatnonzero(self.is_text)]
        text_digests = [pd.util.hash_array(column.to_numpy(object)) for column in text]
        return combined_digests([np.concatenate(parts), *text_digests])

    @property
    def contents(self) -> Digests:
        """Like `digests`, but equal for the same pixels in two files."""
        return self.digests if self.decoded_digests is None else self.decoded_digests
