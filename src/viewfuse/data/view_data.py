"""One view of every sample, as it was loaded."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from viewfuse.errors import reading
from viewfuse.storage import digest, file_digest

Rows = NDArray[np.intp]
Intrinsics = tuple[float, float, float, float]


class DepthFile(NamedTuple):
    """A depth image whose data set says more about it than its pixels do."""

    path: Path
    intrinsics: Intrinsics | None = None
    encoding: str | None = None


def first_path(values: Any) -> Path:
    """The first sample that is one file, by which a view's kind can be told; else `Path()`."""
    items = values if isinstance(values, list) else []
    return next((item for item in items if isinstance(item, Path)), Path())


def _item_digest(item: object) -> str:
    if isinstance(item, np.ndarray):
        return hashlib.sha256(item.tobytes()).hexdigest()
    if isinstance(item, list):
        return digest(*map(_item_digest, item))
    if isinstance(item, DepthFile):
        return _item_digest(item.path) + digest(*item[1:])
    if isinstance(item, Path):
        with reading(item, "a file", "Restore it, or remove the sample."):
            return file_digest(item)
    return ""


@dataclass(frozen=True)
class ViewData:
    """`values` has an entry per sample. It is an array, a CSR matrix, a data frame, or a list of
    items to decode: a path, an array, a list of those, or None where the sample lacks the view.
    """

    kind: str
    values: Any

    def __len__(self) -> int:
        return len(self.values) if self.needs_decoding else self.values.shape[0]

    @property
    def needs_decoding(self) -> bool:
        return isinstance(self.values, list)

    @property
    def titles(self) -> list[Any]:
        """The columns' names, if it is a data frame."""
        return list(getattr(self.values, "columns", ()))

    def take(self, rows: Rows) -> Self:
        if self.needs_decoding:
            return replace(self, values=[self.values[row] for row in rows])
        return replace(self, values=getattr(self.values, "iloc", self.values)[rows])

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Which samples have this view."""
        if self.needs_decoding:
            return np.array([item is not None for item in self.values], dtype=bool)
        if self.values.ndim == 2 and not sp.issparse(self.values):
            return np.logical_not(np.asarray(pd.isna(self.values)).all(1))
        return np.ones(len(self), dtype=bool)

    @cached_property
    def digests(self) -> list[str]:
        """A fingerprint of each sample's content."""
        values = self.values
        if isinstance(values, pd.DataFrame):
            return list(map(str, pd.util.hash_pandas_object(values, index=False)))
        if sp.issparse(values):
            spans = map(slice, values.indptr[:-1], values.indptr[1:])
            return [_item_digest([values.indices[span], values.data[span]]) for span in spans]
        return [_item_digest(item) for item in values]
